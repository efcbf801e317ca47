import asyncio
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from zoneinfo import ZoneInfo

import grpc
import polars as pl
import pyarrow as pa
import pytest
from grpc import StatusCode

from fraudline_client import AsyncClient, Client, FraudlineError, backfill
from fraudline_proto import scoring_pb2 as pb
from fraudline_proto.scoring_pb2_grpc import ScoringServicer, add_ScoringServicer_to_server
from tests import world
from tests.world import purchase


def rows(name, count=3):
    return [purchase(f"{name}{k}", 1 + k, card_id=name, merchant_id=name) for k in range(count)]


def test_the_client_loads_no_heavy_library():
    heavy = "{'torch', 'feast', 'lightgbm', 'numba', 'pyarrow', 'duckdb'}"
    code = f"import sys, fraudline_client; sys.exit(bool({heavy} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_both_clients_give_one_score_by_every_way(client, shared_gateway):
    expected = world.scores([client.score(**row) for row in rows("a")])
    assert world.scores(client.score_batch(rows("b"))) == expected
    assert world.scores(client.score_stream(iter(rows("c")))) == expected
    assert client.backfill(world.table_of(rows("d")))["score"].to_pylist() == expected

    async def use():
        async with AsyncClient(shared_gateway[1]) as other:
            assert [(await other.score(**row)).score for row in rows("e")] == expected
            assert world.scores(await other.score_batch(rows("f"))) == expected
            assert [result.score async for result in other.score_stream(rows("g"))] == expected
            assert (await other.backfill(world.table_of(rows("h"))))[
                "score"
            ].to_pylist() == expected
            labels = [{"transaction_id": name, "is_fraud": True} for name in ("e0", "zz")]
            assert await other.report_labels(labels) == ["zz"]
            assert (await other.get_decision("e0")).response.score == expected[0]
            with pytest.raises(FraudlineError, match="INVALID_ARGUMENT: amount"):
                await other.score(**purchase(amount=None))
            with pytest.raises(TypeError, match="datetime"):
                [result async for result in other.score_stream([purchase(event_time="noon")])]

    asyncio.run(use())


def test_a_time_without_a_zone_is_in_the_workspaces(client):
    row = purchase("naive")
    client.score(
        **row
        | {"event_time": row["event_time"].astimezone(ZoneInfo(world.ZONE)).replace(tzinfo=None)}
    )
    assert (
        client.get_decision("naive").transaction.event_time.seconds == row["event_time"].timestamp()
    )


def test_mistakes_are_named(client):
    with pytest.raises(TypeError, match="card_id is a float"):
        client.score(**purchase(card_id=4.556e15))
    with pytest.raises(TypeError, match="has no ammount"):
        list(client.score_stream([purchase(ammount=1)]))
    good, bad = client.score_batch([purchase("fine"), purchase(amount=None)])
    assert (
        good.decision in ("approve", "review", "decline")
        and bad.code() == StatusCode.INVALID_ARGUMENT
    )


def test_backfill_takes_arrow_pandas_and_polars_in_many_messages(client, monkeypatch):
    monkeypatch.setattr(backfill, "_MESSAGE_BYTES", 20_000)
    table, stages = world.everything(), set()
    with pytest.warns(UserWarning, match="was trained on"):
        expected = client.backfill(table, on_progress=lambda stage, *_: stages.add(stage))
    assert expected["transaction_id"].to_pylist() == table["transaction_id"].to_pylist()
    assert expected["score"].null_count == 0 and {"Sending", "Scoring"} <= stages
    polars = pl.from_arrow(table).with_columns(pl.col("category").cast(pl.Categorical))
    for frame in (table.to_pandas().astype({"card_id": "category"}), polars):
        assert client.backfill(frame, on_summary=lambda _: None) == expected


def test_a_failed_backfill_says_why_and_spoils_no_later_one(client):
    table = world.table_of(rows("z"))

    def broken():
        yield from table.to_batches()
        raise OSError("the disk went away")

    with pytest.raises(OSError, match="went away"):
        client.backfill(pa.RecordBatchReader.from_batches(table.schema, broken()))
    with pytest.raises(FraudlineError, match="INVALID_ARGUMENT: No known layout"):
        client.backfill(pa.table({"colour": ["red"]}))
    assert len(client.backfill(table)) == 3 and len(client.backfill(table[:0])) == 0


@pytest.mark.parametrize("is_async", [False, True])
def test_a_failed_backfill_is_done_with_the_reader_when_it_raises(is_async):
    (batch,), reading = world.table_of(rows("y")).to_batches(), threading.Event()

    def slow():
        while True:
            reading.set()
            time.sleep(0.5)
            yield batch

    def backfill(_, requests, context):
        reading.wait()
        context.abort(StatusCode.NOT_FOUND, "no such model")

    async def send(address):
        async with AsyncClient(address) as client:
            await client.backfill(reader)

    reader = pa.RecordBatchReader.from_batches(batch.schema, batches := slow())
    with (
        serving(Backfill=backfill) as address,
        Client(address) as client,
        asyncio.Runner() as runner,
    ):
        with pytest.raises(FraudlineError, match="NOT_FOUND"):
            runner.run(send(address)) if is_async else client.backfill(reader)
        assert not batches.gi_running


@contextmanager
def serving(**methods):
    server = grpc.server(ThreadPoolExecutor(2))
    add_ScoringServicer_to_server(type("Fake", (ScoringServicer,), methods)(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    yield f"127.0.0.1:{port}"
    server.stop(0)


def test_a_call_is_resent_unchanged_until_it_is_answered():
    seen = []

    def flaky(_, request, context):
        seen.append(request)
        if len(seen) < 3:
            context.abort(
                [StatusCode.UNAVAILABLE, StatusCode.RESOURCE_EXHAUSTED][len(seen) - 1], "later"
            )
        return pb.ScoreResponse(score=0.25, decision=pb.DECISION_REVIEW)

    with serving(Score=flaky) as address, Client(address) as client:
        assert client.score(**purchase()).decision == "review"
    assert seen == [seen[0]] * 3


def test_a_slow_call_ends_at_its_deadline():
    with (
        serving(Score=lambda *_: time.sleep(1)) as address,
        Client(address) as client,
        pytest.raises(FraudlineError, match="DEADLINE"),
    ):
        client.score(**purchase(), timeout=0.05)
