"""Times an alert's reasons and Explain, and Score while explanations run without a pause."""

import argparse
import threading
from pathlib import Path
from time import perf_counter, thread_time

import numpy as np

from benchmarks import traffic as send
from fraudline_cli.demo import running_gateway
from fraudline_featurestore.workspace import Workspace
from fraudline_proto import scoring_pb2 as pb
from fraudline_scoring.serving import Serving

ROUNDS = 4


def time_reasons(release, records):
    """One row at a time, as in a lone Score. In this thread's CPU time."""
    names = [feature.name for feature in release.manifest.features]
    rows = np.array([[r.features.get(name, np.nan) for name in names] for r in records], np.float32)
    for title, verdict in (("an alert", 1), ("an approval", 0)):
        seconds, verdicts = [], np.array([verdict])
        for row in rows[np.arange(1_100) % len(rows)]:
            start = thread_time()
            release.reasons(row[None], verdicts)
            seconds.append(thread_time() - start)
        median, slow = np.percentile(seconds[100:], [50, 99]) * 1e6
        print(f"Reasons for {title}: {median:.0f} / {slow:.0f} microseconds (p50/p99)")


def explain(stub, transaction_id):
    start = perf_counter()
    stub.Explain(pb.ExplainRequest(transaction_id=transaction_id))
    return perf_counter() - start


def time_scores(stub, traffic, model, transaction_id):
    def keep_explaining():
        while not done.is_set():
            explain(stub, transaction_id)

    alone, beside = [], []
    for _ in range(ROUNDS):
        alone += send.one_by_one(stub.Score, traffic.requests(500, model))
        done, requests = threading.Event(), traffic.requests(500, model)
        (explaining := threading.Thread(target=keep_explaining)).start()
        beside += send.one_by_one(stub.Score, requests)
        done.set()
        explaining.join()
    for title, seconds in (("alone", alone), ("beside Explain", beside)):
        print(f"Score {title}: {send.percentiles(seconds)} ms (p50/p99/p99.9)")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="Sparkov, as Parquet")
    parser.add_argument("trained", type=Path, help="a workspace trained on it until 2019-11-10")
    parser.add_argument("--model", default="gcn_lgbm")
    options = parser.parse_args()
    traffic, model = send.Traffic(options.path), options.model
    with (
        send.copy_of(options.trained) as home,
        running_gateway(home) as (address, _),
        send.stub_for(address) as stub,
    ):
        batch = pb.ScoreBatchRequest(transactions=traffic.take(4_000), model=model)
        answers = [result.response for result in stub.ScoreBatch(batch).results]
        alerts = [answer.transaction_id for answer in answers if answer.reasons]
        records = [stub.GetDecision(pb.GetDecisionRequest(transaction_id=id_)) for id_ in alerts]
        print(f"{len(alerts)} alerts in {len(answers):,} transactions.")
        time_reasons(Serving.load(Workspace(home)).model(model).release, records)
        first, *later = (explain(stub, id_) for id_ in alerts[:11])
        print(f"Explain: {first:.1f} s at first, then a median of {np.median(later):.2f} s")
        time_scores(stub, traffic, model, alerts[0])


if __name__ == "__main__":
    main()
