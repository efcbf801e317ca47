"""What a workspace keeps: live state, its journal, snapshots and Parquet history."""
