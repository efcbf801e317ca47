"""The `fraudline` command."""
