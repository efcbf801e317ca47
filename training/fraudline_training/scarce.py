"""Hides most of the fitted rows' labels, to measure how a model copes with few."""

import numpy as np
import pyarrow as pa

from fraudline_featurestore.inputs import InputSpec
from fraudline_featurestore.kernels.compiled import Array
from fraudline_training.export import Lesson
from fraudline_training.norms import learn_inputs


def with_few_labels(lesson: Lesson, share: float, seed: int) -> tuple[InputSpec, Array]:
    """Which rows keep their label, `share` of each class, and the norms that those alone give."""
    examples, spec, db = lesson.examples, lesson.encoder.spec, lesson.db
    labelled = ~examples.validation
    if share == 1:
        return spec, labelled
    rng, by_commit = np.random.default_rng(seed), examples.seq.argsort()
    for is_fraud in (False, True):
        rows = by_commit[(labelled & (examples.is_fraud == is_fraud))[by_commit]]
        labelled[rng.permutation(rows)[max(1, round(share * len(rows))) :]] = False
    hidden = pa.table({"seq": examples.seq[~labelled & ~examples.validation]})
    db.from_arrow(hidden).create("hidden")
    db.execute(
        """ALTER TABLE targets RENAME TO all_targets;
        CREATE VIEW targets AS FROM all_targets ANTI JOIN hidden USING (seq)"""
    )
    scarce = learn_inputs(db, "FROM timeline", spec.fields, spec.label_delay, spec.time_scales)
    db.execute("DROP VIEW targets; DROP TABLE hidden; ALTER TABLE all_targets RENAME TO targets")
    return scarce.model_copy(update={"required": spec.required}), labelled
