"""GetCardRisk and the watchlist, as their users call them."""

import asyncio
import subprocess
from datetime import UTC, timedelta

import pyarrow.parquet as pq
import pytest

from fraudline_cli.demo import running_gateway
from fraudline_client import AsyncClient, Client, FraudlineError
from tests import services, world
from tests.world import CUT, card, purchase


def test_a_gateway_sees_a_refreshed_risk_that_the_watchlist_shows_too(trained, tmp_path):
    def fraudline(*arguments):
        subprocess.run([*services.FRAUDLINE, *arguments, "--home", home], check=True)

    async def asked(card_id):
        async with AsyncClient(address) as client:
            return await client.get_card_risk(card_id)

    home, end = world.copy_home(trained("dgnn"), tmp_path / "home"), CUT + timedelta(days=1)
    burst = [purchase(f"b{k}", 2 + k / 9, amount=900.0, category="electronics") for k in range(6)]
    with running_gateway(home) as (address, _), Client(address) as client:
        before = client.get_card_risk(card(3))
        client.score_batch(burst)
        assert client.get_card_risk(card(3)) == before
        fraudline("refresh", "--until", end.isoformat())
        after = asyncio.run(asked(card(3)))
        for card_id, cause in (("unseen", "NOT_FOUND"), (" ", "card_id is required")):
            with pytest.raises(FraudlineError, match=cause):
                client.get_card_risk(card_id)
    assert after.score > before.score and after.risk_time.ToDatetime(UTC) == end and after.stale

    fraudline("watchlist", "--top", "999", "--out", tmp_path / "cards.parquet")
    listed = pq.read_table(tmp_path / "cards.parquet").to_pylist()
    assert [row["risk"] for row in listed if row["transaction_id_1"] == "b5"] == [after.score]


def test_without_a_dgnn_release_the_error_says_so(client):
    with pytest.raises(FraudlineError, match="has no active release"):
        client.get_card_risk(card(3))
