"""Times the stock `feast materialize` on day after day of a large bank's traffic."""

import argparse
import os
import subprocess
import sys
import tempfile
from datetime import timedelta
from pathlib import Path
from time import perf_counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fraudline_featurestore.fields import TIME
from fraudline_featurestore.kernels.calendar import micros
from fraudline_featurestore.kernels.compiled import DAY
from fraudline_training.simulator import START, simulate

TRAINED_DAYS = 30


def traffic(day, events, cards, like):
    """Amounts, hours and categories are drawn from `like`. There is a merchant for ten cards."""
    rng = np.random.default_rng([day, events])
    drawn = like.take(rng.integers(len(like), size=events))
    hours = drawn["event_time"].cast(pa.int64()).to_numpy() % DAY
    return pa.table(
        {
            "transaction_id": [f"{day}-{events}-{k}" for k in range(events)],
            "card_id": rng.integers(cards, size=events).astype(str),
            "merchant_id": (rng.random(events) ** 2 * cards // 10).astype(int).astype(str),
            "event_time": pa.array(micros(START) + day * DAY + hours, TIME),
            "amount": drawn["amount"],
            "category": drawn["category"],
        }
    )


def run(*command, cwd=None):
    """Returns the command's wall seconds, CPU seconds and peak gigabytes."""
    start, program = perf_counter(), Path(sys.executable).with_name(command[0])
    process = subprocess.Popen([program, *command[1:]], cwd=cwd, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[0]} {command[1]} failed.")
    return perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000, help="a day")
    parser.add_argument("--cards", type=int, default=100_000)
    parser.add_argument("--days", type=int, default=3)
    options = parser.parse_args()
    # The weights have no bearing on the cost.
    os.environ["FRAUDLINE_NETWORK_STEPS"] = "50"
    with tempfile.TemporaryDirectory() as scratch:
        home, file = Path(scratch) / "home", Path(scratch) / "rows.parquet"
        pq.write_table(like := simulate(300, TRAINED_DAYS), file)
        run("fraudline", "train", file, "--model", "dgnn", "--home", home)

        def refresh(name, day, events, until):
            pq.write_table(traffic(day, events, options.cards, like), file)
            run("fraudline", "ingest", file, "--home", home)
            period = START.isoformat(), (START + timedelta(until)).isoformat()
            wall, cpu, peak = run("feast", "materialize", *period, cwd=home / "feature_repo")
            print(f"{name:48} {cpu:5.1f} CPU-seconds, {wall:5.1f} s, {peak:.2f} GB", flush=True)

        for k in range(options.days):
            name = f"{options.events:,} events, after {k} such days"
            refresh(name, day := TRAINED_DAYS + k, options.events, day + 1)
        refresh("One late event of the last of those days", day, 1, day + 1)
        refresh(
            f"A day of {options.events // 100:,} events", day + 1, options.events // 100, day + 2
        )


if __name__ == "__main__":
    main()
