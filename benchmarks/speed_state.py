"""Starting up, a million cards, ingest and materialize."""

import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd

from benchmarks import traffic as send
from benchmarks.processes import peak_gigabytes, timed
from benchmarks.speed_calls import compare_latency
from fraudline_cli.demo import running_gateway
from fraudline_featurestore.kernels.profiles import TOTALS

BIN = Path(sys.executable).parent
SEASONED = 5_000
"""Of the million cards, those that are scored. Their histories are full, as the thousand's are."""
_STOCK_CONFIG = """project: stock
provider: local
registry: registry.db
entity_key_serialization_version: 3
offline_store: {type: duckdb}
online_store: {type: sqlite, path: online.db}
"""
_STOCK_VIEWS = f"""from feast import Entity, FeatureView, Field, FileSource, ValueType
from feast.data_format import ParquetFormat
from feast.types import Float64
card = Entity(name="card", join_keys=["card_key"], value_type=ValueType.STRING)
source = FileSource(path="profiles.parquet", timestamp_field="cutoff", file_format=ParquetFormat())
fields = [Field(name=name, dtype=Float64) for name in {TOTALS}]
profile = FeatureView(name="profile", entities=[card], schema=fields, source=source)
"""


def start(traffic, trained):
    for title, command in (
        ("--help", [BIN / "fraudline", "--help"]),
        ("importing the client", [sys.executable, "-c", "import fraudline_client"]),
    ):
        print(f"{title}: {np.median([timed(command)[0] for _ in range(5)]):.2f} s")
    for _ in range(2):
        began = perf_counter()
        with running_gateway(trained):
            seconds = perf_counter() - began
    print(f"serve to ready: {seconds:.1f} s")


def on_new_cards(traffic, cards, folder, since):
    """A file with a row for each of `cards`, spread over the day from `since`."""
    rows = traffic.table.sample(len(cards), replace=True, random_state=0)
    rows["cc_num"], rows["trans_num"] = cards, [f"new-{k}" for k in range(len(cards))]
    seconds = np.arange(len(cards)) * 86_400 // len(cards)
    rows["trans_date_trans_time"] = pd.Timestamp(since) + pd.to_timedelta(seconds, "s")
    rows.to_parquet(path := folder / "rows.parquet", index=False)
    return path


def million_cards(traffic, trained):
    rng = np.random.default_rng(0)
    seasoned = rng.choice(10**6, SEASONED, replace=False) + 1
    cards = rng.permutation(np.r_[np.arange(1, 10**6 + 1), seasoned.repeat(40)])
    with ExitStack() as stack:
        few, many = (stack.enter_context(send.copy_of(trained)) for _ in range(2))
        rows = on_new_cards(traffic, cards, many.parent, "2019-11-09")
        seconds, peak = timed([BIN / "fraudline", "ingest", rows, "--home", many])
        print(f"ingest of {len(cards):,} rows on a million cards: {seconds:.0f} s, {peak:.1f} GB")
        timed([BIN / "fraudline", "refresh", "--until", "2019-11-10", "--home", many])
        served = [stack.enter_context(running_gateway(home)) for home in (few, many)]
        stubs = [stack.enter_context(send.stub_for(address)) for address, _ in served]

        def run(stub, among=()):
            requests = traffic.requests(800)
            for request in requests if len(among) else ():
                request.transaction.card_id = str(rng.choice(among))
            return send.one_by_one(stub.Score, requests)

        runs = {
            "1,000 cards": partial(run, stubs[0]),
            "a million": partial(run, stubs[1], seasoned),
        }
        compare_latency("Score", runs)
        print(f"The gateway's peak at a million cards: {peak_gigabytes(served[1][1].pid):.2f} GB")


def materialize(traffic, trained):
    """The stock store is given the finished profiles. Ours computes them first."""
    cards, period = np.arange(1, 100_001), ["2019-11-10T00:00:00Z", "2019-11-11T00:00:00Z"]
    with send.copy_of(trained) as home:
        rows = on_new_cards(traffic, cards, home.parent, "2019-11-10")
        timed([BIN / "fraudline", "ingest", rows, "--home", home])
        views = ["-v", "card_profile"]
        ours, _ = timed(
            [BIN / "feast", "-c", home / "feature_repo", "materialize", *period, *views]
        )

        (stock := home.parent / "stock").mkdir()
        (stock / "feature_store.yaml").write_text(_STOCK_CONFIG)
        (stock / "views.py").write_text(_STOCK_VIEWS)
        profiles = pd.read_parquet(max((home / "history/card_profile").glob("*.parquet")))
        profiles.assign(cutoff=profiles.cutoff - pd.Timedelta(hours=1)).to_parquet(
            stock / "profiles.parquet"
        )
        subprocess.run([BIN / "feast", "apply"], cwd=stock, check=True, stdout=subprocess.DEVNULL)
        theirs, _ = timed([BIN / "feast", "materialize", *period], cwd=stock)
    print(
        f"materialize of {len(profiles):,} cards: {ours:.1f} s, into the stock store {theirs:.1f} s"
    )
