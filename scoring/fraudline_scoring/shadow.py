"""Runs a release in the shadow of live traffic: by replay, so that no call pays for it."""

from dataclasses import dataclass

import numpy as np

from fraudline_featurestore.decisions import VERDICTS
from fraudline_featurestore.errors import NotFoundError
from fraudline_featurestore.kernels.compiled import Array
from fraudline_featurestore.offline.timeline import is_missing
from fraudline_featurestore.progress import Progress
from fraudline_featurestore.workspace import Workspace
from fraudline_scoring.activation import load_release
from fraudline_scoring.audit import attach_decisions
from fraudline_scoring.lineup import Budgets, read_lineup
from fraudline_scoring.replayed import score_targets
from fraudline_scoring.serving import Model


@dataclass(frozen=True)
class Comparison:
    answered_by: list[str]
    transactions: Array
    """[answered verdict, shadow's verdict] counts, in the order of `VERDICTS`."""
    frauds: Array
    """The same for those that were reported as fraud."""
    refused: int
    """Transactions that lack an input which the shadow requires."""


def shadow(workspace: Workspace, name: str, since: int, now: int, progress: Progress) -> Comparison:
    """Over the answers given since then, with the budgets that the release would serve under."""
    release = load_release(workspace, name)
    post = read_lineup(workspace).models.get(release.manifest.model)
    with workspace.database() as db:
        if not attach_decisions(db, workspace, now):
            raise NotFoundError("No transaction has been scored live yet.")
        lacking = " OR ".join(["false", *map(is_missing, release.spec.required)])
        db.execute(
            f"""CREATE TABLE answered AS SELECT seq, transaction_id, release, {lacking} AS refused,
                list_position({list(VERDICTS)}, verdict) - 1 AS verdict
            FROM decisions JOIN timeline USING (seq, transaction_id)
            WHERE epoch_us(decided_time) >= {since};
            CREATE TABLE targets AS SELECT seq FROM answered WHERE NOT refused"""
        )
        score_targets(
            db, workspace, Model.of(release, post.budgets if post else Budgets()), progress
        )
        counts = np.zeros((2, len(VERDICTS), len(VERDICTS)), np.int64)
        for was, would, rows, frauds in db.execute(
            """SELECT answered.verdict, scores.verdict, count(*), count(*) FILTER (is_fraud)
            FROM answered JOIN scores USING (seq) LEFT JOIN (
                SELECT transaction_id, arg_max(is_fraud, seq) AS is_fraud FROM verdicts GROUP BY ALL
            ) USING (transaction_id) GROUP BY ALL"""
        ).fetchall():
            counts[:, was, would] = rows, frauds
        query = "SELECT list(DISTINCT release), count(*) FILTER (refused) FROM answered"
        ((releases, refused),) = db.execute(query).fetchall()
    if not releases:
        raise NotFoundError("No transaction was scored live in that period.")
    return Comparison(sorted(releases), counts[0], counts[1], refused)
