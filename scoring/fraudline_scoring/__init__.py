"""The pipeline from events to decisions: live, replayed over history, and refreshed."""
