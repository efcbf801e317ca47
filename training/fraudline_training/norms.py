"""Learns what a release needs of its inputs: vocabularies, and what is usual in each category."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter1d

from fraudline_featurestore.fields import Fields
from fraudline_featurestore.inputs import InputSpec
from fraudline_featurestore.kernels import traits
from fraudline_featurestore.kernels.compiled import Array
from fraudline_featurestore.offline.timeline import is_missing
from fraudline_featurestore.sql import Database, name, one_row

MOST_CATEGORIES = 1_000
_PRIOR_FRAUDS = 3.0
"""A lift counts this many imagined frauds at the usual rate, so that rare values stay near it."""
_PRIOR_ROWS = 20.0
_ROWS = "timeline JOIN targets USING (seq)"
_COUNTS = "sum(weight), count(*) FILTER (is_fraud)"


def learn_inputs(
    db: Database,
    candidates: str,
    fields: Fields,
    label_delay: timedelta | None,
    time_scales: Sequence[timedelta],
) -> InputSpec:
    """Statistics come from the fitted `targets`: the validation period has no say in them."""
    optional = ("card", "merchant", "category", *fields.numeric_columns, *fields.text_columns)
    tests = ", ".join(f"bool_or({is_missing(column)})" for column in optional)
    lacking = one_row(db, f"SELECT {tests} FROM ({candidates})")
    rows, frauds = one_row(db, f"SELECT {_COUNTS} FROM targets WHERE NOT validation")
    categories = tuple(_lifts(db, "category", frauds / rows))
    return InputSpec(
        fields=fields,
        required=tuple(c for c, missing in zip(optional, lacking, strict=True) if not missing),
        label_delay=label_delay,
        categories=categories,
        norms=_category_norms(db, categories).round(4).tolist(),
        risks={n: _lifts(db, f"categories.{n}", frauds / rows) for n in fields.categories},
        time_scales=tuple(time_scales),
    )


def typical_values(db: Database, fields: Fields) -> dict[str, Any]:
    """The median or commonest value of each input: an example that is no one's transaction."""
    numeric, text = ("amount", *fields.numeric_columns), ("category", *fields.text_columns)
    choices = [f"round(median({name(c)}), 2)" for c in numeric] + [f"mode({name(c)})" for c in text]
    values = one_row(db, f"SELECT {', '.join(choices)} FROM {_ROWS}")
    return {c: value for c, value in zip(numeric + text, values, strict=True) if value is not None}


def _lifts(db: Database, column: str, rate: float) -> dict[str, float]:
    """The commonest values of a column, and the log of how much likelier fraud is with each."""
    counted = db.execute(
        f"""SELECT {name(column)} AS value, coalesce(sum(weight) FILTER (NOT validation), 0),
            count(*) FILTER (is_fraud AND NOT validation)
        FROM {_ROWS} WHERE value IS NOT NULL
        GROUP BY ALL ORDER BY count(*) DESC, value LIMIT {MOST_CATEGORIES}"""
    ).fetchall()
    return {value: round(float(_lift(frauds, rows * rate)), 4) for value, rows, frauds in counted}


def _lift(frauds: Array, expected: Array) -> Array:
    lift: Array = np.log((frauds + _PRIOR_FRAUDS) / (expected + _PRIOR_FRAUDS))
    return lift


def _category_norms(db: Database, categories: tuple[str, ...]) -> Array:
    """[category, amount bin] to the category's lift, the amount's surprise, their joint lift."""
    fitted = db.execute(
        f"""SELECT coalesce(list_position(?::VARCHAR[], category), {len(categories) + 1}) - 1
            AS place, amount::FLOAT AS amount, is_fraud, weight
        FROM {_ROWS} WHERE NOT validation""",
        [list(categories)],
    ).fetchnumpy()
    cells = fitted["place"], traits.amount_bins(np.asarray(fitted["amount"]))
    rows, frauds = np.zeros((2, len(categories) + 1, traits.AMOUNT_BINS))
    np.add.at(rows, cells, fitted["weight"])
    np.add.at(frauds, cells, fitted["is_fraud"])
    # An unknown category is judged as all categories together.
    rows[-1], frauds[-1] = rows.sum(0), frauds.sum(0)
    rate = frauds[-1].sum() / rows[-1].sum()
    category_lift = _lift(frauds.sum(1, keepdims=True), rows.sum(1, keepdims=True) * rate)

    overall = gaussian_filter1d(rows[-1] - frauds[-1], 1.0) + 0.1
    genuine = rows - frauds + _PRIOR_ROWS * overall / overall.sum()
    surprise = -np.log(genuine / genuine.sum(1, keepdims=True))

    amount_lift = _lift(frauds[-1], rows[-1] * rate)
    prior_rate = np.minimum(0.5, rate * np.exp(category_lift + amount_lift))
    joint_lift = np.log(prior_rate / rate) + _lift(frauds, rows * prior_rate)
    return np.stack(np.broadcast_arrays(category_lift, surprise, joint_lift), axis=-1)
