"""Real-shaped traffic for a trained workspace, and ways to send it."""

import shutil
import tempfile
import threading
from contextlib import contextmanager
from itertools import count, cycle, islice
from pathlib import Path
from time import perf_counter

import grpc
import numpy as np

from benchmarks.protocols import PROTOCOLS
from fraudline_featurestore.files.layouts import LAYOUTS
from fraudline_proto import scoring_pb2 as pb
from fraudline_proto.scoring_pb2_grpc import ScoringStub


class Traffic:
    """Sparkov's test period in time order. Each transaction is handed out once."""

    def __init__(self, path):
        raw, rows = PROTOCOLS["sparkov"].read(path)
        self.table = raw[rows.later].sort_values("trans_date_trans_time")
        self._rows, self._ids = cycle(self.table.itertuples()), count()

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


@contextmanager
def copy_of(home):
    """Beside the original, so that commits go to the same disk."""
    with tempfile.TemporaryDirectory(dir=home.resolve().parent) as folder:
        yield Path(shutil.copytree(home, Path(folder) / "home"))


@contextmanager
def stub_for(address):
    with grpc.insecure_channel(address) as channel:
        yield ScoringStub(channel)


def one_by_one(stub, transactions, model=""):
    """Each call's seconds."""
    seconds = []
    for request in [pb.ScoreRequest(transaction=t, model=model) for t in transactions]:
        start = perf_counter()
        stub.Score(request)
        seconds.append(perf_counter() - start)
    return seconds


def in_flight(stub, transactions, model="", calls=32):
    """Calls a second."""
    requests = [pb.ScoreRequest(transaction=t, model=model) for t in transactions]
    room, start, futures = threading.Semaphore(calls), perf_counter(), []
    for request in requests:
        room.acquire()
        futures.append(stub.Score.future(request))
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
    return " / ".join(f"{ms:.2f}" for ms in np.percentile(seconds, [50, 99, 99.9]) * 1_000)
