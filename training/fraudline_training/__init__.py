"""Fitting, calibrating and exporting models, and the simulator."""

import os

# OpenMP's threads spin while they wait for each other. Beside a busy gateway, that makes LightGBM
# a hundred times slower. It reads this once, as torch or LightGBM loads.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
