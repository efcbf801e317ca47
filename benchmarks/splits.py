"""One file split as a paper split it, or by time, and a model's figures on such a split."""

import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import train_test_split

from benchmarks.protocols import metric_rows
from fraudline_featurestore.files.sources import open_files
from fraudline_featurestore.kernels.calendar import clock
from fraudline_featurestore.offline.intake import Reading
from fraudline_featurestore.offline.replay import replay
from fraudline_featurestore.progress import silent
from fraudline_featurestore.workspace import Workspace
from fraudline_training.calibration import operating_points
from fraudline_training.evaluation.metrics import outcome
from fraudline_training.examples import collect_examples
from fraudline_training.material import Files, gather
from fraudline_training.targets import choose_targets
from fraudline_training.train import lesson_of


@dataclass(frozen=True)
class Split:
    fitted: pd.DataFrame
    held: pd.DataFrame
    tested: pd.DataFrame


def at_random(rows, held, tested, seed):
    """Stratified, with these shares of the rows to validate and to test."""
    split = partial(train_test_split, random_state=seed)
    fitted, rest = split(rows, test_size=held + tested, stratify=rows.is_fraud)
    return Split(fitted, *split(rest, test_size=tested / (held + tested), stratify=rest.is_fraud))


def by_time(rows, held, tested):
    ordered = rows.sort_values(["time", "seq"])
    first, second = round(len(rows) * (1 - held - tested)), round(len(rows) * (1 - tested))
    return Split(ordered[:first], ordered[first:second], ordered[second:])


class Study:
    """A file's whole timeline, of which any rows can be made the targets."""

    def __init__(self, db, workspace, material):
        self.db, self.workspace, self._material = db, workspace, material
        self._targets = choose_targets(db, material.candidates, None, 10**9, 0)
        self.rows = db.execute(
            """SELECT seq, is_fraud, event_time AS time, if(card = 0, seq, card) AS card
            FROM targets JOIN timeline USING (seq) ORDER BY seq"""
        ).df()

    def lesson(self, split, hindsight=False):
        self._aim(pd.concat([split.fitted, split.held]), split.held)
        return lesson_of(self.db, self.workspace, self._material, self._targets, silent, hindsight)

    def examples(self, rows, spec):
        """The rows with the context that a release with these inputs gives them."""
        self._aim(rows, rows)
        context = spec.fields, spec.label_delay, silent("", None), spec.hindsight
        return collect_examples(self.db, self.workspace.calendar, *context)

    def replayed(self, rows, encoder):
        self._aim(rows, rows)
        return list(
            replay(self.db, self.workspace.calendar, encoder.spec.fields, encoder.label_delay)
        )

    def _aim(self, rows, held):
        self.db.execute("DROP TABLE targets")
        marked = rows[["seq", "is_fraud"]].assign(weight=1.0, validation=rows.seq.isin(held.seq))
        self.db.from_arrow(pa.Table.from_pandas(marked, preserve_index=False)).create("targets")


@contextmanager
def studying(path, schema=None):
    files = Files(partial(open_files, [path]), reading=Reading(schema and schema.to_toml()))
    with tempfile.TemporaryDirectory() as home:
        workspace = Workspace(Path(home))
        with gather(workspace, files, None, clock(), silent) as (db, material):
            yield Study(db, workspace, material)


def figures(held_labels, held_scores, tested, scores):
    """At the threshold that has the best F1 on the validation rows. Scores are from 0 to 1."""
    _, best = operating_points(held_scores, held_labels, np.ones(len(held_scores)))
    found = outcome(metric_rows(tested), scores, best.threshold)
    return {
        "accuracy": found.accuracy,
        "precision": found.precision,
        "recall": found.recall,
        "F1": found.f1,
        "AUC": roc_auc_score(tested.is_fraud, scores),
        "AP": average_precision_score(tested.is_fraud, scores),
        "balanced accuracy": found.balanced_accuracy,
        "validation AUC": roc_auc_score(held_labels, held_scores),
        "validation AP": average_precision_score(held_labels, held_scores),
    }


def show(name, trials):
    """The mean of some trials' figures, with their standard deviation if there are several."""
    table = pd.DataFrame(trials)
    cells = (
        f"{key} {values.mean():.4f}" + (f" +- {values.std():.4f}" if len(table) > 1 else "")
        for key, values in table.items()
    )
    print(f"{name:44}", ", ".join(cells), flush=True)
