"""Holds a running Triton, such as NVIDIA's stock container on a GPU, to the embedded runtime.

It scores a file's last rows with every active release both ways, and fails if more than 0.01% of
the decisions differ. It changes nothing in the workspace.
"""

import argparse
import sys
from math import inf
from pathlib import Path

import numpy as np

from fraudline_featurestore.files.sources import open_files
from fraudline_featurestore.kernels.calendar import clock
from fraudline_featurestore.offline import timeline
from fraudline_featurestore.offline.intake import Reading, stage_rows
from fraudline_featurestore.workspace import Workspace
from fraudline_scoring.remote import Remote
from fraudline_scoring.replayed import target_frames
from fraudline_scoring.serving import Serving

LEAST_AGREEMENT = 0.9999


def compare(db, workspace, remote, model):
    """Both ways' scores, side by side."""
    pairs = []
    for _, frame in target_frames(db, workspace, model.release):
        scores, _, fallback = remote.score(model.release, frame, inf)
        if fallback:
            sys.exit(f"Triton failed to run {model.release.manifest.release}. See its log.")
        pairs.append(np.stack([scores, model.release.score(frame)[0]]))
    return np.concatenate(pairs, axis=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="transactions")
    parser.add_argument("--home", type=Path, required=True)
    parser.add_argument("--triton", default="127.0.0.1:8001")
    parser.add_argument("--rows", type=int, default=20_000)
    options = parser.parse_args()
    workspace = Workspace(options.home)
    workspace.settings = workspace.settings.model_copy(update={"triton_timeout": 600})
    serving, remote, passed = Serving.load(workspace), Remote(workspace, options.triton), True
    remote.tend(serving)
    with workspace.database() as db, open_files([options.path]) as reader:
        schema = Reading().schema_for(reader.schema.names, workspace)
        stage_rows(db, workspace, reader, schema, clock())
        timeline.merge(db, workspace)
        db.execute(
            f"""CREATE TABLE targets AS SELECT DISTINCT seq FROM (
                FROM placed WHERE seq IS NOT NULL ORDER BY event_time DESC LIMIT {options.rows})"""
        )
        for name, model in serving.models.items():
            if not model.release.spec.hindsight:
                scores = compare(db, workspace, remote, model)
                agreement = np.equal(*model.thresholds.verdicts(scores)).mean()
                gap = np.ptp(scores, axis=0).max()
                print(f"{name}: scores within {gap:.1e}, {agreement:.3%} of decisions equal")
                passed &= agreement >= LEAST_AGREEMENT
    sys.exit(int(not passed))


if __name__ == "__main__":
    main()
