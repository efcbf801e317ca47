"""Backfill through the client, file to file."""

import tempfile
from pathlib import Path
from time import perf_counter

from fraudline_cli.demo import running_gateway
from fraudline_client import Client
from fraudline_featurestore.files.output import write_scores
from fraudline_featurestore.files.sources import open_files


def rate(client, source, model):
    start = perf_counter()
    with open_files([source]) as reader:
        batches = client.backfill_batches(reader, model=model)
        return write_scores(batches, source.with_name("out.parquet")) / (perf_counter() - start)


def backfill(traffic, trained):
    with (
        running_gateway(trained) as (address, _),
        Client(address) as client,
        tempfile.TemporaryDirectory() as folder,
    ):
        whole, small = Path(folder, "whole.parquet"), Path(folder, "small.parquet")
        traffic.table.to_parquet(whole, index=False)
        traffic.table[:1_000].to_parquet(small, index=False)
        print(f"A gateway's first, of 1,000 rows: {1_000 / rate(client, small, ''):.1f} s")
        for model in client.get_model().models:
            rate(client, small, model)
            print(
                f"{model}: {len(traffic.table):,} rows at {rate(client, whole, model):,.0f}/s, "
                f"1,000 rows in {1_000 / rate(client, small, model):.2f} s",
                flush=True,
            )
