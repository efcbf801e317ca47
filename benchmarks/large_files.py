"""Times `backfill` and `ingest` on a made-up canonical file, and reports their peak memory."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.processes import timed
from fraudline_featurestore.sql import literal, scratch_database
from tests.services import FRAUDLINE

FORMS = {
    "parquet": ("rows.parquet", "*"),
    "csv": ("rows.csv", "*"),
    "jsonl": ("rows.jsonl", "*"),
    "no-ids": ("rows.parquet", "* EXCLUDE transaction_id"),
    "spelled": (
        "rows.csv",
        """* REPLACE (strftime(event_time, '%d/%m/%Y %H:%M:%S') AS event_time,
            replace(amount::VARCHAR, '.', ',') || ' €' AS amount)""",
    ),
}


def write(path: Path, columns: str, rows: int) -> None:
    with scratch_database(path.parent) as db:
        db.execute(
            f"""COPY (SELECT {columns} FROM (SELECT 't' || n AS transaction_id,
                (4000000000000000 + hash(n) % 100000)::VARCHAR AS card_id,
                'm' || hash(n, 1) % 10000 AS merchant_id,
                TIMESTAMP '2025-04-01' + to_seconds(3 * n) AS event_time,
                hash(n, 2) % 50000 / 100 AS amount, 'c' || n % 14 AS category,
                (n % 200 = 0)::INT AS is_fraud
            FROM range({rows}) AS numbers(n))) TO {literal(str(path))}"""
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--form", choices=FORMS, default="parquet")
    options = parser.parse_args()
    name, columns = FORMS[options.form]
    with tempfile.TemporaryDirectory() as folder:
        path, home = Path(folder, name), Path(folder, "home")
        write(path, columns, options.rows)
        timed([*FRAUDLINE, "demo", "--home", home])
        for command in (["backfill", "--out", Path(folder, "out.parquet")], ["ingest"]):
            seconds, peak = timed([*FRAUDLINE, *command, path, "--home", home])
            print(
                f"{command[0]} of {options.rows:,} rows: {seconds:.0f} s, {peak:.2f} GB", flush=True
            )


if __name__ == "__main__":
    main()
