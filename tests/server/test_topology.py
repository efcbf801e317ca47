"""Several gateways on one Redis, and a real Triton, each killed under load."""

import signal
import subprocess
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count

import pytest
import trustme
from tritonclient.grpc import InferenceServerClient

from fraudline_client import Client, FraudlineError
from fraudline_featurestore.kernels import cards, merchants
from fraudline_featurestore.kernels.calendar import clock
from fraudline_featurestore.store import history
from fraudline_featurestore.store.live import CARDS, MERCHANTS
from fraudline_featurestore.workspace import Workspace
from fraudline_model_repo.triton import Pems, Triton, TritonError
from fraudline_scoring.audit import audit
from fraudline_scoring.remote import Remote
from fraudline_training.train import MODELS
from tests import services, world
from tests.scoring.test_contract import same
from tests.world import Bank, eventually, purchase

CARD_COUNT = 5


def row(number):
    return purchase(
        f"r{number}", 1 + number / 3e4, card_id=f"c{number % CARD_COUNT}", merchant_id="m"
    )


@contextmanager
def load(addresses, threads=2):
    """Sends every row to every address, and yields the answers by id. A failure is resent later."""
    answers, stopping, numbers = {}, threading.Event(), count()

    def send(clients):
        while not stopping.is_set():
            sent, got = row(next(numbers)), []
            while not got:
                calls = [pool.submit(client.score, **sent, timeout=1) for client in clients]
                for call in calls:
                    with suppress(FraudlineError):
                        got.append(call.result())
            assert all(answer == got[0] for answer in got)
            answers[sent["transaction_id"]] = got[0]

    clients = [Client(address) for address in addresses]
    with ThreadPoolExecutor(threads * (1 + len(clients))) as pool:
        senders = [pool.submit(send, clients) for _ in range(threads)]
        try:
            yield answers
        finally:
            stopping.set()
        for sender in senders:
            sender.result()
    for client in clients:
        client.close()


def more(answers, rows=60):
    enough = len(answers) + rows
    eventually(lambda: len(answers) >= enough)


def assert_each_counted_once(home, answers):
    with Bank(home) as bank, bank.workspace.database() as db:
        live, key = bank.scorer.live, bank.workspace.hasher.key
        assert all(bank.scorer.decision(id_).score == a.score for id_, a in answers.items())
        states = live.states(CARDS, [key("card", f"c{k}") for k in range(CARD_COUNT)], cards.CARD)
        (merchant,) = live.states(MERCHANTS, [key("merchant", "m")], merchants.ACTIVITY)
        assert (
            states["total"].sum() == merchant["total"] == merchant["counts"].sum() == len(answers)
        )
        history.attach(db, bank.workspace, live)
        stored = db.execute(
            "SELECT transaction_id FROM transactions WHERE transaction_id LIKE 'r%'"
        )
        assert Counter(id_ for (id_,) in stored.fetchall()) == Counter(list(answers))


def test_two_gateways_lose_nothing_when_one_or_redis_is_killed(home, redis):
    services.move_to_redis(home, redis.url)
    with services.Gateway(home) as one, services.Gateway(home) as other:
        with load([one.address, other.address], threads=4) as answers:
            for victim in (redis, one, redis):
                more(answers)
                victim.kill()
                victim.start()
            more(answers)
        # Both drain as they stop.
        for gateway in (one, other):
            gateway.send(signal.SIGTERM)
        assert [gateway.process.wait(60) for gateway in (one, other)] == [0, 0]
    assert_each_counted_once(home, answers)
    assert not audit(Workspace(home), 100, clock()).differences


def test_workers_share_a_port_and_a_dead_one_is_replaced(home, redis):
    def workers():
        found = ["pgrep", "-P", str(gateway.process.pid), "-f", "spawn_main"]
        return set(subprocess.run(found, capture_output=True, text=True).stdout.split())

    def serve(*flags):
        command = [*services.FRAUDLINE, "serve", "--home", home, "--workers", "2", *flags]
        return subprocess.run(command, capture_output=True, text=True, timeout=120).stderr

    assert "Set redis_url" in serve()
    services.move_to_redis(home, redis.url)
    with services.Gateway(home, "--workers", 2) as gateway:
        with load([gateway.address]) as answers:
            more(answers, 300)
            assert "Is it in use?" in serve("--port", str(gateway.port))
            subprocess.run(["kill", "-9", victim := min(workers())], check=True)
            eventually(lambda: len(workers() - {victim}) == 2)
            more(answers)
        gateway.process.terminate()
        assert gateway.process.wait(60) == 0
    assert_each_counted_once(home, answers)


