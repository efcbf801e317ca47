import asyncio

import pytest

from fraudline_featurestore.errors import OverloadedError
from fraudline_server.batcher import MOST_ROWS, Batcher


def run(scenario, score=list):
    commits = []

    async def main():
        return await scenario(Batcher(lambda batch: commits.append(batch) or score(batch)))

    return asyncio.run(main()), commits


def test_a_lone_call_waits_for_nothing():
    async def scenario(batcher):
        return batcher.submit(["a"], at_once=True).result()

    assert run(scenario) == (["a"], [["a"]])


def test_concurrent_calls_share_a_commit_and_one_who_gave_up_is_left_out():
    async def scenario(batcher):
        calls = [batcher.submit(rows) for rows in (["a"], ["gone"], ["b", "c"], ["d"] * MOST_ROWS)]
        calls.pop(1).cancel()
        return await asyncio.gather(*calls)

    answers, commits = run(scenario)
    assert answers == [["a"], ["b", "c"], ["d"] * MOST_ROWS]
    assert commits == [["a", "b", "c"], ["d"] * MOST_ROWS]


def test_a_failed_commit_fails_its_callers_and_no_later_one():
    async def scenario(batcher):
        with pytest.raises(ZeroDivisionError):
            await batcher.submit([0])
        return await batcher.submit([2])

    assert run(scenario, lambda batch: [1 / row for row in batch])[0] == [0.5]


def test_the_queue_is_bounded():
    async def scenario(batcher):
        with pytest.raises(OverloadedError):
            for _ in range(1_000):
                batcher.submit(["a"] * MOST_ROWS).cancel()

    assert run(scenario)[1] == []
