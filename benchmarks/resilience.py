"""A gateway under kills, overload, a backfill, and a merchant with a million transactions."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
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

KILLS, CALLERS = 100, 8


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


def overload(traffic, home):
    def batches(calls):
        return [pb.ScoreBatchRequest(transactions=traffic.take(16)) for _ in range(calls)]

    for title, make, setting in (
        ("ScoreBatch of 16", batches, ""),
        ("Score", traffic.requests, ""),
        ("Score", traffic.requests, "max_queued_calls = 48"),
    ):
        (home / "fraudline.toml").write_text(setting)
        with running_gateway(home) as (address, process), send.stub_for(address) as stub:
            method = title.split()[0]
            capacity = send.in_flight(getattr(stub, method), make(2_000))
            # With a cheaper client than grpcio's, the gateway may take more.
            probe = flood(address, method, make(int(3 * capacity)), 3 * capacity)
            seconds = np.nanmax(probe + np.linspace(0, 1, len(probe)))
            capacity = max(capacity, np.isfinite(probe).sum() / seconds)
            requests, memory = make(int(3 * capacity * 6)), [peak_gigabytes(process.pid, "VmRSS")]
            seconds = flood(address, method, requests, 3 * capacity)
            memory.append(peak_gigabytes(process.pid, "VmRSS"))
        tails = [round(1e3 * np.nanpercentile(some, 99)) for some in np.array_split(seconds, 6)]
        print(
            f"{title} {setting}: at 3 x {capacity:,.0f}/s, {np.isnan(seconds).mean():.0%} shed. "
            f"The others' p99 in each second: {tails} ms. "
            f"Memory {memory[0]:.2f} to {memory[1]:.2f} GB",
            flush=True,
        )


def beside_backfill(traffic, home):
    with (
        running_gateway(home) as (address, _),
        send.stub_for(address) as stub,
        Client(address) as client,
    ):
        client.backfill(traffic.table[:1_000])
        run, stopping = partial(send.open_loop, stub.Score, rate=300), threading.Event()
        quiet, requests = run(traffic.requests(3_000)), traffic.requests(3_000)
        traffic.table.to_parquet(rows := home.parent / "rows.parquet", index=False)

        def backfill():
            while not stopping.is_set():
                out = rows.with_name("out.parquet")
                timed(
                    [
                        "nice",
                        "-19",
                        BIN / "fraudline",
                        "backfill",
                        rows,
                        "--out",
                        out,
                        "--target",
                        address,
                    ]
                )

        with ThreadPoolExecutor(1) as pool:
            pool.submit(backfill)
            time.sleep(2)
            busy = run(requests)
            stopping.set()
    print(
        f"Score alone {send.percentiles(quiet)} ms, during a backfill {send.percentiles(busy)} ms"
    )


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
