"""Replays the timeline through the live kernels, to frame any of its transactions."""

from collections.abc import Iterator
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa

from fraudline_featurestore.events import Extras
from fraudline_featurestore.fields import Fields
from fraudline_featurestore.frame import Frame
from fraudline_featurestore.kernels import cards, merchants, profiles
from fraudline_featurestore.kernels.calendar import Calendar
from fraudline_featurestore.kernels.compiled import Array, kernel
from fraudline_featurestore.keys import NO_KEY, Entity
from fraudline_featurestore.labels import fraud_spells
from fraudline_featurestore.offline.stream import Carried, by_key
from fraudline_featurestore.sql import Database, name

_SIDE = np.dtype(
    [("activity", "<f4", (len(merchants.FEATURES),)), ("profile", "<f8", (profiles.WIDTH,))]
)
NEVER_FULL = -1


def replay(
    db: Database, calendar: Calendar, fields: Fields, label_delay: int, hindsight: bool = False
) -> Iterator[tuple[Array, Frame]]:
    """Frames the transactions whose `seq` is in the table `targets`, a card after another.

    Each sees what precedes it in `timeline`, the `verdicts` known by its time, and the profiles
    that a punctual refresh would have published. Yields sequence numbers with their frame.
    In `hindsight`, a frame also holds the events of its card that follow each.
    """
    db.execute(
        """CREATE OR REPLACE TABLE wanted AS
        SELECT seq, card, merchant, event_time FROM timeline SEMI JOIN targets USING (seq)"""
    )
    _read_merchants(db, calendar, label_delay)
    # Keys depend on the workspace's secret. In their order, a seed would not fix a training.
    own = "".join(f", {name(column)}" for column in fields.numeric_columns + fields.text_columns)
    query = f"""SELECT seq, card, merchant, event_time, amount, category, side, debut {own}
        FROM ({_relevant("card", hindsight)}) LEFT JOIN sides USING (seq)
        JOIN (SELECT card, min(seq) AS debut FROM wanted GROUP BY card) USING (card)"""
    carried = Carried(profiles.PROFILE)
    card, events, local = NO_KEY, np.empty(0, cards.EVENT), np.empty(0, np.int64)
    ahead = cards.CONTEXT * hindsight
    for chunk, following in pairwise(chain(by_key(db, query, "card", calendar, "debut"), [None])):
        assert chunk
        card_profiles, _ = chunk.advance_profiles(carried.states(chunk), calendar)
        lead = len(events) if chunk.keys[0] == card else 0
        events, local = np.r_[events[:lead], chunk.events], np.r_[local[:lead], chunk.local]
        slots, end = np.r_[np.full(lead, chunk.slots[0]), chunk.slots], len(events)
        if following and following.keys[0] == chunk.keys[-1]:
            more = np.flatnonzero(following.slots[:ahead] == 0)
            events, local = (
                np.r_[events, following.events[more]],
                np.r_[local, following.local[more]],
            )
            slots = np.r_[slots, np.full(len(more), slots[-1])]
        depth = depths(slots)
        wanted = chunk.batch["side"].is_valid()
        if len(rows := np.flatnonzero(wanted)):
            batch = chunk.batch.filter(wanted)
            side = np.frombuffer(
                batch["side"].cast(pa.binary(_SIDE.itemsize)).buffers()[1], _SIDE, len(rows)
            )
            kept, kept_depth, at = _within_context(depth, rows + lead, ahead)
            yield (
                batch["seq"].to_numpy().copy(),
                Frame(
                    events[kept],
                    local[kept],
                    kept_depth,
                    at,
                    side["activity"].copy(),
                    card_profiles[rows],
                    side["profile"].copy(),
                    Extras.of_batch(batch, fields),
                ),
            )
        tail = slice(end - min(depth[end - 1] + 1, cards.CONTEXT), end)
        card, events, local = chunk.keys[-1], events[tail], local[tail]
    db.execute("DROP TABLE sides; DROP TABLE wanted")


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


def _read_merchants(db: Database, calendar: Calendar, delay: int) -> None:
    """Makes the table `sides`: what each target found at its merchant, packed."""
    frauds, fraud_keys = known_frauds(db, delay)
    db.execute("CREATE OR REPLACE TABLE sides (seq BIGINT, side BLOB)")
    query = f"""SELECT seq, merchant, event_time, amount, '' AS category,
            seq IN (SELECT seq FROM targets) AS wanted FROM ({_relevant("merchant")})"""
    activity, totals = Carried(merchants.ACTIVITY), Carried(profiles.PROFILE)
    for chunk in by_key(db, query, "merchant", calendar):
        spans = fraud_spans(fraud_keys, chunk.keys)
        times = chunk.events["time"].copy()
        side = np.empty(len(times), _SIDE)
        side["activity"], _, _ = merchants.advance(
            activity.states(chunk),
            chunk.slots,
            times,
            chunk.local,
            frauds,
            spans,
            delay,
            NEVER_FULL,
        )
        side["profile"], _ = chunk.advance_profiles(totals.states(chunk), calendar)
        packed = pa.Array.from_buffers(
            pa.binary(_SIDE.itemsize), len(side), [None, pa.py_buffer(side)]
        )
        rows = pa.table({"seq": chunk.batch["seq"], "side": packed}).filter(chunk.batch["wanted"])
        db.from_arrow(rows).insert_into("sides")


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
