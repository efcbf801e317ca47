"""Events, file input, feature kernels, live state, history and their Feast views."""
