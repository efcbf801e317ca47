"""History in bulk, through DuckDB: loading it, replaying it, and taking snapshots."""
