"""The packed state that the gateway reads, as the named features of Feast's views."""

from typing import Any

import numpy as np

from fraudline_featurestore.kernels import profiles
from fraudline_featurestore.kernels.compiled import DAY, Array
from fraudline_featurestore.keys import key_text

Row = tuple[int, dict[str, Any]]
"""A time, and the features."""


def card_history(state: Any) -> Row | None:
    events = state["events"][: state["total"]]
    if not len(events):
        return None
    return int(events["time"][-1]), {
        "event_count": int(state["total"]),
        "event_micros": events["time"].tolist(),
        "amounts": events["amount"].tolist(),
        "merchant_keys": [key_text(key) for key in events["merchant"].tolist()],
        "category_codes": events["category"].tolist(),
    }


def merchant_activity(state: Any, frauds: Array) -> Row | None:
    if not state["total"]:
        return None
    return int(state["last_day"]) * DAY, {
        "event_count": int(state["total"]),
        "last_day": int(state["last_day"]),
        "daily_counts": np.trim_zeros(state["counts"], "b").tolist(),
        "fraud_event_micros": frauds["time"].tolist(),
        "fraud_known_micros": frauds["known"].tolist(),
        "fraud_until_micros": frauds["until"].tolist(),
    }


def profile(state: Any) -> Row | None:
    latest = state["rows"][0].tolist()
    totals = dict(zip(profiles.TOTALS, latest[profiles.COUNT :], strict=True))
    return (int(latest[profiles.CUTOFF]), totals) if totals["count"] else None
