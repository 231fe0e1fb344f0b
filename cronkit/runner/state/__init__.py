"""What a runner knows of its store, and keeping the two in step through outages, losses of data and deploys."""
