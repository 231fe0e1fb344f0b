"""The workers as the coordinator sees them: starting them, giving them attempts, and stopping those."""
