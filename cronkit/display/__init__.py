"""How times and results are put into words, for the command line and the dashboard alike."""
