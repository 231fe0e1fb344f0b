"""Real replicas under injected faults, judged by what their jobs wrote. See `python -m tests.chaos --help`."""
