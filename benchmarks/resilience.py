"""A gateway under kills, overload, a backfill, and a merchant with a million transactions."""

import random
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial

import grpc
import numpy as np

from benchmarks import traffic as send
from benchmarks.flood import flood
from benchmarks.processes import peak_gigabytes, timed
from benchmarks.speed_calls import compare_latency
from benchmarks.speed_state import BIN, on_new_cards
from fraudline_cli.demo import running_gateway
from fraudline_client import Client
from fraudline_featurestore.kernels import cards
from fraudline_featurestore.store import history
from fraudline_featurestore.store.live import CARDS
from fraudline_featurestore.store.opening import open_live
from fraudline_featurestore.workspace import Workspace
from fraudline_proto import scoring_pb2 as pb
from fraudline_scoring.lineup import read_lineup

KILLS, CALLERS = 100, 8
REFRESH_KILLS = 20
OVERLOAD_SECONDS = 10


def counted(workspace, keys):
    """Events in these cards' live state, then rows and distinct ids in history."""
    with open_live(workspace) as live, workspace.database() as db:
        history.attach(db, workspace, live)
        query = "SELECT count(*), count(DISTINCT transaction_id) FROM transactions"
        in_state = live.states(CARDS, keys, cards.CARD)["total"].sum()
        return np.array([in_state, *db.execute(query).fetchone()])


def kills(traffic, home):
    """What was cut off is resent after the restart. At the end, so is everything."""
    workspace, rng, answers, owed = Workspace(home), random.Random(0), {}, []
    keys = [workspace.hasher.key("card", str(card)) for card in traffic.table.cc_num.unique()]
    before = counted(workspace, keys)

    def call(stub, requests):
        for request in requests:
            try:
                answers[request.transaction.transaction_id] = request, stub.Score(request)
            except grpc.RpcError:
                owed.append(request)
                break

    for _ in range(KILLS):
        with running_gateway(home) as (address, process), send.stub_for(address) as stub:
            queue, owed = iter(owed + traffic.requests(1_000)), []
            with ThreadPoolExecutor(CALLERS) as pool:
                for _ in range(CALLERS):
                    pool.submit(call, stub, queue)
                time.sleep(rng.uniform(0.02, 0.25))
                process.kill()
    with running_gateway(home) as (address, _), send.stub_for(address) as stub:
        lost = 0
        for id_, (_, answer) in answers.items():
            try:
                lost += (
                    stub.GetDecision(pb.GetDecisionRequest(transaction_id=id_)).response != answer
                )
            except grpc.RpcError:
                lost += 1
        call(stub, list(owed))
    extra = counted(workspace, keys) - before - len(answers)
    wrong = f"{lost} lost or changed, {abs(extra).max()} miscounted"
    print(f"{KILLS} kills, {len(answers):,} answers: {wrong}")


def killed_refreshes(traffic, home):
    """Each day's refresh is killed, and left for the next to mend. A twin's runs undisturbed."""
    times, rng = traffic.table.trans_date_trans_time, random.Random(0)
    days = [times.min().floor("D") + timedelta(k + 1) for k in range(REFRESH_KILLS + 2)]
    past = traffic.table[times < days[-1]]
    past.to_parquet(rows := home.parent / "rows.parquet", index=False)
    timed([BIN / "fraudline", "ingest", rows, "--home", home])

    def refresh(home, day):
        return [BIN / "fraudline", "refresh", "--until", day.isoformat(), "--home", home]

    def answers(home):
        timed(refresh(home, days[-1]))
        with running_gateway(home) as (address, _), send.stub_for(address) as stub:
            return [stub.Score(request) for request in requests]

    traffic.take(len(past))
    models = read_lineup(Workspace(home)).models
    requests = [request for model in models for request in traffic.requests(900, model)]
    (seconds, _), killed = timed(refresh(home, days[0])), 0
    with send.copy_of(home) as twin:
        expected = answers(twin)
    for day in days[1:-1]:
        try:
            # The first half goes on imports.
            moment = seconds * rng.uniform(0.5, 0.9)
            subprocess.run(refresh(home, day), capture_output=True, check=True, timeout=moment)
        except subprocess.TimeoutExpired:
            killed += 1
    found = answers(home)
    gap = max(abs(a.score - b.score) for a, b in zip(found, expected, strict=True))
    print(
        f"{killed} refreshes killed. {len(found):,} scores by {', '.join(models)} are within "
        f"{gap:.0e} of the twin's, and {sum(answer.stale for answer in found)} are stale"
    )


