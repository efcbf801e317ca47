"""The test period: where it starts, and which rows it holds."""

from dataclasses import dataclass
from datetime import timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.kernels.calendar import as_datetime, micros
from fraudline_featurestore.kernels.compiled import DAY, Array
from fraudline_featurestore.keys import NO_KEY
from fraudline_featurestore.sql import Database
from fraudline_featurestore.workspace import Workspace
from fraudline_training.evaluation.results import Period
from fraudline_training.evaluation.rows import Rows, first_frauds
from fraudline_training.material import Material
from fraudline_training.targets import label_rows

TRAINING_SHARE = 0.7
_WHOLE_DAYS_FROM = 30 * DAY


@dataclass(frozen=True)
class Exam:
    db: Database
    """Holds the `timeline` of the whole file."""
    workspace: Workspace
    seq: Array
    """Ascending. `rows` follow it."""
    rows: Rows
    period: Period
    unlabelled: int

    def aim(self, seqs: Array) -> None:
        """Makes these the `targets` of a replay."""
        self.db.execute("DROP TABLE IF EXISTS targets")
        self.db.from_arrow(pa.table({"seq": seqs})).create("targets")


class Labelled:
    """A file's rows under the labels that training would give them."""

    def __init__(self, db: Database, workspace: Workspace, material: Material) -> None:
        self._db, self._workspace = db, workspace
        label_rows(db, material.candidates, material.maturity)
        query = "SELECT time FROM labelled WHERE is_fraud IS NOT NULL ORDER BY time"
        self._times = np.asarray(db.execute(query).fetchnumpy()["time"])
        if not len(self._times):
            raise InvalidInputError(
                "No row is older than label_maturity, so none is known to be genuine. "
                "Use a longer period, or lower that setting."
                if material.maturity
                else "An evaluation needs labels, and no row has one. Add a label column such "
                "as is_fraud, or pass a chargeback file with --labels."
            )

    def training_end(self, gap: timedelta) -> int:
        """Gives training its share of the rows that do not fall into the gap."""
        times = self._times
        before, after = np.arange(len(times)), len(times) - times.searchsorted(times + micros(gap))
        end = int(times[before <= TRAINING_SHARE * (before + after)].max())
        return self._workspace.calendar.cutoff(end) if np.ptp(times) >= _WHOLE_DAYS_FROM else end

    def exam(self, start: int, advice: str) -> Exam:
        """Of the rows from `start` on. `advice` says what to do if they cannot be tested."""
        db, shown = self._db, self._shown(start)
        # Cards are numbered by their first row, as their keys depend on the workspace's secret.
        found = db.execute(
            f"""SELECT seq, time, amount, is_fraud, coalesce(category, '') AS category,
                if(l.card = {NO_KEY}, seq, min(seq) OVER (PARTITION BY l.card)) AS card
            FROM labelled l JOIN timeline USING (seq)
            WHERE is_fraud OR (time >= {start} AND NOT is_fraud) ORDER BY seq"""
        ).fetchnumpy()
        known = {name: np.asarray(column) for name, column in found.items()}
        # A burst that began before the test period has no first fraud within it.
        known["is_first"] = first_frauds(known["card"], known["time"], known["is_fraud"])
        tested = {name: column[known["time"] >= start] for name, column in known.items()}
        seq, time = tested.pop("seq"), tested.pop("time")
        frauds = int(tested["is_fraud"].sum())
        if not len(seq):
            last = self._shown(int(self._times[-1]))
            raise InvalidInputError(
                f"The test period would start at {shown}, but the labelled rows end at {last}. "
                + advice
            )
        if frauds in (0, len(seq)):
            raise InvalidInputError(
                f"The test period, from {shown}, has no {'genuine row' if frauds else 'fraud'} "
                f"among its {len(seq):,} labelled rows, so precision and recall would mean "
                f"nothing. {advice}"
            )
        tested["card"] = np.unique(tested["card"], return_inverse=True)[1]
        rows = Rows(local=self._workspace.calendar.local(time), **tested)
        period = Period(
            as_datetime(int(time.min())), as_datetime(int(time.max())), len(seq), frauds
        )
        query = f"SELECT count(*) - count(is_fraud) FROM labelled WHERE time >= {start}"
        ((unlabelled,),) = db.execute(query).fetchall()
        return Exam(db, self._workspace, seq, rows, period, unlabelled)

    def _shown(self, time: int) -> str:
        zone = ZoneInfo(self._workspace.facts.time_zone)
        return f"{as_datetime(time).astimezone(zone):%Y-%m-%d %H:%M}"
