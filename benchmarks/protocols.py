"""The public data sets' protocols: where training ends, and which later rows are the test."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, roc_auc_score

from fraudline_featurestore.files.layouts import LAYOUTS
from fraudline_training.evaluation.bootstrap import Ranking, estimate
from fraudline_training.evaluation.metrics import STRICT_RATE, card_precision, outcome
from fraudline_training.evaluation.rows import Rows, first_frauds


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


def metric_rows(rows):
    """A table of time, card and label, as the product's metrics take it."""
    time = rows.time.to_numpy("datetime64[us]").astype(np.int64)
    card, is_fraud = pd.factorize(rows.card)[0], rows.is_fraud.to_numpy()
    blank = np.zeros(len(rows))
    return Rows(time, card, blank, blank, is_fraud, first_frauds(card, time, is_fraud))


def measure(rows, scores, threshold):
    """`rows` are the tested ones. `threshold` was chosen on validation data."""
    rows = metric_rows(rows)
    first = estimate(Ranking(rows, scores).recall(rows.is_first, STRICT_RATE))
    return {
        "AP": average_precision_score(rows.is_fraud, scores),
        "AUC": roc_auc_score(rows.is_fraud, scores),
        "F1": outcome(rows, scores, threshold).f1,
        "first frauds at 0.1% FP": first.value,
        "95% interval from": first.low,
        "to": first.high,
        "card precision@100": card_precision(rows, scores),
    }
