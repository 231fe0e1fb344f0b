"""The side of a runner that executes the user's code, in a process of its own or inside a host application."""
