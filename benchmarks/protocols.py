"""The public data sets' protocols: where training ends, and which later rows are the test."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score, roc_curve

from fraudline_featurestore.files.layouts import LAYOUTS


def every_later_row(rows, until):
    return rows.time >= until


def handbook_week(rows, until):
    """A week after a week's gap. Each day drops the cards already known to be defrauded."""
    day = rows.time.dt.floor("D")
    first_fraud = day[rows.is_fraud & (day >= "2018-07-25")].groupby(rows.card).min()
    known = rows.card.map(first_fraud) <= day - pd.Timedelta(days=8)
    return day.between("2018-08-08", "2018-08-14") & ~known


@dataclass(frozen=True)
class Protocol:
    layout: str
    until: str
    tested: Callable

    def read(self, path: Path):
        """The file, and beside it each row's time, card and label, and whether it is tested."""
        raw, schema = pd.read_parquet(path), LAYOUTS[self.layout]
        if schema.time_unit:
            time = schema.time_origin + pd.to_timedelta(raw[schema.event_time[0]], schema.time_unit)
        else:
            time = raw[schema.event_time[0]]
        card = raw[schema.card_id[0]] if schema.card_id else raw.index
        rows = pd.DataFrame({"time": time, "card": card, "is_fraud": raw[schema.is_fraud] == 1})
        return raw, rows.assign(later=time >= self.until, tested=self.tested(rows, self.until))


PROTOCOLS = {
    "sparkov": Protocol("sparkov", "2019-11-10", every_later_row),
    "handbook": Protocol("handbook", "2018-08-01", handbook_week),
    # The first 70% of the rows end at second 132,929.
    "ulb": Protocol("ulb", "2013-09-02T12:55:29", every_later_row),
}


def measure(rows, scores, threshold):
    """`rows` are the tested ones. `threshold` was chosen on validation data."""
    rates, _, cuts = roc_curve(rows.is_fraud, scores, drop_intermediate=False)
    frauds = rows.assign(score=scores)[rows.is_fraud].sort_values("time")
    first = frauds[~(frauds.groupby("card").time.diff() < pd.Timedelta(days=3))]
    return {
        "AP": average_precision_score(rows.is_fraud, scores),
        "AUC": roc_auc_score(rows.is_fraud, scores),
        "F1": f1_score(rows.is_fraud, scores >= threshold),
        "first frauds at 0.1% FP": (first.score >= cuts[rates <= 0.001][-1]).mean(),
        "card precision@100": card_precision(rows.assign(score=scores)),
    }


def card_precision(rows, k=100):
    """The daily mean, with the cards caught on earlier days removed."""
    caught, shares = set(), []
    for _, day in rows.groupby(rows.time.dt.floor("D")):
        cards = day[~day.card.isin(caught)].groupby("card")[["score", "is_fraud"]].max()
        top = cards.nlargest(k, "score")
        caught.update(top.index[top.is_fraud])
        shares.append(top.is_fraud.sum() / k)
    return np.mean(shares)
