"""Fitting, calibrating and exporting models, and the simulator."""
