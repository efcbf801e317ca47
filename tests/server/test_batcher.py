import asyncio

import pytest
from grpc import StatusCode, aio

from fraudline_featurestore.errors import OverloadedError
from fraudline_featurestore.workspace import Workspace
from fraudline_proto import scoring_pb2 as pb
from fraudline_proto.scoring_pb2_grpc import (
    ScoringServicer,
    ScoringStub,
    add_ScoringServicer_to_server,
)
from fraudline_server import batcher as module
from fraudline_server.batcher import MOST_ROWS, Batcher
from fraudline_server.metrics import Metrics
from fraudline_server.shedding import Shedding


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """Each reading is a microsecond later; a test may add more."""
    now = [100.0]

    def read():
        now[0] += 1e-6
        return now[0]

    monkeypatch.setattr(module, "perf_counter", read)
    monkeypatch.setattr(module, "thread_time", lambda: 0.0)
    return now


def run(scenario, score=list, most_calls=4):
    commits = []

    async def main():
        batcher = Batcher(lambda batch: commits.append(batch) or score(batch), most_calls)
        return await scenario(batcher)

    return asyncio.run(main()), commits


def test_a_lone_caller_waits_for_nothing(clock):
    async def scenario(batcher):
        for name in "abc":
            clock[0] += 0.001
            assert batcher.submit([name]).result() == [name]

    assert run(scenario)[1] == [["a"], ["b"], ["c"]]


def test_calls_that_were_waiting_share_a_commit_without_one_who_gave_up():
    async def scenario(batcher):
        calls = [batcher.submit(rows) for rows in (["a"], ["b"], ["gone"], ["c", "d"])]
        calls.pop(2).cancel()
        return await asyncio.gather(*calls)

    assert run(scenario) == ([["a"], ["b"], ["c", "d"]], [["a"], ["b", "c", "d"]])


def test_a_score_goes_ahead_of_bulk_work():
    async def scenario(batcher):
        bulk = [batcher.submit_bulk([name] * MOST_ROWS) for name in "xyz"]
        await asyncio.gather(*bulk, batcher.submit(["urgent"]))

    assert [commit[0] for commit in run(scenario)[1]] == ["urgent", "y", "z"]


def test_a_failed_commit_fails_its_callers_and_no_later_one():
    async def scenario(batcher):
        with pytest.raises(ZeroDivisionError):
            await batcher.submit([0])
        return await batcher.submit([2])

    assert run(scenario, lambda batch: [1 / row for row in batch])[0] == [0.5]


async def send(batcher, clock, seconds, gap=2e-4, rows=1):
    """Calls at even gaps. Returns how many were shed, and how many answered."""
    shed, calls = 0, []
    for _ in range(round(seconds / gap)):
        clock[0] += gap
        if batcher.sheds():
            shed += 1
        else:
            calls.append(batcher.submit(["a"] * rows))
        await asyncio.sleep(0)
    await asyncio.gather(*calls)
    return shed, len(calls)


def test_a_burst_is_served_and_a_standing_queue_is_shed_until_it_ends(clock):
    async def scenario(batcher):
        outcomes = []
        for seconds in (0.04, 0.2, 0.04):
            outcomes.append(await send(batcher, clock, seconds))
            clock[0] += 1
        return outcomes

    (burst, standing, after), commits = run(scenario)
    assert burst[0] == after[0] == 0 < standing[0]
    assert sum(map(len, commits)) == burst[1] + standing[1] + after[1]


def test_a_queue_that_stands_through_stray_pauses_is_shed(clock):
    async def scenario(batcher):
        outcomes = []
        for _ in range(10):
            outcomes.append(await send(batcher, clock, 0.03))
            clock[0] += 5e-4
        return outcomes

    assert all(shed for shed, _ in run(scenario)[0][4:])


@pytest.mark.parametrize(("callers", "is_shed"), [(32, False), (200, True)])
def test_callers_who_wait_for_their_answers_are_shed_only_if_they_are_many(clock, callers, is_shed):
    async def scenario(batcher):
        shed = 0
        for _ in range(20):
            shed += (await send(batcher, clock, callers * 2e-4, rows=16))[0]
        return shed

    assert bool(run(scenario, most_calls=128)[0]) == is_shed


def test_an_overload_lets_in_less_of_a_slower_model(clock):
    def batch_rows(seconds_a_row):
        def score(batch):
            clock[0] += seconds_a_row * len(batch)
            return batch

        commits = run(lambda batcher: send(batcher, clock, 0.1, 2e-5), score, most_calls=128)[1]
        return len(commits[-2])

    assert [batch_rows(seconds) for seconds in (1e-5, 2e-4)] == [128, 25]


def test_a_shed_call_is_refused_unread_and_other_methods_are_served(home):
    class Servicer(ScoringServicer):
        async def GetModel(self, request, context):
            return pb.GetModelResponse(model="served")

    async def main():
        server = aio.server(interceptors=[Shedding(lambda: True, Metrics(Workspace(home)))])
        add_ScoringServicer_to_server(Servicer(), server)
        port = server.add_insecure_port("127.0.0.1:0")
        await server.start()
        async with aio.insecure_channel(f"127.0.0.1:{port}") as channel:
            stub = ScoringStub(channel)
            for call in (stub.Score(pb.ScoreRequest()), stub.ScoreBatch(pb.ScoreBatchRequest())):
                assert await call.code() == StatusCode.RESOURCE_EXHAUSTED
                assert "nothing was changed" in await call.details()
            assert (await stub.GetModel(pb.GetModelRequest())).model == "served"
        await server.stop(None)

    asyncio.run(main())


def test_bulk_work_is_bounded():
    async def scenario(batcher):
        with pytest.raises(OverloadedError):
            for _ in range(1_000):
                batcher.admit_bulk()
                batcher.submit_bulk(["a"] * MOST_ROWS).cancel()

    assert run(scenario)[1] == []
