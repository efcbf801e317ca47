"""The whole account of a stored decision. It only reads, so it never holds up a commit."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fraudline_featurestore import decisions
from fraudline_featurestore.decisions import Decision
from fraudline_featurestore.errors import NotFoundError
from fraudline_featurestore.frame import Frame
from fraudline_featurestore.inputs import Encoder
from fraudline_featurestore.kernels import tabular
from fraudline_featurestore.kernels.cards import CONTEXT
from fraudline_featurestore.kernels.compiled import Array
from fraudline_featurestore.keys import NO_KEY
from fraudline_featurestore.offline import timeline
from fraudline_featurestore.offline.replay import replay
from fraudline_featurestore.sql import Database
from fraudline_featurestore.store import history
from fraudline_featurestore.store.opening import open_live
from fraudline_featurestore.workspace import Workspace
from fraudline_model_repo.manifest import Manifest
from fraudline_scoring.audit import add_horizon
from fraudline_scoring.door import check_transaction_id
from fraudline_scoring.insight import Insight, Shares, Weights
from fraudline_scoring.release import Release

_RELEASES_KEPT = 4
_OF_THE_CARD = len(tabular.OWN + tabular.WINDOWED + tabular.LAGGED)
"""The first features, which the card's events decide with no help from a snapshot."""


@dataclass(frozen=True)
class CardEvent:
    transaction_id: str
    merchant: int
    time: int
    amount: float
    category: str | None
    is_fraud: bool | None
    """Its latest label today."""


@dataclass(frozen=True)
class Explanation:
    decision: Decision
    manifest: Manifest
    shares: Shares | None
    """Of the recorded features, so they hold whatever became of history."""
    timeline: list[CardEvent]
    """What the decision could read of its card, oldest first, and last its own event."""
    weights: Weights
    timeline_differs: bool
    """The timeline does not give the recorded features, so its weights are approximate."""
    time_zone: str


class Explanations:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._insight = lru_cache(_RELEASES_KEPT)(
            lambda release: Insight(workspace, Release(workspace, release))
        )

    def of(self, transaction_id: str) -> Explanation:
        workspace = self._workspace
        zone = workspace.facts.time_zone
        with workspace.database() as db:
            seq, decision = _stored(db, workspace, check_transaction_id(transaction_id))
            insight = self._insight(decision.release)
            release, events = insight.release, _card_events(db, seq, decision)
            add_horizon(db, seq)
            db.execute(f"CREATE TABLE targets AS SELECT {seq}::BIGINT AS seq")
            ((_, frame),) = replay(
                db, workspace.calendar, release.spec.fields, release.encoder.label_delay
            )
        features = np.frombuffer(decision.features, "<f4")[None]
        shares, weights = insight.shares(features), insight.weights(frame, features)
        differs = not _gives(release.encoder, frame, features)
        return Explanation(decision, release.manifest, shares, events, weights, differs, zone)


def _stored(db: Database, workspace: Workspace, transaction_id: str) -> tuple[int, Decision]:
    """From the journal, or else from history. Also makes the `timeline`."""
    with open_live(workspace) as live:
        (known,) = live.known([transaction_id])
        if known is None:
            raise NotFoundError("transaction_id is not known")
        payload = live.decision(known.seq)
    timeline.merge(db, workspace)
    if payload:
        return known.seq, decisions.decode(payload)
    if parts := history.parts(workspace, "decisions"):
        found = db.execute(
            f"""FROM (FROM {history.read_parts(parts)} WHERE seq = $1)
            JOIN (FROM timeline WHERE seq = $1) USING (seq, transaction_id)""",
            [known.seq],
        )
        for batch in found.to_arrow_reader():
            return known.seq, decisions.from_batch(batch, workspace.facts.fields)[0]
    raise NotFoundError("transaction_id was ingested without a score, so there is no decision")


def _card_events(db: Database, seq: int, decision: Decision) -> list[CardEvent]:
    """Those of the decision's frame, which holds neither ids nor the names of categories."""
    found = db.execute(
        f"""WITH latest AS (
            FROM timeline WHERE card = $card AND (card != {NO_KEY} OR seq = $seq)
                AND seq <= $seq AND epoch_us(event_time) <= $time
            ORDER BY event_time DESC, seq DESC LIMIT {CONTEXT + 1})
        SELECT transaction_id, merchant, epoch_us(event_time), amount, category, (
            SELECT arg_max(is_fraud, v.seq) FROM verdicts v
            WHERE v.transaction_id = latest.transaction_id)
        FROM latest ORDER BY event_time, seq""",
        {"card": decision.event.card, "seq": seq, "time": decision.event.time},
    )
    return [CardEvent(*row) for row in found.fetchall()]


def _gives(encoder: Encoder, frame: Frame, features: Array) -> bool:
    again = np.empty((1, len(tabular.FEATURES)), np.float32)
    past = frame.events, frame.local, encoder.nodes(frame), frame.depth, frame.at
    tabular.fill(*past, frame.card_profiles, frame.merchant_profiles, again)
    return np.allclose(again[:, :_OF_THE_CARD], features[:, :_OF_THE_CARD], equal_nan=True)
