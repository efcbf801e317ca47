"""The GTCT paper's own protocol on its own file: a stratified random 70/15/15 split, five times.

This is no authorization-time result. The split ignores time, and the balances after the
transaction are inputs unless --before-only is given.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy.special import expit
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score
from sklearn.model_selection import train_test_split

from benchmarks.in_process import log_odds, replayed_log_odds
from fraudline_featurestore.files.layouts import TRANSFERS
from fraudline_featurestore.files.sources import open_files
from fraudline_featurestore.kernels.calendar import clock
from fraudline_featurestore.offline.intake import Reading
from fraudline_featurestore.offline.replay import replay
from fraudline_featurestore.progress import silent
from fraudline_featurestore.workspace import Workspace
from fraudline_training.calibration import operating_points
from fraudline_training.material import Files, gather
from fraudline_training.targets import choose_targets
from fraudline_training.train import MODELS, lesson_of

AFTER = ("newbalanceOrig", "newbalanceDest")


def trial(db, workspace, material, seed):
    """AUC, F1 at the validation rows' best threshold, and AP."""
    targets = choose_targets(db, material.candidates, None, 10**9, seed)
    rows = db.execute("SELECT seq, is_fraud FROM targets ORDER BY seq").df()
    split = partial(train_test_split, random_state=seed)
    fitted, rest = split(rows, test_size=0.3, stratify=rows.is_fraud)
    held, tested = split(rest, test_size=0.5, stratify=rest.is_fraud)

    def set_targets(chosen):
        db.execute("DROP TABLE targets")
        marked = chosen.assign(weight=1.0, validation=chosen.seq.isin(held.seq))
        db.from_arrow(pa.Table.from_pandas(marked, preserve_index=False)).create("targets")

    set_targets(rows.loc[[*fitted.index, *held.index]])
    model, lesson = MODELS["gtct"](
        lesson_of(db, workspace, material, targets, silent), seed, silent
    )
    examples, encoder = lesson.examples, lesson.encoder
    chances = expit(log_odds(model, encoder, examples.frames))
    _, best = operating_points(chances, examples.is_fraud, examples.weight)

    set_targets(tested := tested.sort_values("seq"))
    replayed = list(replay(db, workspace.calendar, encoder.spec.fields, encoder.label_delay))
    odds = replayed_log_odds(db, lesson, model, replayed)
    db.execute("DROP TABLE targets")
    return (
        roc_auc_score(tested.is_fraud, odds),
        f1_score(tested.is_fraud, expit(odds) >= best.threshold),
        average_precision_score(tested.is_fraud, odds),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="the paper's file of 10,127 transfers")
    parser.add_argument("--before-only", action="store_true")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    numbers = TRANSFERS.numbers + (() if options.before_only else AFTER)
    schema = TRANSFERS.model_copy(update={"name": "paper", "numbers": numbers})
    files = Files(partial(open_files, [options.path]), reading=Reading(schema.to_toml()))
    with tempfile.TemporaryDirectory() as home:
        workspace, figures = Workspace(Path(home)), []
        with gather(workspace, files, None, clock(), silent) as (db, material):
            for seed in range(options.seeds):
                figures.append(trial(db, workspace, material, seed))
                print("Seed {}: AUC {:.4f}, F1 {:.4f}, AP {:.4f}".format(seed, *figures[-1]))
    for name, values in zip(("AUC", "F1", "AP"), np.array(figures).T, strict=True):
        spread = f"{values.std(ddof=1):.4f}, from {values.min():.4f} to {values.max():.4f}"
        print(f"{name} {values.mean():.4f} +- {spread}")


if __name__ == "__main__":
    main()
