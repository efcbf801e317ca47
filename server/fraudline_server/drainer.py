"""A short-lived process that moves a gateway's journal into Parquet history."""

import os
import sys
from pathlib import Path

from fraudline_featurestore.kernels.calendar import clock
from fraudline_featurestore.store.history import drain
from fraudline_featurestore.store.opening import open_live
from fraudline_featurestore.workspace import Workspace

if __name__ == "__main__":
    # Not the lowest priority: it must keep up under full load, and it takes the write lock.
    os.nice(5)
    workspace = Workspace(Path(sys.argv[1]))
    with open_live(workspace) as live:
        drain(workspace, live, clock())
