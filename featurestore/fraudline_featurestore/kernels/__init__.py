"""Numba kernels over arrays. Training, Score and Backfill all run these, and no others."""
