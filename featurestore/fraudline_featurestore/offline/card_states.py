"""Replays the state that each target's card would have had online, after a punctual refresh."""

import tempfile

import numpy as np

from fraudline_featurestore.kernels.compiled import Array
from fraudline_featurestore.offline.checkpoints import Checkpoint, between
from fraudline_featurestore.offline.window_graphs import GraphStep
from fraudline_featurestore.sql import Database, one_row
from fraudline_featurestore.store import nodes
from fraudline_featurestore.workspace import Workspace


def target_cards(db: Database, workspace: Workspace) -> tuple[Array, Array, Array]:
    """The table `targets` in order of `seq`: that, the card, and the cutoff that it reads."""
    found = db.execute(
        """SELECT seq, card, epoch_us(event_time) AS time FROM timeline
        SEMI JOIN targets USING (seq) ORDER BY seq"""
    ).fetchnumpy()
    seqs, cards, times = map(np.asarray, found.values())
    return seqs, cards, workspace.calendar.cutoffs(workspace.calendar.local(times))


def replay_cards(
    db: Database,
    workspace: Workspace,
    step: GraphStep,
    cards: Array,
    cutoffs: Array,
    *,
    as_published: bool = False,
) -> Array:
    """Their `nodes.card_features` at those cutoffs, from `timeline`. Nothing is stored.

    `as_published` leaves out the late events that awaited a refresh when the timeline ended.
    """
    with tempfile.TemporaryFile(dir=workspace.scratch) as file:
        shape = max(len(cards), 1), 1 + step.width
        found = np.asarray(np.memmap(file, np.float32, "w+", shape=shape))[: len(cards)]
    if not len(cards):
        return found
    saved, events = Checkpoint.load(workspace, step.release, step.width), "timeline"
    start = min(int(cutoffs.min()), saved.sound_until(db, workspace, events))
    if as_published:
        (last,) = one_row(db, "SELECT max(seq) FROM timeline")
        mark = max(mark for mark in saved.marks if mark.seq < last)
        late = f"seq > {mark.seq} AND epoch_us(event_time) < {mark.cutoff}"
        # A later refresh may have stored states that hold them.
        (oldest,) = one_row(db, f"SELECT epoch_us(min(event_time)) FROM timeline WHERE {late}")
        if oldest is not None:
            start = min(start, workspace.calendar.cutoff(oldest))
            events = f"(FROM timeline WHERE NOT ({late}))"
    saved.rewind(db, workspace, start)
    order = cutoffs.argsort(kind="stable")
    ascending, done = cutoffs[order], 0

    def read(end: int) -> int:
        """They are at most one period behind the nodes, which keep two states."""
        rows = order[done:end]
        slots = saved.nodes.slots(cards[rows])
        records, own = saved.nodes.records[slots], np.arange(len(rows))
        chosen, _, _ = nodes.choose(records, own, np.zeros_like(own), cutoffs[rows])
        found[rows] = nodes.card_features(chosen)
        return end

    due = between(events, start, int(ascending[-1]))
    for cutoff, _ in saved.nodes.roll(db, due, step, workspace.calendar):
        done = read(int(ascending.searchsorted(cutoff, "right")))
    read(len(cards))
    return found
