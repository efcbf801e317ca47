"""Turns a model's attributions into the few reasons that an alert carries."""

import re
from collections.abc import Sequence
from math import isnan

import numpy as np

from fraudline_featurestore.decisions import Note
from fraudline_featurestore.kernels.compiled import Array
from fraudline_model_repo.manifest import Attribution

MOST_REASONS = 3


class Reasons:
    def __init__(self, features: Sequence[Attribution]) -> None:
        self._features = features
        self._codes, self._groups = np.unique([f.reason for f in features], return_inverse=True)
        self._members = [np.flatnonzero(self._groups == k) for k in range(len(self._codes))]

    def of(self, values: Array, contributions: Array) -> tuple[Note, ...]:
        """The reasons that raised the score most, each worded by its strongest feature."""
        totals = np.bincount(self._groups, contributions)
        notes = []
        for rank, group in enumerate((-totals).argsort(kind="stable")[:MOST_REASONS].tolist()):
            if rank and totals[group] <= 0:
                break
            members = self._members[group]
            strongest = members[contributions[members].argmax()]
            feature = self._features[strongest]
            notes.append((feature.reason, worded(feature, float(values[strongest]))))
        return tuple(notes)


def worded(feature: Attribution, value: float) -> str:
    if isnan(value):
        return _absence(feature)
    return feature.text.format(value=f"{value:,.2f}".removesuffix(".00"))


def _absence(feature: Attribution) -> str:
    """A feature's text would tell of something that is not there."""
    if re.fullmatch(r"\w+_\d+h", feature.name):
        return f"No earlier purchase in the past {feature.text.rpartition('in the past ')[2]}"
    if re.fullmatch(r"\w+_\d_back", feature.name):
        return "Few or no earlier purchases on this card"
    return f"Nothing on record for {feature.name.rpartition('.')[2].replace('_', ' ')}"
