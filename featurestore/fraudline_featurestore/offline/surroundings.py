"""Replays what each framed transaction would have found at its card's neighbours.

Frames come by card and neighbours are read by merchant, so the answers wait in scratch files.
"""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from fraudline_featurestore.frame import Frame
from fraudline_featurestore.inputs import Encoder
from fraudline_featurestore.kernels import counterparties, merchants
from fraudline_featurestore.kernels.compiled import Array, kernel
from fraudline_featurestore.keys import NO_KEY
from fraudline_featurestore.offline.card_states import replay_cards, target_cards
from fraudline_featurestore.offline.nodes import NodeStep, roll
from fraudline_featurestore.offline.replay import NEVER_FULL, fraud_spans, known_frauds
from fraudline_featurestore.offline.stream import Carried, by_key
from fraudline_featurestore.offline.window_graphs import GraphStep
from fraudline_featurestore.sql import Database
from fraudline_featurestore.store.nodes import state_row
from fraudline_featurestore.workspace import Workspace


class Surroundings:
    """Holds the table `visits`: a row for each neighbour of each transaction that was added."""

    def __init__(self, db: Database, workspace: Workspace, neighbours: int) -> None:
        self._db, self._calendar, self._neighbours = db, workspace.calendar, neighbours
        self._scratch, self._rows = workspace.scratch, 0
        db.execute(
            """CREATE OR REPLACE TABLE visits
                (place BIGINT, merchant BIGINT, time BIGINT, cutoff BIGINT)"""
        )

    def add(self, frame: Frame) -> Array:
        """Notes a frame's visits, and returns its edges."""
        keys, edges = counterparties.latest(frame.events, frame.depth, frame.at, self._neighbours)
        row, slot = np.nonzero(keys != NO_KEY)
        places = (self._rows + row) * self._neighbours + slot
        times, cutoffs = frame.events["time"][frame.at], self._calendar.cutoffs(frame.local)
        columns = [places, keys[row, slot], times[row], cutoffs[frame.at][row]]
        self._db.from_arrow(pa.table(columns, list("pmtc"))).insert_into("visits")
        self._rows += len(keys)
        return edges

    def activity(self, delay: int) -> Array:
        """[rows, K, ...] `merchants.FEATURES`, at the time of each transaction."""
        found = self._blank(len(merchants.FEATURES))
        found[:] = np.nan
        frauds, fraud_keys = known_frauds(self._db, delay)
        # Only closed days are read, so it does not matter where a visit falls within its day.
        query = """SELECT *, 0.0::DOUBLE AS amount, '' AS category FROM (
            SELECT -1 AS place, seq, merchant, event_time FROM timeline
                SEMI JOIN visits USING (merchant)
                WHERE epoch_us(event_time) <= (SELECT max(time) FROM visits)
            UNION ALL SELECT place, 0, merchant, make_timestamptz(time) FROM visits)"""
        carried = Carried(merchants.ACTIVITY)
        for chunk in by_key(self._db, query, "merchant", self._calendar):
            places = chunk.batch["place"].to_numpy()
            features, _, _ = merchants.advance(
                carried.states(chunk),
                chunk.slots,
                chunk.events["time"].copy(),
                chunk.local,
                frauds,
                fraud_spans(fraud_keys, chunk.keys),
                delay,
                NEVER_FULL,
                np.where(places < 0, merchants.COUNTS, merchants.READS),
            )
            found[places[places >= 0]] = features[places >= 0]
        return found.reshape(self._rows, self._neighbours, -1)

    def states(self, step: NodeStep) -> Array:
        """[rows, K, D]: the node states that a punctual refresh would have had online."""
        # Rounding follows the order of merchants, and their keys' order follows the secret.
        self._db.execute(
            """CREATE OR REPLACE TABLE due AS
            SELECT merchant AS key, min(seq) AS rank, false AS afresh, coalesce(
                max(epoch_us(event_time)) FILTER (epoch_us(event_time) < first), 0) AS since
            FROM timeline JOIN (SELECT merchant, min(cutoff) AS first FROM visits GROUP BY ALL)
                USING (merchant) GROUP BY merchant"""
        )
        events = "(FROM timeline WHERE epoch_us(event_time) < (SELECT max(cutoff) FROM visits))"
        found = self._blank(step.width)
        ranks, rows = self._spooled(roll(self._db, events, step, self._calendar), step.width)
        visits = self._db.execute(
            "SELECT place, rank, cutoff FROM visits JOIN due ON key = merchant ORDER BY rank"
        )
        for batch in visits.to_arrow_reader():
            places, *wanted = (column.to_numpy() for column in batch.columns)
            latest = _latest(ranks, rows["cutoff"], *wanted)
            found[places[latest >= 0]] = rows["state"][latest[latest >= 0]]
        return found.reshape(self._rows, self._neighbours, -1)

    def _blank(self, width: int) -> Array:
        with tempfile.TemporaryFile(dir=self._scratch) as file:
            shape = self._rows * self._neighbours, width
            return np.asarray(np.memmap(file, np.float32, "w+", shape=shape))

    def _spooled(self, pieces: Iterable[tuple[Array, Array]], width: int) -> tuple[Array, Array]:
        """The rows, and the rank of each."""
        due = self._db.execute("SELECT key, rank FROM due ORDER BY key").fetchnumpy()
        dtype: np.dtype[Any] = np.dtype([("rank", "<i8"), ("row", state_row(width))])
        with tempfile.TemporaryFile(dir=self._scratch) as file:
            for keys, rows in pieces:
                piece = np.empty(len(keys), dtype)
                piece["rank"], piece["row"] = due["rank"][np.searchsorted(due["key"], keys)], rows
                file.write(piece.tobytes())
            file.flush()
            table = np.asarray(np.memmap(file, dtype, "r")) if file.tell() else np.empty(0, dtype)
        return table["rank"], table["row"]


