"""The training targets with the context that serving would have given them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np

from fraudline_featurestore.fields import Fields
from fraudline_featurestore.frame import Frame
from fraudline_featurestore.inputs import fraud_window_delay
from fraudline_featurestore.kernels.calendar import Calendar
from fraudline_featurestore.kernels.compiled import Array
from fraudline_featurestore.offline.replay import replay
from fraudline_featurestore.sql import Database


@dataclass(frozen=True)
class Examples:
    """The arrays have a row for each transaction of each frame in turn."""

    frames: list[Frame]
    is_fraud: Array
    weight: Array
    """How many rows each stands for, where genuine ones were sampled."""
    validation: Array
    seq: Array

    def gather(self, values: Callable[[Frame], Array]) -> Array:
        return np.concatenate([values(frame) for frame in self.frames])

    def by_frame(self, column: Array) -> list[tuple[Array, Frame]]:
        """Each frame, after its rows of the column."""
        ends = np.cumsum([len(frame.at) for frame in self.frames])
        return list(zip(np.split(column, ends[:-1]), self.frames, strict=True))

    def with_card_states(self, by_seq: Array) -> Examples:
        pieces = self.by_frame(by_seq[self.seq.argsort().argsort()])
        return replace(self, frames=[replace(frame, card_states=own) for own, frame in pieces])

    def only(self, chosen: Array, counterparties: Array | None = None) -> Examples:
        """The chosen rows, each with its row of `counterparties`."""
        frames, start = [], 0
        for frame in self.frames:
            rows = np.flatnonzero(chosen[start : start + len(frame.at)])
            if len(rows):
                around = None if counterparties is None else counterparties[start + rows]
                frames.append(frame.only(rows, around))
            start += len(frame.at)
        columns = self.is_fraud, self.weight, self.validation, self.seq
        return Examples(frames, *(column[chosen] for column in columns))


def collect_examples(
    db: Database,
    calendar: Calendar,
    fields: Fields,
    label_delay: timedelta | None,
    advance: Callable[[int], None],
    hindsight: bool = False,
) -> Examples:
    """Replays the timeline for the table `targets`."""
    frames, seqs = [], []
    for seq, frame in replay(db, calendar, fields, fraud_window_delay(label_delay), hindsight):
        frames.append(frame)
        seqs.append(seq)
        advance(len(seq))
    targets = db.execute("FROM targets ORDER BY seq").fetchnumpy()
    rows = np.searchsorted(targets["seq"], np.concatenate(seqs))
    names = "is_fraud", "weight", "validation", "seq"
    columns = (np.asarray(targets[name])[rows] for name in names)
    return Examples(frames, *columns)
