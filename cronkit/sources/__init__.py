"""Apps that are read from a file, not declared in Python."""
