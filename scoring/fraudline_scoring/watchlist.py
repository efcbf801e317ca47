"""The riskiest cards, each with transaction ids by which a bank's own systems can find it."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fraudline_featurestore.errors import WorkspaceError
from fraudline_featurestore.fields import TIME
from fraudline_featurestore.inputs import InputSpec
from fraudline_featurestore.kernels.compiled import DAY, Array
from fraudline_featurestore.keys import key_text
from fraudline_featurestore.offline.checkpoints import Checkpoint
from fraudline_featurestore.store import history
from fraudline_featurestore.store.opening import open_live
from fraudline_featurestore.workspace import Workspace
from fraudline_scoring.card_risk import RISK_MODEL, rated_states
from fraudline_scoring.lineup import read_lineup, read_manifest

TRANSACTIONS = 3


@dataclass(frozen=True)
class Watchlist:
    release: str
    snapshot_time: int
    stale: bool
    cards: pa.RecordBatch
    """The riskiest first. `transaction_id_1` is the latest that the risk was computed from."""


def watchlist(workspace: Workspace, most: int, days: int, now: int) -> Watchlist:
    """Of the cards that were active in the last `days` of which the snapshots tell."""
    lineup = read_lineup(workspace)
    release = lineup.models[lineup.name(RISK_MODEL)].active
    spec = InputSpec.model_validate(read_manifest(workspace, release).inputs)
    saved = Checkpoint.load(workspace, release, rated_states(release, spec).width)
    if not (mark := saved.marks[-1]).refreshes:
        raise WorkspaceError(f"{release} has no card risks. Run `fraudline refresh`.")
    rows = saved.nodes.records["rows"][:, 0]
    since = int(rows["cutoff"].max()) - days * DAY
    active = np.flatnonzero((rows["count"] > 0) & (rows["last"] >= max(since, 0)))
    top = active[np.lexsort((-rows["last"][active], -rows["risk"][active]))[:most]]
    keys, cutoffs = saved.nodes.keys[top], rows["cutoff"][top]
    latest = _latest_ids(workspace, keys, cutoffs)
    columns = {
        "risk": pa.array(rows["risk"][top]),
        "computed_for": pa.array(cutoffs, TIME),
        "card_key": pa.array(map(key_text, keys.tolist()), pa.string()),
        **{f"transaction_id_{k + 1}": pa.array(ids, pa.string()) for k, ids in enumerate(latest)},
    }
    stale = mark.cutoff < workspace.calendar.cutoff(now)
    return Watchlist(release, mark.cutoff, stale, pa.record_batch(columns))


def _latest_ids(workspace: Workspace, cards: Array, cutoffs: Array) -> list[list[str | None]]:
    """Each card's latest, then each card's second latest, and so on."""
    with workspace.database() as db, open_live(workspace) as live:
        history.attach(db, workspace, live)
        db.from_arrow(pa.table({"card": cards, "cutoff": cutoffs})).create("listed")
        found = db.execute(
            f"""SELECT card, row_number()
                OVER (PARTITION BY card ORDER BY event_time DESC, seq DESC) AS back, transaction_id
            FROM transactions JOIN listed USING (card)
            WHERE epoch_us(event_time) < cutoff QUALIFY back <= {TRANSACTIONS}"""
        ).fetchall()
    ids = {(card, back): id_ for card, back, id_ in found}
    return [[ids.get((card, k + 1)) for card in cards.tolist()] for k in range(TRANSACTIONS)]