def overload(traffic, home):
    def batches(calls):
        return [pb.ScoreBatchRequest(transactions=traffic.take(16)) for _ in range(calls)]

    for title, make, times, setting in (
        ("ScoreBatch of 16", batches, 3, ""),
        ("Score by gtct", partial(traffic.requests, model="gtct"), 3, ""),
        ("Score", traffic.requests, 2, ""),
        ("Score", traffic.requests, 3, ""),
        ("Score", traffic.requests, 3, "max_queued_calls = 48"),
    ):
        (home / "fraudline.toml").write_text(setting)
        with running_gateway(home) as (address, process), send.stub_for(address) as stub:
            method = title.split()[0]
            capacity = np.median([send.in_flight(getattr(stub, method), make(800)) for _ in "123"])
            requests = make(int(times * capacity * OVERLOAD_SECONDS))
            memory = peak_gigabytes(process.pid, "VmRSS")
            seconds, shed = flood(address, method, requests, times * capacity)
            growth = peak_gigabytes(process.pid, "VmRSS") - memory
        answered, each = np.isfinite(seconds), np.array_split(seconds, OVERLOAD_SECONDS)
        print(
            f"{title} {setting}: at {times} x {capacity:,.0f}/s, {shed / len(seconds):.0%} shed "
            f"and {((~answered).sum() - shed) / len(seconds):.0%} cancelled. "
            f"The others: {send.percentiles(seconds[answered])} ms, and by the second a p99 of "
            f"{[round(1e3 * np.nanpercentile(some, 99)) for some in each]}. "
            f"Memory {memory:.2f} GB, {growth:+.2f}",
            flush=True,
        )


def beside_backfill(traffic, home):
    with (
        running_gateway(home) as (address, _),
        send.stub_for(address) as stub,
        Client(address) as client,
    ):
        client.backfill(traffic.table[:1_000])
        traffic.table.to_parquet(rows := home.parent / "rows.parquet", index=False)

        out = rows.with_name("out.parquet")
        options = "--out", out, "--target", address
        command = ["nice", "-19", BIN / "fraudline", "backfill", rows, *options]

        def scores(rate):
            return send.open_loop(stub.Score, traffic.requests(5 * rate), rate)

        def alone(rate):
            # A virtual disk may stall for some seconds after a backfill, to the baseline's harm.
            time.sleep(6)
            return scores(rate)

        def backfill_until(stopping):
            while not stopping.is_set():
                timed(command)

        def beside(rate):
            with ThreadPoolExecutor(1) as pool:
                backfills = pool.submit(backfill_until, stopping := threading.Event())
                time.sleep(2)
                seconds = scores(rate)
                stopping.set()
            backfills.result()
            return seconds

        for rate in (100, 300):
            runs = {"alone": partial(alone, rate), "during a backfill": partial(beside, rate)}
            compare_latency(f"Score at {rate}/s", runs)


def large_merchant(traffic, home):
    table = traffic.table
    traffic.table = table.assign(merchant="large")
    rows = on_new_cards(traffic, np.arange(10**6) % 10_000 + 1, home.parent, "2019-11-09")
    traffic.table = table
    seconds, peak = timed([BIN / "fraudline", "ingest", rows, "--home", home])
    print(f"ingest of a million labelled rows on 10,000 cards: {seconds:.0f} s, {peak:.1f} GB")

    def run(merchant):
        requests = traffic.requests(500)
        for request in requests:
            request.transaction.merchant_id = merchant or request.transaction.merchant_id
        return send.one_by_one(stub.Score, requests)

    with running_gateway(home) as (address, _), send.stub_for(address) as stub:
        compare_latency(
            "Score", {"usual merchants": partial(run, ""), "the large one": partial(run, "large")}
        )


PARTS = {
    "kills": kills,
    "refresh": killed_refreshes,
    "overload": overload,
    "backfill": beside_backfill,
    "merchant": large_merchant,
}


def main():
    for part, traffic, trained in send.chosen_parts(__doc__, PARTS):
        with send.copy_of(trained) as home:
            part(traffic, home)


if __name__ == "__main__":
    main()
