"""Node states: what a release's node step makes of each account's events before a cutoff.

An account gets a new state only at the cutoff after it had events. Refresh, backfill and training
all take their states from `roll`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from fraudline_featurestore.frame import Runs
from fraudline_featurestore.inputs import Encoder
from fraudline_featurestore.kernels import cards, sequences
from fraudline_featurestore.kernels.calendar import Calendar
from fraudline_featurestore.kernels.compiled import Array
from fraudline_featurestore.keys import Entity
from fraudline_featurestore.offline.replay import depths
from fraudline_featurestore.offline.stream import by_key
from fraudline_featurestore.sql import Database
from fraudline_featurestore.store.nodes import state_row

_ENTRY = np.dtype(
    [
        ("key", "<i8"),
        ("event", cards.EVENT),
        ("local", "<i8"),
        ("count", "<i8"),
        ("since", "<i8"),
        ("afresh", "?"),
    ]
)


@dataclass(frozen=True, slots=True)
class NodeStep:
    """Maps [B, WINDOW, F] tokens to [B, 1, D] states, and can `slide`."""

    call: Callable[..., Array]
    encoder: Encoder
    entity: Entity
    width: int


def roll(
    db: Database, events: str, step: NodeStep, calendar: Calendar
) -> Iterator[tuple[Array, Array]]:
    """Yields keys with their `state_row`s, by rank and then cutoff, for the table `due`.

    `due (key, rank, since, afresh)` asks for the states that hold an event from `since` on. If
    `afresh`, nothing earlier is at hand, and the latest two come as well. `events` is their source.
    """
    held = np.empty(0, _ENTRY)
    for entries, is_last in _entries(db, events, step.entity, calendar):
        # Whether an event ends its period shows only with the next, so the last one waits.
        undecided = max(len(held) - 1, 0)
        entries = np.r_[held, entries]
        held = entries[-cards.CONTEXT - 1 :]
        keys, local = entries["key"].copy(), entries["local"].copy()
        cutoffs = calendar.cutoffs(local, 1)
        ends = np.r_[(np.diff(keys) != 0) | (np.diff(cutoffs) != 0), is_last]
        at = _wanted(entries, undecided + np.flatnonzero(ends[undecided:]))
        if not len(at):
            continue
        slots = np.r_[0, np.diff(keys) != 0].cumsum()
        tokens = step.encoder.tokens(Runs(entries["event"].copy(), local, depths(slots)))
        rows = np.zeros(len(at), state_row(step.width))
        rows["cutoff"], rows["count"] = cutoffs[at], entries["count"][at]
        rows["last"], rows["risk"] = entries["event"]["time"][at], np.nan
        rows["state"] = sequences.slide(step.call, tokens, at)
        yield keys[at], rows


def _entries(
    db: Database, events: str, entity: Entity, calendar: Calendar
) -> Iterator[tuple[Array, bool]]:
    """Every event of the keys that are due, and last of all an empty piece."""
    other = "merchant" if entity == "card" else "card"
    query = f"""SELECT seq, card, merchant, event_time, amount, category, rank, since, afresh
        FROM {events} JOIN due ON key = {entity}"""
    key, count = 0, 0
    for chunk in by_key(db, query, entity, calendar, "rank"):
        entries = np.empty(len(chunk.events), _ENTRY)
        entries["key"], entries["event"] = chunk.keys[chunk.slots], chunk.events
        entries["event"]["merchant"] = chunk.batch[other].to_numpy()
        entries["local"] = chunk.local
        entries["count"] = depths(chunk.slots) + 1 + count * (entries["key"] == key)
        for name in ("since", "afresh"):
            entries[name] = chunk.batch[name].to_numpy(zero_copy_only=False)
        key, count = entries["key"][-1], entries["count"][-1]
        yield entries, False
    if count:
        yield np.empty(0, _ENTRY), True


def _wanted(entries: Array, ends: Array) -> Array:
    keys, ending = entries["key"][ends], entries[ends]
    latest_two = np.ones(len(ends), np.bool_)
    latest_two[:-2] = keys[:-2] != keys[2:]
    asked = ending["event"]["time"] >= ending["since"]
    wanted: Array = ends[asked | ending["afresh"] & latest_two]
    return wanted
