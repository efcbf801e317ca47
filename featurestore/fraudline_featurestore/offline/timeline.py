"""Stored history and a staged file as one timeline, as if the file came after the history."""

from collections.abc import Iterable

from fraudline_featurestore.fields import Fields
from fraudline_featurestore.inputs import caller_name
from fraudline_featurestore.sql import Database, literal, name, one_row
from fraudline_featurestore.store import history
from fraudline_featurestore.store.opening import open_live
from fraudline_featurestore.workspace import Workspace

OTHER_CONTENT = "transaction_id is already taken by a transaction with other content"
AHEAD_OF_CLOCK = "event_time is too far ahead of the clock"


def is_missing(column: str) -> str:
    return f"{column} = 0" if column in ("card", "merchant") else f"{name(column)} IS NULL"


def required_text(column: str) -> str:
    return f"{caller_name(column)} is required: the release was always trained with it"


def refuse_rows(db: Database, latest: int, required: Iterable[str] = ()) -> None:
    """Marks the staged `rows` that Score would refuse."""
    faults = {f"epoch_us(event_time) > {latest}": AHEAD_OF_CLOCK}
    faults |= {is_missing(column): required_text(column) for column in required}
    cases = " ".join(f"WHEN {test} THEN {literal(text)}" for test, text in faults.items())
    db.execute(
        f"UPDATE rows SET error = CASE {cases} END WHERE error IS NULL AND ({' OR '.join(faults)})"
    )


def widen_rows(db: Database, fields: Fields) -> None:
    """Gives `rows` an empty column for each of the fields that it lacks."""
    for columns, kind in ((fields.numeric_columns, "DOUBLE"), (fields.text_columns, "VARCHAR")):
        for column in columns:
            db.execute(f"ALTER TABLE rows ADD COLUMN IF NOT EXISTS {name(column)} {kind}")


def merge(db: Database, workspace: Workspace) -> None:
    """Makes the views `timeline`, `verdicts` and `placed` from history and any staged tables.

    `timeline` has each transaction once, and `verdicts` each label report once. `placed` is
    `rows` with the `seq` of each row's transaction. A row that reuses an id gets an error.
    """
    with open_live(workspace) as live:
        last = history.attach(db, workspace, live)
    fields = workspace.facts.fields
    db.execute(
        """CREATE TABLE IF NOT EXISTS rows AS SELECT seq AS "row", * EXCLUDE (seq),
            false AS is_fraud, event_time AS known_time, '' AS error FROM transactions LIMIT 0"""
    )
    widen_rows(db, fields)
    columns = ", ".join(map(name, fields.columns.names))
    db.execute(
        f"""CREATE TABLE holders AS
        SELECT seq, {columns} FROM transactions
            SEMI JOIN (FROM rows WHERE error IS NULL) USING (transaction_id);
        INSERT INTO holders SELECT {last + 1} + "row", {columns} FROM rows
            WHERE error IS NULL AND transaction_id IN (
                SELECT transaction_id FROM rows WHERE error IS NULL
                GROUP BY ALL HAVING count(*) > 1
                EXCEPT SELECT transaction_id FROM holders)
            QUALIFY row_number()
                OVER (PARTITION BY transaction_id ORDER BY event_time, "row") = 1"""
    )
    differs = " OR ".join(f"r.{c} IS DISTINCT FROM h.{c}" for c in map(name, fields.columns.names))
    db.execute(
        f"""ALTER TABLE rows ADD COLUMN held BIGINT;
        UPDATE rows r SET held = h.seq, error = if({differs}, {literal(OTHER_CONTENT)}, NULL)
            FROM holders h WHERE r.transaction_id = h.transaction_id AND r.error IS NULL;
        DROP TABLE holders;
        CREATE VIEW placed AS
            SELECT *, if(error IS NULL, coalesce(held, {last + 1} + "row"), NULL) AS seq FROM rows;
        CREATE VIEW timeline AS SELECT seq, {columns} FROM transactions
            UNION ALL SELECT seq, {columns} FROM placed WHERE seq = {last + 1} + "row";
        CREATE TABLE IF NOT EXISTS reports AS
            SELECT "row", transaction_id, is_fraud, known_time, error FROM rows LIMIT 0"""
    )
    (rows,) = one_row(db, 'SELECT coalesce(max("row") + 1, 0) FROM rows')
    db.execute(
        f"""CREATE VIEW verdicts AS
        SELECT seq, transaction_id, is_fraud, known_time FROM labels
        UNION ALL SELECT {last + 1} + "row", transaction_id, is_fraud, known_time
            FROM rows WHERE error IS NULL AND is_fraud IS NOT NULL
        UNION ALL SELECT {last + 1 + rows} + "row", transaction_id, is_fraud, known_time
            FROM reports WHERE error IS NULL AND is_fraud IS NOT NULL"""
    )
