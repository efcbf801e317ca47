"""Times the staging of a made-up canonical file, and reports the peak memory.

python benchmarks/reading.py --rows 10000000 --form csv
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

from fraudline_featurestore.files.layouts import CANONICAL
from fraudline_featurestore.files.sources import open_files
from fraudline_featurestore.files.staging import stage_transactions
from fraudline_featurestore.keys import Hasher
from fraudline_featurestore.sql import literal, scratch_database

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
                TIMESTAMP '2024-01-01' + to_seconds(3 * n) AS event_time,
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
        path = Path(folder, name)
        # In a process of its own, so that it does not count towards the peak.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(write, (path, columns, options.rows))
        start = time.perf_counter()
        with scratch_database(path.parent) as db, open_files([path]) as reader:
            staged = stage_transactions(db, reader, CANONICAL, Hasher(b"benchmark"), "UTC")
        seconds = time.perf_counter() - start
    staged.require_usable(0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    gigabytes = peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    print(
        f"{options.form}: {staged.rows:,} rows in {seconds:.1f} s "
        f"({staged.rows / seconds:,.0f} a second), peak {gigabytes:.2f} GB"
    )


if __name__ == "__main__":
    main()
