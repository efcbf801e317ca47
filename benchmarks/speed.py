"""Times each interface beside a grpcio echo and the stock Feast stack, in one run."""

import argparse
import tempfile
from contextlib import ExitStack
from pathlib import Path
from time import perf_counter

import numpy as np

from benchmarks import traffic as send
from benchmarks.peers import running_peer
from fraudline_cli.demo import running_gateway
from fraudline_client import Client
from fraudline_featurestore.files.output import write_scores
from fraudline_featurestore.files.sources import open_files

ROUNDS = 5


def backfill_rate(address, source, model):
    start = perf_counter()
    with Client(address) as client, open_files([source]) as reader:
        rows = write_scores(
            client.backfill_batches(reader, model=model), source.with_name("out.parquet")
        )
    return rows / (perf_counter() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="Sparkov, as Parquet")
    parser.add_argument("trained", type=Path, help="a workspace trained on it until 2019-11-10")
    parser.add_argument("--model", default="gcn_lgbm")
    options, stack = parser.parse_args(), ExitStack()
    traffic, model = send.Traffic(options.path), options.model
    with stack:
        home = stack.enter_context(send.copy_of(options.trained))
        start = perf_counter()
        ours, _ = stack.enter_context(running_gateway(home))
        print(f"serve to ready: {perf_counter() - start:.1f} s")
        addresses = {name: stack.enter_context(running_peer(name)) for name in ("echo", "stock")}
        stubs = {
            n: stack.enter_context(send.stub_for(a))
            for n, a in (addresses | {"fraudline": ours}).items()
        }

        # In turns, so that a noisy minute weighs on all alike. The first round warms up.
        seconds = {name: [] for name in stubs}
        for turn in range(ROUNDS + 1):
            for name, stub in stubs.items():
                timed = send.one_by_one(
                    stub, traffic.take(200 if name == "stock" else 1_000), model
                )
                seconds[name] += timed if turn else []
        for name, timed in seconds.items():
            ratio = np.median(timed) / np.median(seconds["echo"])
            print(
                f"Score, {name}: {send.percentiles(timed)} ms (p50/p99/p99.9), {ratio:.2f} echoes"
            )

        for title, way, rows, names in (
            ("32 in flight", send.in_flight, 2_000, ("echo", "fraudline")),
            ("ScoreStream", send.streamed, 4_000, ("echo", "fraudline")),
            ("ScoreBatch of 1,024", send.batched, 4_096, ("stock", "fraudline")),
        ):
            rates = [[way(stubs[n], traffic.take(rows), model) for n in names] for _ in range(3)]
            print(
                f"{title}:",
                ", ".join(
                    f"{n} {r:,.0f}/s" for n, r in zip(names, np.median(rates, 0), strict=True)
                ),
            )

    with running_gateway(options.trained) as (address, _), tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "in.parquet"
        for title, rows in (("first", None), ("warm", None), ("warm", 1_000)):
            (table := traffic.table[:rows]).to_parquet(source, index=False)
            rate = backfill_rate(address, source, model)
            print(f"Backfill of {len(table):,} rows, {title}: {rate:,.0f}/s")


if __name__ == "__main__":
    main()
