"""The user's code and its options, checked. Every app imports this, so it loads nothing heavy."""
