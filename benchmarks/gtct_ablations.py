"""Fits gtct without each of its parts, with all labels and with few, on a reduced budget."""

import argparse
import tempfile
from functools import partial
from itertools import product
from pathlib import Path
from time import process_time

import numpy as np
import pyarrow as pa
from sklearn.metrics import average_precision_score

from benchmarks.in_process import log_odds, replayed_log_odds
from benchmarks.protocols import PROTOCOLS
from fraudline_featurestore.files.sources import open_files
from fraudline_featurestore.kernels.calendar import clock
from fraudline_featurestore.offline.replay import replay
from fraudline_featurestore.progress import silent
from fraudline_featurestore.settings import Settings
from fraudline_featurestore.workspace import Workspace
from fraudline_training.material import Files, gather
from fraudline_training.train import MODELS, prepare

PARTS = ("nothing", "temporal", "graph", "contrastive")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("protocol", choices=PROTOCOLS)
    parser.add_argument("path", type=Path, help="the data set, as Parquet")
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--genuine", type=int, default=200_000, help="max_genuine_targets")
    parser.add_argument("--shares", type=float, nargs="+", default=[1, 0.05])
    parser.add_argument("--without", choices=PARTS, nargs="+", default=PARTS)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    protocol, files = PROTOCOLS[options.protocol], Files(partial(open_files, [options.path]))
    rows = protocol.read(options.path)[1]
    budget = partial(Settings, network_steps=options.steps, max_genuine_targets=options.genuine)
    with tempfile.TemporaryDirectory() as home:
        workspace = Workspace(Path(home))
        workspace.settings = budget()
        with (
            gather(workspace, files, protocol.until, clock(), silent) as (db, material),
            gather(workspace, files, None, clock(), silent) as (whole, _),
        ):
            lesson = prepare(db, workspace, material, options.seed, silent)
            replayed = replay_tested(whole, lesson, np.flatnonzero(rows.tested))
            for share, part in product(options.shares, options.without):
                without = () if part == "nothing" else (part,)
                workspace.settings = budget(network_label_share=share, network_without=without)
                start = process_time()
                fitted, held = MODELS["gtct"](lesson, options.seed, silent)
                seconds, examples = process_time() - start, held.examples
                odds = log_odds(fitted, held.encoder, examples.frames)
                valid = average_precision_score(
                    examples.is_fraud, odds, sample_weight=examples.weight
                )
                odds = replayed_log_odds(whole, held, fitted, replayed)
                test = average_precision_score(rows.is_fraud[rows.tested], odds)
                print(
                    f"{share:4.0%} of labels, without {part:12} validation AP {valid:.4f}, "
                    f"test AP {test:.4f}, fitted in {seconds:.0f} CPU-seconds",
                    flush=True,
                )


def replay_tested(db, lesson, tested):
    db.from_arrow(pa.table({"row": tested})).create("tested")
    db.execute('CREATE TABLE targets AS SELECT seq FROM placed JOIN tested USING ("row")')
    encoder = lesson.encoder
    return list(replay(db, lesson.workspace.calendar, encoder.spec.fields, encoder.label_delay))


if __name__ == "__main__":
    main()
