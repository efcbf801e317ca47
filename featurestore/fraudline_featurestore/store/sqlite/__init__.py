"""The embedded stores: two SQLite files in the workspace."""
