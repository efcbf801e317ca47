"""Replays a sample of live decisions from history, and reports any that come out differently."""

from dataclasses import dataclass

import numpy as np

from fraudline_featurestore.offline import timeline
from fraudline_featurestore.progress import silent
from fraudline_featurestore.sql import Database
from fraudline_featurestore.store import history
from fraudline_featurestore.store.opening import open_live
from fraudline_featurestore.workspace import Workspace
from fraudline_scoring.lineup import Budgets
from fraudline_scoring.release import Release
from fraudline_scoring.replayed import score_targets
from fraudline_scoring.serving import Model

TOLERANCE = 1e-5


@dataclass(frozen=True)
class Difference:
    transaction_id: str
    answered: float
    replayed: float
    source: str
    """What it was replayed from: its recorded `features`, or `history`."""


@dataclass(frozen=True)
class Audit:
    from_features: int
    from_history: int
    """The rest were marked stale or partial, or history was pruned or erased after them."""
    differences: list[Difference]


def attach_decisions(db: Database, workspace: Workspace, now: int) -> bool:
    """Makes the `timeline`, and the view `decisions` if there are any."""
    with open_live(workspace) as live:
        history.drain(workspace, live, now)
    answers = history.parts(workspace, "decisions")
    timeline.merge(db, workspace)
    if answers:
        db.execute(f"CREATE VIEW decisions AS FROM {history.read_parts(answers)}")
    return bool(answers)


def add_horizon(db: Database, seq: int = 0) -> None:
    """Ends `timeline` and `verdicts` at the `seq` in the new table `horizon`.

    A decision saw only what was committed before it, whatever time a later commit bears.
    """
    db.execute(f"CREATE TABLE horizon AS SELECT {seq}::BIGINT AS seq")
    for view in ("timeline", "verdicts"):
        db.execute(
            f"""ALTER VIEW {view} RENAME TO whole_{view};
            CREATE VIEW {view} AS FROM whole_{view} WHERE seq <= (FROM horizon)"""
        )


def audit(workspace: Workspace, sample: int, now: int, transaction_id: str | None = None) -> Audit:
    with workspace.database() as db, open_live(workspace) as live:
        if not attach_decisions(db, workspace, now):
            return Audit(0, 0, [])
        db.execute(
            f"""CREATE TABLE drawn AS SELECT seq, transaction_id, release, score, features,
                NOT (stale OR partial_context) AND seq > {live.rewritten_seq()} AS whole
            FROM decisions WHERE seq IN (SELECT seq FROM decisions
                WHERE coalesce(transaction_id = ?, true) ORDER BY random() LIMIT {sample})""",
            [transaction_id],
        )
        add_horizon(db)
        differences = []
        for (name,) in db.execute("SELECT DISTINCT release FROM drawn").fetchall():
            model = Model.of(Release(workspace, name), Budgets())
            differences += _from_features(db, model.release) + _from_history(db, workspace, model)
        ((drawn, whole),) = db.execute(
            "SELECT count(*), count(*) FILTER (whole) FROM drawn"
        ).fetchall()
    return Audit(drawn, whole, differences)


def _from_features(db: Database, release: Release) -> list[Difference]:
    query = "SELECT transaction_id, score, features FROM drawn WHERE release = ?"
    rows = db.execute(query, [release.manifest.release]).fetchall()
    replayed = release.rescore(np.array([features for *_, features in rows], np.float32))
    return [
        Difference(id_, score, again, "features")
        for (id_, score, _), again in zip(rows, replayed.tolist(), strict=True)
        if not abs(score - again) <= TOLERANCE
    ]


def _from_history(db: Database, workspace: Workspace, model: Model) -> list[Difference]:
    """Replays all as of the latest. Those that differ are replayed again as of theirs."""
    query = "CREATE OR REPLACE TABLE targets AS SELECT seq FROM drawn WHERE whole AND release = ?"
    db.execute(query, [model.release.manifest.release])
    differences = []
    while db.execute("FROM targets LIMIT 1").fetchall():
        db.execute("UPDATE horizon SET seq = (SELECT max(seq) FROM targets)")
        score_targets(db, workspace, model, silent, as_published=True)
        differing = f"""FROM drawn JOIN targets USING (seq) LEFT JOIN scores s USING (seq)
            WHERE coalesce(abs(drawn.score - s.score) > {TOLERANCE}, true)"""
        found = db.execute(
            f"SELECT transaction_id, drawn.score, coalesce(s.score, 'nan') {differing} "
            "AND seq = (FROM horizon)"
        )
        differences += [
            Difference(id_, was, again, "history") for id_, was, again in found.fetchall()
        ]
        db.execute(
            f"CREATE OR REPLACE TABLE targets AS SELECT seq {differing} AND seq < (FROM horizon)"
        )
    return differences
