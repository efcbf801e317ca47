"""Each RPC over real gRPC, on one shared gateway."""

import json
import os
import re
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import grpc
import pyarrow as pa
import pytest
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc
from hypothesis import given, settings
from hypothesis import strategies as st

from fraudline_client import transactions
from fraudline_proto import scoring_pb2 as pb
from fraudline_proto.limits import MAX_BATCH_ROWS
from fraudline_proto.scoring_pb2_grpc import ScoringStub
from tests import services, world
from tests.world import purchase


@pytest.fixture(scope="module")
def stub(shared_gateway):
    with grpc.insecure_channel(shared_gateway[1]) as channel:
        yield ScoringStub(channel)


def message(transaction_id, **changes):
    sent = pb.Transaction()
    transactions.fill_transaction(sent, purchase(transaction_id, **changes), None)
    return sent


def failure(call, request):
    with pytest.raises(grpc.RpcError) as caught:
        call(request)
    return caught.value.code(), caught.value.details()


def test_health(shared_gateway):
    with grpc.insecure_channel(shared_gateway[1]) as channel:
        for service in ("", "fraudline.v1.Scoring"):
            response = health_pb2_grpc.HealthStub(channel).Check(
                health_pb2.HealthCheckRequest(service=service)
            )
            assert response.status == response.SERVING


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="grpcurl is not on the PATH")
def test_grpcurl_scores_the_readmes_example(shared_gateway):
    readme = (Path(__file__).parents[2] / "README.md").read_text()
    command = re.search(r"^grpcurl .*?Scoring/Score$", readme, re.M | re.S)[0]
    output = subprocess.check_output(
        command.replace("127.0.0.1:50051", shared_gateway[1]), shell=True
    )
    assert 0 < json.loads(output)["score"] < 1


@pytest.mark.parametrize(
    ("field", "changes"),
    [
        ("transaction_id", {"transaction_id": " "}),
        ("transaction_id", {"transaction_id": "x" * 257}),
        ("card_id", {"card_id": None}),
        ("merchant_id", {"merchant_id": None}),
        ("category", {"category": None}),
        ("amount", {"amount": None}),
        ("amount", {"amount": float("nan")}),
        ("amount", {"amount": 1e300}),
        ("event_time", {"event_time": None}),
        ("event_time", {"hours": 24 * 365 * 100}),
        ("event_time", {"hours": -24 * 365 * 100}),
        ("numbers", {"numbers": {"x": float("inf")}}),
        ("numbers", {"numbers": {str(k): 1 for k in range(257)}}),
    ],
)
def test_a_bad_request_names_its_field_and_changes_nothing(stub, field, changes):
    request = pb.ScoreRequest(transaction=message(**{"transaction_id": "bad"} | changes))
    code, details = failure(stub.Score, request)
    assert code == StatusCode.INVALID_ARGUMENT and field in details
    assert (
        failure(stub.GetDecision, pb.GetDecisionRequest(transaction_id="bad"))[0]
        == StatusCode.NOT_FOUND
    )


def test_an_unknown_model_and_a_reused_id(stub):
    assert (
        failure(stub.Score, pb.ScoreRequest(transaction=message("m"), model="x"))[0]
        == StatusCode.NOT_FOUND
    )
    first = stub.Score(pb.ScoreRequest(transaction=message("once")))
    assert stub.Score(pb.ScoreRequest(transaction=message("once"))) == first
    reused = pb.ScoreRequest(transaction=message("once", amount=1.0))
    assert failure(stub.Score, reused)[0] == StatusCode.ALREADY_EXISTS


def test_score_batch_and_stream_agree_and_survive_bad_rows(stub):
    def rows(way):
        at = {"card_id": way, "merchant_id": way}
        return [
            message(f"{way}{k}", hours=k / 60, amount=None if k == 3 else k, **at)
            for k in range(600)
        ]

    def alone(sent):
        try:
            return stub.Score(pb.ScoreRequest(transaction=sent)).score
        except grpc.RpcError as error:
            return error.code().value[0]

    batch = stub.ScoreBatch(pb.ScoreBatchRequest(transactions=rows("batch"))).results
    stream = stub.ScoreStream(pb.ScoreStreamRequest(transaction=sent) for sent in rows("stream"))
    expected = [alone(sent) for sent in rows("alone")]
    assert expected[3] == StatusCode.INVALID_ARGUMENT.value[0]
    for results in (batch, stream):
        assert [result.error.code or result.response.score for result in results] == expected


def test_batches_have_a_limit_and_may_be_empty(stub):
    assert not stub.ScoreBatch(pb.ScoreBatchRequest()).results
    request = pb.ScoreBatchRequest(transactions=[pb.Transaction()] * (MAX_BATCH_ROWS + 1))
    assert failure(stub.ScoreBatch, request) == (
        StatusCode.INVALID_ARGUMENT,
        "transactions has 4,097 entries; the limit is 4,096",
    )


