from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

from fraudline_featurestore.kernels.calendar import clock
from fraudline_featurestore.offline import stream
from fraudline_featurestore.offline.intake import Reading
from fraudline_scoring.backfill import backfill
from tests import world
from tests.world import purchase


def test_each_row_gets_a_score_or_an_error_in_its_place(bank):
    rows = [
        purchase("b", hours=3),
        purchase("no-amount", amount=None),
        purchase("no-card", card_id=None),
        purchase("a", hours=2),
        purchase("b", hours=3),
        purchase("a", hours=4),
        purchase("ahead", event_time=datetime.now(UTC) + timedelta(days=1)),
    ]
    result = bank.backfill(rows).to_pydict()
    assert result["transaction_id"] == [row["transaction_id"] for row in rows]
    for row, cause in {1: "amount", 2: "card_id", 5: "other content", 6: "clock"}.items():
        assert cause in result["error"][row]
        assert result["score"][row] is None and result["decision"][row] is None
    a, b = bank.backfill_scores([rows[3], rows[0]])
    assert [result["score"][row] for row in (0, 3, 4)] == [b, a, b]


def test_backfill_changes_no_live_state_and_leaves_no_scratch(bank):
    before = bank.scorer.live.last_seq(), sorted(bank.workspace.history.rglob("*"))
    bank.backfill(world.later())
    assert (bank.scorer.live.last_seq(), sorted(bank.workspace.history.rglob("*"))) == before
    assert not any(bank.workspace.scratch.iterdir())


def test_rows_already_in_history_count_once(bank):
    table = world.everything()[-len(world.later()) :]
    before = bank.backfill_scores(table)
    bank.ingest(table[:900])
    assert bank.backfill_scores(table) == before


def test_chunk_boundaries_change_no_score(bank, monkeypatch):
    rows = world.later(days=2)
    whole = bank.backfill_scores(rows)
    monkeypatch.setattr(stream, "CHUNK_ROWS", 97)
    assert bank.backfill_scores(rows) == whole


def test_it_says_how_many_rows_the_release_was_trained_on(bank):
    table = world.everything()
    with backfill(
        bank.workspace, bank.model, table.to_reader(), clock(), reading=Reading()
    ) as done:
        assert (done.rows, done.trained_rows) == (len(table), len(table) - len(world.later()))


def test_reasons_are_those_of_a_live_alert(bank):
    rows = [purchase(f"p{k}", 1 + k / 60, amount=900.0, category="electronics") for k in range(5)]
    reasons = bank.backfill(rows, reasons=True)["reasons"].to_pylist()
    live = bank.score(rows)[-1].reasons
    assert live and reasons[-1] == "; ".join(f"{code}: {text}" for code, text in live)


@pytest.mark.parametrize("rows", [0, 1])
def test_tiny_tables(bank, rows):
    result = bank.backfill(world.everything()[-5:][:rows])
    assert len(result) == rows and result.schema.field("score").type == pa.float64()
