"""Adding, finding and cancelling stored tasks."""
