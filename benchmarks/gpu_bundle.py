"""Packs an active release and its inputs for some of a file's rows, for `benchmarks.gpu`.

The bundle holds features of real transactions, though no ids. Treat it as you do the file.
"""

import argparse
import json
from functools import partial
from pathlib import Path

import numpy as np

from fraudline_featurestore.files.sources import open_files
from fraudline_featurestore.kernels.calendar import clock
from fraudline_featurestore.progress import silent
from fraudline_featurestore.workspace import Workspace
from fraudline_scoring.replayed import target_frames
from fraudline_scoring.serving import Serving
from fraudline_training.material import Files, gather


def pack(workspace, model, path, rows, out):
    """Takes the file's last `rows`, and with them the scores that this machine gives."""
    serving = Serving.load(workspace)
    release, thresholds = serving.model(model).release, serving.model(model).thresholds
    manifest, encoder = release.manifest, release.encoder
    with gather(workspace, Files(partial(open_files, [path])), None, clock(), silent) as (db, _):
        db.execute(
            f"""CREATE TABLE targets AS SELECT seq FROM placed WHERE seq IS NOT NULL
            ORDER BY event_time DESC LIMIT {rows}"""
        )
        frames = [frame for _, frame in target_frames(db, workspace, release)]
    inputs = [encoder.encode(frame) for frame in frames]
    files = {step.name: serving.repository.artifact(manifest, step) for step in manifest.steps}
    np.savez_compressed(
        out,
        manifest=json.dumps(manifest.model_dump(mode="json", include={"steps", "calibration"})),
        thresholds=[thresholds.review, thresholds.decline],
        scores=np.concatenate([release.score(frame)[0] for frame in frames]),
        **{f"step.{name}": np.frombuffer(content, np.uint8) for name, content in files.items()},
        **{f"input.{name}": np.concatenate([i[name] for i in inputs]) for name in inputs[0]},
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="transactions")
    parser.add_argument("--home", type=Path, required=True)
    parser.add_argument("--model", default="gtct")
    parser.add_argument("--rows", type=int, default=32_768)
    parser.add_argument("--out", type=Path, default=Path("bundle.npz"))
    options = parser.parse_args()
    pack(Workspace(options.home), options.model, options.path, options.rows, options.out)


if __name__ == "__main__":
    main()
