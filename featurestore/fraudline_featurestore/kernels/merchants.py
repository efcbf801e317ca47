"""Merchant activity: bounded daily counts, and the frauds known there at a given time."""

from typing import Any

import numpy as np

from fraudline_featurestore.kernels.catalogue import Feature
from fraudline_featurestore.kernels.compiled import DAY, Array, kernel

DAYS = 128
LONGEST_DELAY = 90 * DAY
"""Fraud windows end at the label delay, or here if that is longer, so the counts cover them."""
NO_LABELS = -1
"""The label delay of a release that reads no labels."""
FRAUDS_READ = 64
FRAUDS_KEPT = 256
READS, COUNTS = 1, 2
"""An event's roles. A visit to a neighbour only reads, and a replay's context only counts."""

ACTIVITY = np.dtype([("total", "<i8"), ("last_day", "<i8"), ("counts", "<u4", (DAYS,))])
"""`counts[k]` is for the local day `last_day - k`."""
FRAUD = np.dtype(
    [("known", "<i8"), ("time", "<i8"), ("id", "<u4"), ("amount", "<f4"), ("until", "<i8")]
)
"""A transaction at `time` that counts as fraud from `known` up to `until`."""

_WINDOWS = (1, 7, 30)
COUNT_FEATURES = tuple(
    Feature(f"merchant_count_{days}d", "MERCHANT_ACTIVITY", text)
    for days, text in zip(
        _WINDOWS,
        (
            "{value} transactions at this merchant yesterday",
            "{value} transactions at this merchant in the past week",
            "{value} transactions at this merchant in the past 30 days",
        ),
        strict=True,
    )
)
_RECENT = "Fraud was recently reported at this merchant"
FRAUD_FEATURES = tuple(
    Feature(f"merchant_{name}", "MERCHANT_FRAUD", text)
    for name, text in (
        *((f"frauds_{days}d", "{value} recently reported frauds here") for days in _WINDOWS),
        *((f"fraud_rate_{days}d", "This merchant's recent fraud rate") for days in _WINDOWS),
        ("days_since_fraud", "A fraud at this merchant {value} days ago"),
        ("days_since_first_fraud", "Fraud at this merchant since {value} days ago"),
        ("days_since_genuine", _RECENT),
        ("genuine_since_fraud", _RECENT),
        ("genuine_since_first_fraud", _RECENT),
        ("last_fraud_amount", _RECENT),
        ("least_fraud_amount", _RECENT),
    )
)
FEATURES = COUNT_FEATURES + FRAUD_FEATURES
_SPANS, _WIDTH = len(COUNT_FEATURES), len(FEATURES)


@kernel
def advance(
    merchants: Array,
    slots: Array,
    times: Array,
    local: Array,
    frauds: Array,
    spans: Array,
    delay: int,
    frauds_kept: int,
    roles: Array | None = None,
) -> tuple[Array, Array, Array]:
    """Reads each event's `FEATURES` from `merchants[slot]`, then counts the event there.

    `frauds[spans[slot, 0]:spans[slot, 1]]` are the merchant's latest `frauds_kept`, in order.
    Only closed days are read, so the order of one day's events does not matter. Also returns
    whether anything evicted was needed, and how many events precede the event's day.
    With `roles`, each event does only what its own says.
    """
    features = np.full((len(slots), _WIDTH), np.nan, np.float32)
    evicted = np.zeros(len(slots), np.bool_)
    settled = np.zeros(len(slots), np.int64)
    known = frauds["known"]
    for i in range(len(slots)):
        role = READS | COUNTS if roles is None else roles[i]
        if slots[i] >= 0 and role & READS:
            merchant, span = merchants[slots[i]], spans[slots[i]]
            evicted[i], settled[i] = _read(
                merchant, times[i], local[i], frauds, known, span, delay, frauds_kept, features[i]
            )
        if slots[i] >= 0 and role & COUNTS:
            _add(merchants[slots[i]], local[i])
    return features, evicted, settled


