"""Reading and steering declared jobs."""
