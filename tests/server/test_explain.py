import asyncio
import os

import pytest
from grpc import StatusCode
from scipy.special import logit

from fraudline_client import AsyncClient, FraudlineError
from fraudline_featurestore.errors import OverloadedError
from fraudline_proto import scoring_pb2 as pb
from fraudline_server.relay import MOST_QUESTIONS
from fraudline_server.relays import Relays
from tests.services import workers
from tests.world import CARD_PREFIX, card, purchase


def test_explain_runs_in_one_low_priority_worker_that_outlasts_errors(client, shared_gateway):
    home, address = shared_gateway
    rows = [purchase(f"why-{k}", 1 + k / 9, card_id=card(901), amount=800.0) for k in range(3)]
    result = client.score_batch(rows)[-1]
    for transaction_id, timeout, code in (
        ("why-2", 0.02, StatusCode.DEADLINE_EXCEEDED),
        ("why-not", 120, StatusCode.NOT_FOUND),
        (" ", 120, StatusCode.INVALID_ARGUMENT),
    ):
        with pytest.raises(FraudlineError) as raised:
            client.explain(transaction_id, timeout=timeout)
        assert raised.value.code() == code
    (worker,) = workers(home, "Explain")
    assert os.getpriority(os.PRIO_PROCESS, worker) >= 10

    account = client.explain("why-2")
    assert account.record == client.get_decision("why-2") and workers(home, "Explain") == [worker]
    assert account.method == pb.ATTRIBUTION_METHOD_TREE_SHAP and len(account.edges) == 6
    total = account.base_log_odds + sum(one.log_odds for one in account.contributions)
    assert total == pytest.approx(logit(result.score))
    assert CARD_PREFIX not in str(account)

    async def again():
        async with AsyncClient(address) as other:
            return await other.explain("why-2")

    assert asyncio.run(again()) == account


def test_explanations_beyond_the_queue_are_shed(tmp_path):
    async def flood():
        relay, request = Relays(tmp_path), pb.ExplainRequest(transaction_id="p1")
        asked = [asyncio.create_task(relay.explanations.ask(request)) for _ in range(40)]
        await asyncio.sleep(0)
        relay.close()
        return await asyncio.gather(*asked, return_exceptions=True)

    shed = [isinstance(outcome, OverloadedError) for outcome in asyncio.run(flood())]
    assert shed == [k >= MOST_QUESTIONS for k in range(40)]