def surrounded(
    db: Database,
    workspace: Workspace,
    frames: Iterable[tuple[Array, Frame]],
    encoder: Encoder,
    step: NodeStep | GraphStep | None,
    *,
    as_published: bool = False,
) -> Iterator[tuple[Array, Frame]]:
    """`replay`'s frames, with the counterparties or the card states that the release reads."""
    if isinstance(step, GraphStep):
        every, *cards = target_cards(db, workspace)
        states = replay_cards(db, workspace, step, *cards, as_published=as_published)
        for seqs, frame in frames:
            yield seqs, replace(frame, card_states=states[every.searchsorted(seqs)])
        return
    if (graph := encoder.spec.account_graph) is None:
        yield from frames
        return
    around = Surroundings(db, workspace, graph.neighbours)
    with tempfile.TemporaryFile(dir=workspace.scratch) as spool:
        for seqs, frame in frames:
            pickle.dump((seqs, frame, around.add(frame)), spool)
        if not (end := spool.tell()):
            return
        found = [around.activity(encoder.label_delay), *([around.states(step)] if step else [])]
        start = spool.seek(0)
        while spool.tell() < end:
            seqs, frame, edges = pickle.load(spool)
            rows = slice(start, start := start + len(seqs))
            joined = np.concatenate([edges, *(part[rows] for part in found)], axis=2)
            yield seqs, replace(frame, counterparties=joined)


@kernel
def _latest(keys: Array, taken: Array, wanted: Array, cutoffs: Array) -> Array:
    """The last row of each wanted key that is not after its cutoff; -1 if there is none."""
    found = np.empty(len(wanted), np.int64)
    for i in range(len(wanted)):
        low, high = 0, len(keys)
        while low < high:
            middle = (low + high) // 2
            if (keys[middle], taken[middle]) <= (wanted[i], cutoffs[i]):
                low = middle + 1
            else:
                high = middle
        found[i] = low - 1 if low and keys[low - 1] == wanted[i] else -1
    return found
