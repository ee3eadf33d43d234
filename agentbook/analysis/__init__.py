"""Pure functions from a run's record to what can be said about it."""
