"""Real-shaped traffic for a trained workspace, and ways to send it."""

import argparse
import gc
import os
import shutil
import tempfile
import threading
from contextlib import contextmanager
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path
from time import perf_counter, sleep

import grpc
import numpy as np

from benchmarks.protocols import PROTOCOLS
from fraudline_featurestore.files.layouts import LAYOUTS
from fraudline_proto import scoring_pb2 as pb
from fraudline_proto.scoring_pb2_grpc import ScoringStub


class Traffic:
    """Sparkov's test period in time order. Each transaction gets an id of its own."""

    def __init__(self, path):
        raw, rows = PROTOCOLS["sparkov"].read(path)
        self.table = raw[rows.later].sort_values("trans_date_trans_time")
        self._rows, self._ids = cycle(self.table.itertuples()), count()

    def rewind(self):
        """For a fresh copy of the workspace."""
        self._rows = cycle(self.table.itertuples())

    def requests(self, rows, model=""):
        return [pb.ScoreRequest(transaction=t, model=model) for t in self.take(rows)]

    def take(self, rows):
        schema = LAYOUTS["sparkov"]
        return [
            pb.Transaction(
                transaction_id=f"{row.trans_num}-{next(self._ids)}",
                card_id=str(row.cc_num),
                merchant_id=row.merchant,
                event_time=row.trans_date_trans_time.to_pydatetime(),
                amount=row.amt,
                category=row.category,
                numbers={name: getattr(row, name) for name in schema.numbers},
                categories={name: getattr(row, name) for name in schema.categories + schema.dates},
            )
            for row in islice(self._rows, rows)
        ]


def chosen_parts(description, parts):
    """Reads the command line. Yields each part asked for, fresh traffic, and the workspace."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("path", type=Path, help="Sparkov, as Parquet")
    parser.add_argument("trained", type=Path, help="a workspace trained on it until 2019-11-10")
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    options = parser.parse_args()
    traffic = Traffic(options.path)
    # A full collection here would count as a slow call.
    gc.freeze()
    for name in options.only:
        traffic.rewind()
        print(f"== {name}", flush=True)
        yield parts[name], traffic, options.trained


@contextmanager
def copy_of(home):
    """Beside the original, so that commits go to the same disk."""
    with tempfile.TemporaryDirectory(dir=home.resolve().parent) as folder:
        copy = shutil.copytree(home, Path(folder) / "home")
        os.sync()
        yield Path(copy)


@contextmanager
def stub_for(address):
    with grpc.insecure_channel(address) as channel:
        yield ScoringStub(channel)


def in_turns(runs, combine, rounds=5):
    """So that a noisy minute weighs on all alike. One more round comes first, to warm up."""
    results = [[run() for run in runs.values()] for _ in range(rounds + 1)][1:]
    return {
        name: combine(found) for name, found in zip(runs, zip(*results, strict=True), strict=True)
    }


def one_by_one(method, requests):
    """Each call's seconds."""
    seconds = []
    for request in requests:
        start = perf_counter()
        method(request)
        seconds.append(perf_counter() - start)
    return seconds


def open_loop(method, requests, rate):
    """Each call's seconds from when it was due, whatever the others do. NaN if it failed."""
    seconds, ended = np.full(len(requests), np.nan), threading.Semaphore(0)

    def note(number, began, future):
        if future.code() == grpc.StatusCode.OK:
            seconds[number] = perf_counter() - began
        ended.release()

    start = perf_counter()
    for number, request in enumerate(requests):
        if (wait := (due := start + number / rate) - perf_counter()) > 0:
            sleep(wait)
        method.future(request).add_done_callback(partial(note, number, due))
    for _ in requests:
        ended.acquire()
    return seconds


def in_flight(method, requests, calls=32):
    """Calls a second."""
    room, start, futures = threading.Semaphore(calls), perf_counter(), []
    for request in requests:
        room.acquire()
        futures.append(method.future(request))
        futures[-1].add_done_callback(lambda _: room.release())
    for future in futures:
        future.result()
    return len(requests) / (perf_counter() - start)


def streamed(stub, transactions, model=""):
    requests = [pb.ScoreStreamRequest(transaction=t, model=model) for t in transactions]
    start = perf_counter()
    answered = sum(response.HasField("response") for response in stub.ScoreStream(iter(requests)))
    assert answered == len(requests)
    return answered / (perf_counter() - start)


def batched(stub, transactions, model="", size=1_024):
    requests = [
        pb.ScoreBatchRequest(transactions=transactions[k : k + size], model=model)
        for k in range(0, len(transactions), size)
    ]
    start = perf_counter()
    responses = [stub.ScoreBatch(request) for request in requests]
    seconds = perf_counter() - start
    assert all(result.HasField("response") for r in responses for result in r.results)
    return len(transactions) / seconds


def percentiles(seconds):
    """p50 / p99 / p99.9."""
    return " / ".join(f"{ms:.2f}" for ms in np.percentile(seconds, [50, 99, 99.9]) * 1_000)
