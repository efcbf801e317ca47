"""`gtct` through gateways on the CPU and on CUDA: their speed, and whether they decide alike."""

import os
from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

import numpy as np
import pyarrow.parquet as pq
import torch

from benchmarks import speed_bulk
from benchmarks import traffic as send
from benchmarks.speed_calls import compare_latency, compare_rates
from fraudline_cli.demo import running_gateway
from fraudline_client import Client

MODEL = "gtct"
SETTINGS = {
    "CPU": {"FRAUDLINE_DEVICE": "cpu"},
    "CUDA": {"FRAUDLINE_DEVICE": "cuda"},
    "CUDA, float16": {"FRAUDLINE_DEVICE": "cuda", "FRAUDLINE_HALF_PRECISION": "true"},
}


def devices(traffic, trained):
    if not torch.cuda.is_available():
        print("There is no CUDA device.")
        return
    print(torch.cuda.get_device_name())
    with ExitStack() as stack:
        stubs, clients, files = {}, {}, {}
        for name, settings in SETTINGS.items():
            home = stack.enter_context(send.copy_of(trained))
            with patch.dict(os.environ, settings):
                address, _ = stack.enter_context(running_gateway(home))
            stubs[name] = stack.enter_context(send.stub_for(address))
            clients[name] = stack.enter_context(Client(address))
            files[name] = home.with_name("whole.parquet")
            traffic.table.to_parquet(files[name], index=False)

        rates = {n: partial(speed_bulk.rate, clients[n], files[n], MODEL) for n in SETTINGS}
        compare_rates("Backfill", rates, rounds=1)
        compare_answers({n: pq.read_table(f.with_name("out.parquet")) for n, f in files.items()})

        def each(run):
            return {name: partial(run, stub) for name, stub in stubs.items()}

        def scores(way, rows, stub):
            return way(stub.Score, traffic.requests(rows, MODEL))

        compare_latency("Score", each(partial(scores, send.one_by_one, 200)))
        compare_rates("32 in flight", each(partial(scores, send.in_flight, 1_500)))
        batches = each(lambda stub: send.batched(stub, traffic.take(4_096), MODEL))
        compare_rates("ScoreBatch of 1,024", batches)


def compare_answers(tables):
    expected = tables.pop("CPU")
    for name, table in tables.items():
        gap = np.abs(table["score"].to_numpy() - expected["score"].to_numpy()).max()
        changed = np.sum(table["decision"].to_numpy() != expected["decision"].to_numpy())
        print(f"{name}: scores within {gap:.1e}; {changed} of {len(table):,} decisions differ")
