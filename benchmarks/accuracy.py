"""Trains with the command, serves, and backfills the later rows through the client."""

import argparse
import resource
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
import pyarrow as pa

from benchmarks.protocols import PROTOCOLS, measure
from fraudline_cli.demo import running_gateway
from fraudline_client import Client
from fraudline_featurestore.files.sources import open_files
from fraudline_featurestore.kernels.calendar import clock
from fraudline_featurestore.offline.replay import replay
from fraudline_featurestore.progress import silent
from fraudline_featurestore.workspace import Workspace
from fraudline_scoring.serving import Serving
from fraudline_training.calibration import operating_points
from fraudline_training.evaluation.baselines import is_aggregate
from fraudline_training.material import Files, gather
from fraudline_training.train import prepare
from fraudline_training.trees import fit_trees


def report(name, figures):
    print(
        f"{name:26}", ", ".join(f"{key} {value:.4f}" for key, value in figures.items()), flush=True
    )


def train(path, protocol, model, home):
    command = [sys.executable, "-m", "fraudline_cli", "train", path, "--until", protocol.until]
    start = perf_counter()
    subprocess.run([*command, "--model", model, "--activate", "--home", home], check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
    print(f"Training took {perf_counter() - start:.0f} s and {peak:.1f} GB.")


def ablate(path, protocol, workspace, release, rows):
    """Fits the same trees again on some of the release's features."""
    files, spec = Files(partial(open_files, [path])), release.spec
    with gather(workspace, files, protocol.until, clock(), silent) as (db, material):
        examples = prepare(db, workspace, material, 0, silent).examples
    with gather(workspace, files, None, clock(), silent) as (db, _):
        db.from_arrow(pa.table({"row": np.flatnonzero(rows.tested)})).create("tested")
        db.execute('CREATE TABLE targets AS SELECT seq FROM placed JOIN tested USING ("row")')
        frames = replay(db, workspace.calendar, spec.fields, release.encoder.label_delay)
        seqs, tested = zip(*((seq, release.score(frame)[1]) for seq, frame in frames), strict=True)
    tested = np.concatenate(tested)[np.concatenate(seqs).argsort()]
    features = examples.gather(lambda frame: release.score(frame)[1])

    names = np.array([feature.name for feature in release.manifest.features])
    graph = np.char.startswith(names, "gcn_")
    aggregates = is_aggregate(release.manifest.features)
    for name, kept in {
        "without the GCN": ~graph,
        "GCN, no aggregates": ~aggregates,
        "neither": ~graph & ~aggregates,
    }.items():
        trees, held = fit_trees(features[:, kept], examples, 0, silent), examples.validation
        scores = trees.predict(features[held][:, kept])
        _, best = operating_points(scores, examples.is_fraud[held], examples.weight[held])
        report(name, measure(rows[rows.tested], trees.predict(tested[:, kept]), best.threshold))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("protocol", choices=PROTOCOLS)
    parser.add_argument("path", type=Path, help="the data set, as Parquet")
    parser.add_argument("--model", default="gcn_lgbm")
    parser.add_argument("--trained", type=Path, help="a workspace already trained by the protocol")
    parser.add_argument("--ablate", action="store_true", help="for gcn_lgbm: refit with less")
    options = parser.parse_args()
    protocol = PROTOCOLS[options.protocol]
    with tempfile.TemporaryDirectory() as scratch:
        home = options.trained or Path(scratch)
        if not options.trained:
            train(options.path, protocol, options.model, home)
        raw, rows = protocol.read(options.path)
        with running_gateway(home) as (address, _), Client(address) as client:
            scores = client.backfill(raw[rows.later], model=options.model)["score"].to_numpy()
        workspace, tested = Workspace(home), rows[rows.tested]
        release = Serving.load(workspace).model(options.model).release
        print(f"Testing on {len(tested):,} rows with {tested.is_fraud.sum():,} frauds.")
        threshold = release.manifest.best_f1.threshold
        report(options.model, measure(tested, scores[rows.tested[rows.later]], threshold))
        if options.ablate:
            ablate(options.path, protocol, workspace, release, rows)


if __name__ == "__main__":
    main()
