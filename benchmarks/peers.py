"""The servers that we are timed beside. Each speaks our protocol and prints its address."""

import asyncio
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import grpc
import numpy as np
import uvloop

from fraudline_proto import scoring_pb2 as pb
from fraudline_proto.scoring_pb2_grpc import ScoringServicer, add_ScoringServicer_to_server

CARD_FEATURES, MERCHANT_FEATURES, ALL_FEATURES = 30, 12, 51


def stock_trees():
    import lightgbm

    rng = np.random.default_rng(0)
    rows = lightgbm.Dataset(rng.normal(size=(20_000, ALL_FEATURES)), rng.random(20_000) < 0.3)
    return lightgbm.train({"objective": "binary", "num_leaves": 48, "verbose": -1}, rows, 300)


class Echo(ScoringServicer):
    """The floor: our messages in and out, and no work, on the fastest grpcio server there is."""

    async def Score(self, request, context):
        return pb.ScoreResponse(decision=pb.DECISION_APPROVE)

    async def ScoreStream(self, requests, context):
        async for _ in requests:
            yield pb.ScoreStreamResponse(response={"decision": pb.DECISION_APPROVE})


class Stock(ScoringServicer):
    """Feast's SDK on its SQLite store reads a card and a merchant, LightGBM predicts, and the
    SDK writes the card back. It computes no features and keeps no record of its answers."""

    def __init__(self, folder):
        from feast import (
            Entity,
            FeatureStore,
            FeatureView,
            Field,
            FileSource,
            RepoConfig,
            ValueType,
        )
        from feast.types import Array, Float32, String

        config = RepoConfig(
            project="stock",
            provider="local",
            registry=str(folder / "registry.db"),
            online_store={"type": "sqlite", "path": str(folder / "online.db")},
            entity_key_serialization_version=3,
        )
        self.store, self.refs = FeatureStore(config=config), []
        for kind in ("card", "merchant"):
            entity = Entity(name=kind, join_keys=[f"{kind}_id"], value_type=ValueType.STRING)
            # One array, which Feast reads and writes several times faster than scalars.
            fields = [Field(name=f"{kind}_state", dtype=Array(Float32))]
            view = FeatureView(
                name=kind,
                entities=[entity],
                schema=[Field(name=f"{kind}_id", dtype=String), *fields],
                source=FileSource(name=kind, path="unused.parquet", timestamp_field="time"),
                ttl=timedelta(0),
            )
            self.store.apply([entity, view])
            self.refs += [f"{kind}:{field.name}" for field in fields]
        self.trees = stock_trees()

    def Score(self, request, context):
        (score,) = self.scores([request.transaction])
        return pb.ScoreResponse(score=score, decision=pb.DECISION_APPROVE)

    def ScoreBatch(self, request, context):
        scores = self.scores(request.transactions)
        return pb.ScoreBatchResponse(
            results=[{"response": {"score": s, "decision": pb.DECISION_APPROVE}} for s in scores]
        )

    def scores(self, transactions):
        import pandas as pd

        keys = [{"card_id": t.card_id, "merchant_id": t.merchant_id} for t in transactions]
        found = self.store.get_online_features(self.refs, keys).to_dict()
        rows = np.zeros((len(keys), ALL_FEATURES), np.float32)
        for row, card, merchant in zip(
            rows, found["card_state"], found["merchant_state"], strict=True
        ):
            row[:CARD_FEATURES] = card or 0
            row[CARD_FEATURES : CARD_FEATURES + MERCHANT_FEATURES] = merchant or 0
        rows[:, -1] = [t.amount for t in transactions]
        scores = self.trees.predict(rows, num_threads=1)
        state = {"card_state": (rows[:, :CARD_FEATURES] + 1).tolist()}
        frame = pd.DataFrame(state | {"card_id": found["card_id"], "time": datetime.now(UTC)})
        self.store.write_to_online_store("card", frame)
        return scores


async def serve_echo():
    server = grpc.aio.server()
    add_ScoringServicer_to_server(Echo(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    print(f"127.0.0.1:{port}", flush=True)
    await asyncio.Event().wait()


def serve_stock(folder):
    server = grpc.server(ThreadPoolExecutor(1))
    add_ScoringServicer_to_server(Stock(folder), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(f"127.0.0.1:{port}", flush=True)
    server.wait_for_termination()


@contextmanager
def running_peer(name):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-W", "ignore", "-m", "benchmarks.peers", name, folder]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield process.stdout.readline().strip()
            finally:
                process.kill()


if __name__ == "__main__":
    if sys.argv[1] == "echo":
        uvloop.run(serve_echo())
    else:
        serve_stock(Path(sys.argv[2]))