@kernel
def _read(
    merchant: Any,
    time: int,
    local: int,
    frauds: Array,
    known: Array,
    span: Array,
    delay: int,
    frauds_kept: int,
    out: Array,
) -> tuple[bool, int]:
    """One event's part of what `advance` returns. `known` is that field of `frauds`."""
    counts, last_day, today = merchant["counts"], merchant["last_day"], local // DAY
    evicted, settled = False, 0
    for w in range(_SPANS):
        out[w] = _count(counts, last_day, today - _WINDOWS[w], today)
    if delay != NO_LABELS:
        start, end = span[0], span[1]
        stop = start + np.searchsorted(known[start:end], time, side="right")
        evicted = end - start == frauds_kept and stop - start < FRAUDS_READ
        recent = frauds[max(start, stop - FRAUDS_READ) : stop]
        _read_frauds(counts, last_day, recent, time, local, delay, out[_SPANS:])
    if (local - max(delay, 0)) // DAY - _WINDOWS[-1] <= last_day - DAYS:
        evicted |= merchant["total"] > counts.sum()
    if today > last_day - DAYS:
        settled = merchant["total"] - _count(counts, last_day, today, last_day + 1)
    return evicted, settled


@kernel
def _add(merchant: Any, local: int) -> None:
    _count_in(merchant["counts"], merchant["last_day"], local // DAY)
    merchant["last_day"] = max(merchant["last_day"], local // DAY)
    merchant["total"] += 1


@kernel
def count_out(merchants: Array, slots: Array, local: Array) -> None:
    """Undoes the counting of an event at `merchants[slot]`, for each of the slots."""
    for i in range(len(slots)):
        if slots[i] >= 0:
            _remove(merchants[slots[i]], local[i] // DAY)


@kernel
def _remove(merchant: Any, day: int) -> None:
    counts, back = merchant["counts"], merchant["last_day"] - day
    if back < DAYS:
        counts[back] -= 1
    merchant["total"] -= 1
    merchant["last_day"] *= merchant["total"] > 0


@kernel
def _count(counts: Array, last_day: int, first: int, stop: int) -> int:
    """Events on the days from `first` up to `stop`."""
    total = 0
    for k in range(max(0, last_day - stop + 1), min(DAYS, last_day - first + 1)):
        total += counts[k]
    return total


@kernel
def _count_in(counts: Array, last_day: int, day: int) -> None:
    if day > last_day:
        for k in range(DAYS - 1, -1, -1):
            counts[k] = counts[k - (day - last_day)] if k >= day - last_day else 0
    if last_day - day < DAYS:
        counts[max(0, last_day - day)] += 1


@kernel
def _read_frauds(
    counts: Array, last_day: int, frauds: Array, time: int, local: int, delay: int, out: Array
) -> None:
    """Fills `FRAUD_FEATURES`. Windows end at the horizon, where labels have had time to come."""
    horizon = time - delay
    oldest_day, horizon_day = (local - delay) // DAY - _WINDOWS[-1], (local - delay) // DAY
    first, last, least = time, -1, np.inf
    out[:_SPANS] = 0
    for fraud in frauds:
        if fraud["until"] <= time or fraud["time"] <= horizon - _WINDOWS[-1] * DAY:
            continue
        for w in range(_SPANS):
            out[w] += fraud["time"] > horizon - _WINDOWS[w] * DAY
        if fraud["time"] >= last:
            last, out[11] = fraud["time"], fraud["amount"]
        first, least = min(first, fraud["time"]), min(least, fraud["amount"])

    # The horizon's own day has matured only in part, and is not read while it is still open.
    matured = 0.0
    if horizon_day < local // DAY:
        share = (local - delay) % DAY / DAY
        matured = share * _count(counts, last_day, horizon_day, horizon_day + 1)
    for w in range(_SPANS):
        seen = matured + _count(counts, last_day, horizon_day - _WINDOWS[w], horizon_day)
        out[_SPANS + w] = out[w] / max(seen, out[w], 1.0)
    if last < 0:
        return
    first_day, fraud_day = (first + local - time) // DAY, (last + local - time) // DAY
    genuine_day = min(first_day, horizon_day) - 1
    while genuine_day > oldest_day and not _count(counts, last_day, genuine_day, genuine_day + 1):
        genuine_day -= 1
    out[6] = (time - last) / DAY
    out[7] = (time - first) / DAY
    out[8] = local / DAY - genuine_day
    out[9] = _count(counts, last_day, fraud_day + 1, horizon_day)
    out[9] += matured if fraud_day < horizon_day else 0.0
    out[10] = _count(counts, last_day, first_day, horizon_day) + matured - out[2]
    out[12] = least
