"""Releases in a Triton model repository, and the runtime that runs them."""
