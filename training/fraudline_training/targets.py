"""Chooses the rows to learn from, their labels, and the period kept for validation."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.kernels.calendar import as_datetime, micros
from fraudline_featurestore.sql import Database, one_row

VALIDATION_SHARE = 0.15
FEWEST_FRAUDS = 10
_FEWEST_VALIDATION_FRAUDS = 30
_FEWEST_GENUINE = 20


@dataclass(frozen=True)
class Maturity:
    """A row that nobody reported is genuine once it is `age` old at `as_of`."""

    age: timedelta
    as_of: int


@dataclass(frozen=True)
class Targets:
    """What the table `targets (seq, is_fraud, weight, validation)` was drawn from."""

    labelled: int
    frauds: int
    unlabelled: int
    """Rows that serve only as context: without a label, or too young to trust the lack of one."""
    sampled: int
    first_time: datetime
    last_time: datetime
    validation_start: datetime


def choose_targets(
    db: Database, candidates: str, maturity: Maturity | None, most_genuine: int, seed: int
) -> Targets:
    """Makes the table `targets` from the `candidates` query over `timeline`."""
    label_rows(db, candidates, maturity)
    rows, labelled, frauds, first, last = one_row(
        db,
        """SELECT count(*), count(is_fraud), count(*) FILTER (is_fraud),
            min(time) FILTER (is_fraud IS NOT NULL), max(time) FILTER (is_fraud IS NOT NULL)
        FROM labelled""",
    )
    _require_both_classes(rows, labelled, frauds, maturity)
    start_time, start_seq = _validation_start(db, labelled, frauds)
    # Genuine rows are drawn by card and week: neighbours then share one stretch of context.
    # A card goes by its first row, as its key depends on the workspace's secret.
    share = min(1.0, most_genuine / (labelled - frauds))
    card = "if(card = 0, seq, min(seq) OVER (PARTITION BY card))"
    block = f"hash({card}, time // {micros(timedelta(weeks=1))}, {seed})"
    db.execute(
        f"""CREATE TABLE targets AS
        SELECT seq, is_fraud, if(is_fraud, 1, 1 / {share})::DOUBLE AS weight,
            (time, seq) >= ({start_time}, {start_seq}) AS validation
        FROM labelled WHERE is_fraud IS NOT NULL
        QUALIFY is_fraud OR {block} % 1000000 < {share * 1e6};
        DROP TABLE labelled"""
    )
    groups = db.execute("SELECT count(*) FROM targets GROUP BY is_fraud, validation").fetchall()
    if len(groups) < 4:
        raise InvalidInputError(
            f"Validation starts at {as_datetime(start_time):%Y-%m-%d %H:%M}, and there must be "
            "both fraud and genuine rows before and after that. Train on a longer period."
        )
    times = map(as_datetime, (first, last, start_time))
    return Targets(labelled, frauds, rows - labelled, sum(n for (n,) in groups), *times)


def label_rows(db: Database, candidates: str, maturity: Maturity | None) -> None:
    """Makes the table `labelled (seq, card, time, is_fraud)`. An unknown label is null."""
    db.execute(
        f"""CREATE TABLE labelled AS SELECT seq, card, epoch_us(event_time) AS time, is_fraud
        FROM ({candidates}) LEFT JOIN (
            SELECT transaction_id, arg_max(is_fraud, seq) AS is_fraud FROM verdicts GROUP BY ALL
        ) USING (transaction_id)"""
    )
    if maturity is None:
        return
    day = f"time // {micros(timedelta(days=1))}"
    # Young days of which only the early chargebacks are known would be all fraud.
    db.execute(
        f"""UPDATE labelled SET is_fraud = false
            WHERE is_fraud IS NULL AND time <= {maturity.as_of - micros(maturity.age)};
        UPDATE labelled SET is_fraud = NULL WHERE {day} IN (
            SELECT {day} FROM labelled GROUP BY ALL HAVING 2 * count(is_fraud) < count(*))"""
    )


def _require_both_classes(rows: int, labelled: int, frauds: int, maturity: Maturity | None) -> None:
    if not rows:
        raise InvalidInputError("There are no transactions to train on in that period.")
    if not labelled and maturity:
        raise InvalidInputError(
            f"None of the {rows:,} rows is older than label_maturity ({maturity.age.days} days) "
            f"at {as_datetime(maturity.as_of):%Y-%m-%d}, so none is known to be genuine. Train on "
            "a longer period, or lower that setting."
        )
    if not labelled:
        raise InvalidInputError(
            "Training needs labels, and no row has one. Add a label column such as is_fraud, "
            "or pass a chargeback file with --labels."
        )
    if frauds < FEWEST_FRAUDS or labelled - frauds < _FEWEST_GENUINE:
        raise InvalidInputError(
            f"Training needs at least {FEWEST_FRAUDS} frauds and {_FEWEST_GENUINE} genuine rows, "
            f"but has {frauds:,} and {labelled - frauds:,}."
        )


def _validation_start(db: Database, labelled: int, frauds: int) -> tuple[int, int]:
    """The latest rows validate: more if they hold few frauds, but never over half the frauds."""

    def from_end(rows: str, count: int) -> tuple[int, int]:
        query = f"SELECT time, seq FROM labelled WHERE {rows} ORDER BY ALL DESC LIMIT 1 OFFSET ?"
        time, seq = one_row(db, query, max(count, 1) - 1)
        return time, seq

    by_rows = from_end("is_fraud IS NOT NULL", round(VALIDATION_SHARE * labelled))
    enough = from_end("is_fraud", min(_FEWEST_VALIDATION_FRAUDS, frauds // 4))
    return max(min(by_rows, enough), from_end("is_fraud", frauds // 2))
