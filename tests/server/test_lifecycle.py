"""A gateway among other processes: refreshed, killed, and doubled."""

import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, timedelta

import pytest

from fraudline_cli.demo import running_gateway
from fraudline_client import Client, FraudlineError
from tests import world
from tests.world import CUT, Bank, eventually, purchase


def fraudline(home, *arguments):
    command = [world.BIN / "fraudline", *map(str, arguments), "--home", home]
    return subprocess.run(command, capture_output=True, text=True)


def test_scores_equal_backfills_through_a_stock_materialize_and_a_kill(home):
    first_day, rows = len(world.later(days=1)), world.later(days=1.9)
    with Bank(home) as bank:
        expected = bank.backfill_scores(rows)
    end = (CUT + timedelta(days=1)).astimezone(UTC).isoformat()
    # The refresh must hold the whole first day, so the traffic beside it is on other cards.
    beside = (purchase(f"x{k}", 30, card_id=f"x{k % 9}", merchant_id="x") for k in range(10**6))

    with running_gateway(home) as (address, process), Client(address) as client:
        answers = client.score_batch(rows[:first_day])
        command = [
            world.BIN / "feast",
            "-c",
            home / "feature_repo",
            "materialize",
            "2025-01-01",
            end,
        ]
        with subprocess.Popen(command) as refresh:
            sent = []
            while refresh.poll() is None:
                sent.append(next(beside))
                client.score(**sent[-1])
                time.sleep(0.005)
        assert refresh.returncode == 0
        answers += [client.score(**row) for row in rows[first_day : first_day + 50]]
        process.kill()

    with running_gateway(home) as (address, _), Client(address) as client:
        assert client.score_batch(rows[: len(answers)]) == answers
        answers += client.score_batch(rows[len(answers) :])
        live = world.scores(client.score_batch(sent))
        assert client.backfill(world.table_of(sent))["score"].to_pylist() == live
    assert world.scores(answers) == expected and not any(answer.stale for answer in answers)


def test_sigterm_answers_what_it_accepted_and_leaves_no_card_number(home, capfd):
    answered, started = [], threading.Event()

    def send(client, row):
        try:
            answered.append(client.score(**row, timeout=2))
        except FraudlineError:
            return
        if len(answered) > 40:
            started.set()

    rows = world.later(days=1)
    with running_gateway(home) as (address, process), Client(address) as client:
        assert client.score(**purchase(numbers={world.card(1): 1})).warnings
        client.backfill(world.table_of(rows))
        with ThreadPoolExecutor(8) as pool:
            calls = [pool.submit(send, client, row) for row in rows]
            assert started.wait(60)
            process.terminate()
            assert process.wait(60) == 0
            for call in calls:
                call.cancel()
    with Bank(home) as bank:
        assert all(bank.scorer.decision(a.transaction_id).score == a.score for a in answered)
        assert bank.scorer.live.drained_seq() == bank.scorer.live.last_seq()
    assert world.CARD_PREFIX not in "".join(capfd.readouterr())
    assert not world.files_holding(home, world.CARD_PREFIX)


def test_a_second_gateway_on_the_workspace_or_port_is_refused(shared_gateway, home):
    served, address = shared_gateway
    assert "already serving" in fraudline(served, "serve", "--port", "0").stderr
    refused = fraudline(home, "serve", "--port", address.rpartition(":")[2])
    assert refused.returncode == 1 and "Is it in use?" in refused.stderr


def test_ingest_and_thresholds_work_while_it_serves(home):
    with running_gateway(home) as (address, _), Client(address) as client, Bank(home) as bank:
        rows = world.later()
        with ThreadPoolExecutor(1) as pool:
            loading = pool.submit(bank.ingest, world.table_of(rows[100:]))
            answers = [client.score(**row) for row in rows[:100]]
        assert loading.result().added == len(rows) - 100 and len(answers) == 100
        with pytest.raises(FraudlineError, match="ALREADY_EXISTS"):
            client.score(**rows[-1])

        assert fraudline(home, "thresholds", "--review", "99%").returncode == 0
        eventually(lambda: client.get_model().review.false_positive_budget == 0.99)
        assert client.score(**purchase(amount=300.0)).decision != "approve"
        assert client.score(**rows[0]) == answers[0]
