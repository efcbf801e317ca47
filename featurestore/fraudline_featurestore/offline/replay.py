"""Replays the timeline through the live kernels, to frame any of its transactions."""

from collections.abc import Iterator
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa

from fraudline_featurestore.events import Extras
from fraudline_featurestore.fields import Fields
from fraudline_featurestore.frame import Frame, Runs
from fraudline_featurestore.kernels import cards, merchants, profiles
from fraudline_featurestore.kernels.calendar import Calendar
from fraudline_featurestore.kernels.compiled import Array, kernel
from fraudline_featurestore.keys import NO_KEY, Entity
from fraudline_featurestore.labels import fraud_spells
from fraudline_featurestore.offline.stream import Carried, Chunk, Portions, by_key, in_order
from fraudline_featurestore.sql import Database, name

_SIDE = np.dtype(
    [("activity", "<f4", (len(merchants.FEATURES),)), ("profile", "<f8", (profiles.WIDTH,))]
)
NEVER_FULL = -1
_IS_WANTED = "seq IN (SELECT seq FROM targets) AS wanted"


def replay(
    db: Database, calendar: Calendar, fields: Fields, label_delay: int, hindsight: bool = False
) -> Iterator[tuple[Array, Frame]]:
    """Frames the transactions whose `seq` is in the table `targets`, a card after another.

    Each sees what precedes it in `timeline`, the `verdicts` known by its time, and the profiles
    that a punctual refresh would have published. Yields sequence numbers with their frame.
    In `hindsight`, a frame also holds the events of its card that follow each.
    """
    # Keys depend on the workspace's secret. In their order, a seed would not fix a training.
    db.execute(
        """CREATE OR REPLACE TABLE wanted AS
            SELECT seq, card, merchant, event_time FROM timeline SEMI JOIN targets USING (seq);
        CREATE OR REPLACE TABLE debuts AS SELECT card, min(seq) AS debut FROM wanted GROUP BY ALL"""
    )
    _read_merchants(db, calendar, label_delay)
    # What only a target needs is sorted apart, in the same order, so that history stays narrow.
    own = "".join(f", {name(column)}" for column in fields.numeric_columns + fields.text_columns)
    details = f"""SELECT seq, event_time, debut, side {own}
        FROM sides JOIN timeline USING (seq) JOIN debuts USING (card)"""
    query = f"""SELECT seq, card, merchant, event_time, amount, category, debut, {_IS_WANTED}
        FROM ({_relevant("card", hindsight)}) JOIN debuts USING (card)"""
    targets = Portions(in_order(db, details, "debut"))
    carried, ahead = Carried(profiles.PROFILE), cards.CONTEXT * hindsight
    for chunk, runs, lead in _with_context(by_key(db, query, "card", calendar, "debut"), ahead):
        card_profiles, _ = chunk.advance_profiles(carried.states(chunk), calendar)
        if len(rows := np.flatnonzero(chunk.batch["wanted"])):
            batch = targets.take(len(rows))
            side = np.frombuffer(
                batch["side"].cast(pa.binary(_SIDE.itemsize)).buffers()[1], _SIDE, len(rows)
            )
            kept, kept_depth, at = _within_context(runs.depth, rows + lead, ahead)
            yield (
                batch["seq"].to_numpy().copy(),
                Frame(
                    runs.events.take(kept),
                    runs.local[kept],
                    kept_depth,
                    at,
                    side["activity"].copy(),
                    card_profiles[rows],
                    side["profile"].copy(),
                    Extras.of_batch(batch, fields),
                ),
            )
    db.execute("DROP TABLE sides; DROP TABLE debuts; DROP TABLE wanted")


def merchant_frauds(db: Database) -> tuple[Array, Array]:
    """Every spell of fraud in `timeline`, in the live view's order, and the merchant of each."""
    found = db.execute(
        """SELECT merchant, transaction_id, epoch_us(event_time), amount,
            list((is_fraud, epoch_us(known_time)) ORDER BY first)
        FROM timeline JOIN (
            SELECT transaction_id, is_fraud, known_time, min(seq) AS first FROM verdicts
            WHERE transaction_id IN (SELECT transaction_id FROM verdicts WHERE is_fraud)
            GROUP BY ALL) USING (transaction_id)
        GROUP BY ALL"""
    ).fetchall()
    spells = sorted((key, spell) for key, *reported in found for spell in fraud_spells(*reported))
    keys = np.array([key for key, _ in spells], np.int64)
    return np.array([spell for _, spell in spells], merchants.FRAUD), keys


def known_frauds(db: Database, delay: int) -> tuple[Array, Array]:
    """`merchant_frauds`, or none for a release that reads no labels."""
    if delay == merchants.NO_LABELS:
        return np.empty(0, merchants.FRAUD), np.empty(0, np.int64)
    return merchant_frauds(db)


