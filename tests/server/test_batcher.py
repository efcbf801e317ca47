import asyncio

import pytest

from fraudline_featurestore.errors import OverloadedError
from fraudline_server import batcher as module
from fraudline_server.batcher import MOST_ROWS, Batcher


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


def run(scenario, score=list):
    commits = []

    async def main():
        return await scenario(Batcher(lambda batch: commits.append(batch) or score(batch), 4))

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


def test_a_burst_is_served_and_a_standing_queue_is_shed_until_it_ends(clock):
    async def send(batcher, seconds):
        shed, calls = 0, []
        for _ in range(round(seconds / 2e-4)):
            clock[0] += 2e-4
            try:
                batcher.admit()
                calls.append(batcher.submit(["a"]))
            except OverloadedError:
                shed += 1
            await asyncio.sleep(0)
        await asyncio.gather(*calls)
        clock[0] += 1
        return shed, len(calls)

    async def scenario(batcher):
        return [await send(batcher, seconds) for seconds in (0.3, 0.8, 0.3)]

    (burst, standing, after), commits = run(scenario)
    assert burst[0] == after[0] == 0 < standing[0]
    assert sum(map(len, commits)) == burst[1] + standing[1] + after[1]


def test_bulk_work_is_bounded():
    async def scenario(batcher):
        with pytest.raises(OverloadedError):
            for _ in range(1_000):
                batcher.admit_bulk()
                batcher.submit_bulk(["a"] * MOST_ROWS).cancel()

    assert run(scenario)[1] == []