def test_the_gateway_falls_back_while_triton_is_slow_or_down_and_recovers(home):
    def falls_back():
        return client.score(**purchase(f"x{next(numbers)}"), timeout=2).fallback

    numbers = count()
    with (
        services.Triton(home) as triton,
        services.Gateway(home, "--triton", triton.address) as gateway,
        Client(gateway.address) as client,
    ):
        eventually(lambda: not falls_back())
        triton.send(signal.SIGSTOP)
        answer = client.score(**purchase(), timeout=2)
        assert answer.fallback and [warning.code for warning in answer.warnings] == ["FALLBACK"]
        triton.send(signal.SIGCONT)
        eventually(lambda: not falls_back())
        with load([gateway.address]) as answers:
            more(answers)
            triton.kill()
            more(answers)
            triton.start()
            eventually(lambda: not falls_back())
    assert {answer.fallback for answer in answers.values()} == {False, True}
    assert_each_counted_once(home, answers)
    assert not audit(Workspace(home), 100, clock()).differences


@pytest.mark.parametrize("model", MODELS)
def test_triton_scores_as_the_embedded_runtime_does_also_when_it_batches(trained, tmp_path, model):
    home, frames = world.copy_home(trained(model), tmp_path / "home"), []
    (home / "fraudline.toml").write_text("triton_timeout = 60")
    with Bank(home) as bank, services.Triton(home) as triton:
        release, remote = bank.model.release, Remote(bank.workspace, triton.address)
        remote.tend(bank.serving)
        bank.scorer.remote = Noting(frames)
        rows = [*world.later(days=1)[:200], purchase(card_id="new", merchant_id="new")]
        expected = [bank.score(rows[k : k + 4]) for k in range(0, len(rows), 4)]
        with ThreadPoolExecutor(8) as pool:
            found = list(pool.map(lambda frame: remote.score(release, frame, float("inf")), frames))
        for answers, (scores, _, fallback) in zip(expected, found, strict=True):
            assert not fallback and scores.tolist() == same(world.scores(answers))
            assert abs(scores - world.scores(answers)).max() < 1e-5
        with InferenceServerClient(triton.address) as client:
            first_step = release.manifest.step_model(release.manifest.steps[0])
            (stats,) = client.get_inference_statistics(first_step).model_stats
        assert stats.execution_count < stats.inference_stats.success.count


class Noting:
    def __init__(self, frames):
        self.frames = frames

    def score(self, release, frame, deadline):
        self.frames.append(frame)
        return *release.score(frame), False


def test_triton_is_reached_by_mutual_tls_and_must_hold_this_workspaces_release(bank, tmp_path):
    authority, other = trustme.CA(), tmp_path / "other"
    leaf, pems = authority.issue_cert("127.0.0.1"), Pems(*(tmp_path / n for n in "abc"))
    authority.cert_pem.write_to_path(pems.ca)
    leaf.cert_chain_pems[0].write_to_path(pems.cert)
    leaf.private_key_pem.write_to_path(pems.key)
    files = {"root-cert": pems.ca, "server-cert": pems.cert, "server-key": pems.key}
    flags = [f"--grpc-{name}={path}" for name, path in files.items()]
    world.train_into(other, seed=5)
    with (
        services.Triton(other, "--grpc-use-ssl-mutual=true", *flags) as triton,
        Bank(other) as theirs,
    ):
        ours, served = bank.model.release, theirs.model.release
        Triton(triton.address, pems).prepare(served.manifest, served.runtime)
        with pytest.raises(TritonError, match="not this workspace's"):
            Triton(triton.address, pems).prepare(ours.manifest, ours.runtime)
        with pytest.raises(TritonError, match="UNAVAILABLE"):
            Triton(triton.address, Pems(pems.ca)).prepare(served.manifest, served.runtime)