def fraud_spans(fraud_keys: Array, keys: Array) -> Array:
    return np.stack([fraud_keys.searchsorted(keys), fraud_keys.searchsorted(keys, "right")], 1)


def _relevant(entity: Entity, hindsight: bool = False) -> str:
    """The targets, and whatever shares their key and is not later than the last of them."""
    return f"""FROM timeline WHERE {entity} != {NO_KEY}
            AND {entity} IN (SELECT {entity} FROM wanted)
            AND ({hindsight} OR event_time <= (SELECT max(event_time) FROM wanted))
        UNION ALL FROM timeline SEMI JOIN targets USING (seq) WHERE {entity} = {NO_KEY}"""


def _with_context(chunks: Iterator[Chunk], ahead: int) -> Iterator[tuple[Chunk, Runs, int]]:
    """Each chunk, its events amid those of its cards on either side, and how many lead up to it."""
    card, events, local = NO_KEY, np.empty(0, cards.EVENT), np.empty(0, np.int64)
    for chunk, following in pairwise(chain(chunks, [None])):
        assert chunk
        lead = len(events) if chunk.keys[0] == card else 0
        pieces = [(events[:lead], local[:lead]), (chunk.events, chunk.local)]
        more = 0
        if following and following.keys[0] == chunk.keys[-1]:
            more = int(np.sum(following.slots[:ahead] == 0))
            pieces.append((following.events[:more], following.local[:more]))
        events, local = map(np.concatenate, zip(*pieces, strict=True))
        depth, end = depths(np.pad(chunk.slots, (lead, more), "edge")), len(events) - more
        yield chunk, Runs(events, local, depth), lead
        tail = slice(end - min(depth[end - 1] + 1, cards.CONTEXT), end)
        card, events, local = chunk.keys[-1], events[tail], local[tail]


def _read_merchants(db: Database, calendar: Calendar, delay: int) -> None:
    """Makes the table `sides`: what each target found at its merchant, packed."""
    frauds, fraud_keys = known_frauds(db, delay)
    db.execute("CREATE OR REPLACE TABLE sides (seq BIGINT, side BLOB)")
    query = f"""SELECT seq, merchant, event_time, amount, '' AS category, {_IS_WANTED}
        FROM ({_relevant("merchant")})"""
    activity, totals = Carried(merchants.ACTIVITY), Carried(profiles.PROFILE)
    for chunk in by_key(db, query, "merchant", calendar):
        wanted = chunk.batch["wanted"].to_numpy(zero_copy_only=False)
        found, _, _ = merchants.advance(
            activity.states(chunk),
            chunk.slots,
            chunk.events["time"].copy(),
            chunk.local,
            frauds,
            fraud_spans(fraud_keys, chunk.keys),
            delay,
            NEVER_FULL,
            merchants.COUNTS + merchants.READS * wanted,
        )
        read, _ = chunk.advance_profiles(totals.states(chunk), calendar)
        side = np.empty(len(rows := np.flatnonzero(wanted)), _SIDE)
        side["activity"], side["profile"] = found[rows], read[rows]
        packed = pa.Array.from_buffers(
            pa.binary(_SIDE.itemsize), len(side), [None, pa.py_buffer(side)]
        )
        seqs = chunk.batch["seq"].take(rows)
        db.from_arrow(pa.table({"seq": seqs, "side": packed})).insert_into("sides")


@kernel
def depths(slots: Array) -> Array:
    depth = np.zeros(len(slots), np.int64)
    for e in range(1, len(slots)):
        if slots[e] >= 0 and slots[e] == slots[e - 1]:
            depth[e] = depth[e - 1] + 1
    return depth


@kernel
def _within_context(depth: Array, at: Array, ahead: int) -> tuple[Array, Array, Array]:
    """The events that a target may read, their depths among themselves, and the targets' places."""
    kept, kept_depth = np.empty(len(depth), np.int64), np.empty(len(depth), np.int64)
    kept_at, size = np.empty(len(at), np.int64), 0
    for i in range(len(at)):
        start, stop = at[i] - min(depth[at[i]], cards.CONTEXT), at[i] + 1
        while stop < len(depth) and depth[stop] and stop <= at[i] + ahead:
            stop += 1
        for e in range(max(start, kept[size - 1] + 1 if size else 0), stop):
            follows = size > 0 and kept[size - 1] == e - 1 and depth[e] > 0
            kept[size], kept_depth[size] = e, kept_depth[size - 1] + 1 if follows else 0
            size += 1
        kept_at[i] = size - (stop - at[i])
    return kept[:size], kept_depth[:size].copy(), kept_at
