"""Reads transaction and label files as people save them, and writes scores."""
