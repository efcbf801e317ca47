"""Compares models on a later period than they were trained on."""