def test_concurrent_retries_count_once(stub):
    requests = [
        pb.ScoreRequest(transaction=message(f"crowd{k // 4}", card_id="crowd")) for k in range(80)
    ]
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(stub.Score, requests))
    assert all(answer == answers[k // 4 * 4] for k, answer in enumerate(answers))
    records = [
        stub.GetDecision(pb.GetDecisionRequest(transaction_id=f"crowd{k}")) for k in range(20)
    ]
    assert sorted(record.features["count_1h"] for record in records) == list(range(20))


def test_get_models_example_is_accepted_and_its_decision_is_on_record(stub):
    model = stub.GetModel(pb.GetModelRequest())
    inputs = {one.field: one for one in model.inputs}
    assert inputs["card_id"].required and "grocery" in inputs["category"].known_values
    assert (model.time_zone, model.label_delay.ToTimedelta()) == (world.ZONE, world.DELAY)
    answer = stub.Score(model.example)
    record = stub.GetDecision(pb.GetDecisionRequest(transaction_id=answer.transaction_id))
    assert record.response == answer and answer.stale
    assert record.transaction.amount == model.example.transaction.amount
    assert record.review_threshold == model.review.score <= model.decline.score
    assert re.fullmatch("[0-9a-f]{16}", record.transaction.card_id)


def test_labels_are_checked_together_and_reach_later_scores(stub):
    stub.Score(pb.ScoreRequest(transaction=message("stolen", merchant_id="fence")))
    fraud = pb.Label(
        transaction_id="stolen", is_fraud=True, known_time=purchase(hours=2)["event_time"]
    )
    code, details = failure(
        stub.ReportLabels, pb.ReportLabelsRequest(labels=[fraud, {"transaction_id": "x"}])
    )
    assert (code, details) == (StatusCode.INVALID_ARGUMENT, "labels[1].is_fraud is required")
    unknown = pb.Label(transaction_id="unheard-of", is_fraud=True)
    response = stub.ReportLabels(pb.ReportLabelsRequest(labels=[fraud, unknown, fraud]))
    assert (response.matched_count, response.unmatched_transaction_ids) == (2, ["unheard-of"])
    stub.Score(pb.ScoreRequest(transaction=message("after", hours=3, merchant_id="fence")))
    assert (
        stub.GetDecision(pb.GetDecisionRequest(transaction_id="after")).features[
            "merchant_frauds_7d"
        ]
        == 1
    )


@pytest.mark.parametrize("requests", [[], [pb.BackfillRequest(arrow_stream=b"not arrow")]])
def test_a_backfill_of_no_arrow_is_refused(stub, requests):
    code, details = failure(lambda sent: list(stub.Backfill(iter(sent))), requests)
    assert code == StatusCode.INVALID_ARGUMENT and "arrow_stream" in details


odd_text = st.text(max_size=8) | st.sampled_from(["", "\0", "'; --", "x" * 300, "grocery"])
seconds = st.integers(-(2**63), 2**63 - 1) | st.integers(0, 1_750_000_000)
wild = st.builds(
    pb.Transaction,
    transaction_id=odd_text.map("wild{}".format),
    card_id=st.sampled_from(["", "wild", "wilder"]),
    merchant_id=odd_text.map("wild{}".format),
    event_time=st.none()
    | st.fixed_dictionaries({"seconds": seconds, "nanos": st.integers(-1, 10**9)}),
    amount=st.none() | st.floats(),
    category=odd_text,
    numbers=st.dictionaries(odd_text, st.floats(), max_size=1),
    categories=st.dictionaries(odd_text, odd_text, max_size=1),
)


@settings(max_examples=60)
@given(sent=st.lists(wild, min_size=8, max_size=8))
def test_wild_requests_get_a_score_or_a_callers_error_and_spoil_nothing(stub, sent):
    sane = message(f"sane{hash(str(sent))}", card_id="wild")
    *results, last = stub.ScoreBatch(pb.ScoreBatchRequest(transactions=[*sent, sane])).results
    faults = {StatusCode.INVALID_ARGUMENT.value[0], StatusCode.ALREADY_EXISTS.value[0]}
    assert all(r.error.code in faults or 0 < r.response.score <= 1 for r in results)
    assert 0 < last.response.score <= 1


def test_a_backfill_keeps_to_half_of_the_cores_only_while_scores_come(client, shared_gateway):
    table, cores = world.table_of(world.later()[:5]), sorted(os.sched_getaffinity(0))
    done, numbers = threading.Event(), count()

    def batches():
        yield from table.to_batches()
        done.wait()

    def runs_on(wanted):
        pids = services.workers(shared_gateway[0], "Backfill")
        return [sorted(os.sched_getaffinity(pid)) for pid in pids] == [wanted]

    def makes_room():
        client.score(**purchase(f"room-{next(numbers)}", card_id=world.card(950)))
        return runs_on(cores[len(cores) // 2 :])

    with ThreadPoolExecutor() as pool:
        reader = pa.RecordBatchReader.from_batches(table.schema, batches())
        scores = pool.submit(client.backfill, reader)
        try:
            world.eventually(makes_room)
            world.eventually(lambda: runs_on(cores))
        finally:
            done.set()
        assert len(scores.result()) == len(table)
