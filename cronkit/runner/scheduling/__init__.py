"""Finding what is due, taking its lock and keeping it."""
