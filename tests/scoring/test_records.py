"""Erasure, retention, rebuilding, audits and shadows, for every model."""

from datetime import timedelta

import pytest

from fraudline_featurestore.errors import AlreadyExistsError, InvalidInputError, NotFoundError
from fraudline_featurestore.kernels.calendar import clock, micros
from fraudline_featurestore.keys import key_text
from fraudline_featurestore.progress import silent
from fraudline_featurestore.store import history
from fraudline_featurestore.store.live import CARDS, MERCHANTS
from fraudline_scoring import drift
from fraudline_scoring.audit import audit
from fraudline_scoring.checkup import check_up
from fraudline_scoring.records import erase_cards, prune, rebuild_state
from fraudline_scoring.shadow import shadow
from fraudline_training.train import MODELS
from tests import world
from tests.scoring.test_contract import same
from tests.world import CUT, Bank, card, purchase, scores


@pytest.fixture(params=MODELS)
def any_bank(request, trained, tmp_path):
    with Bank(world.copy_home(trained(request.param), tmp_path / "home")) as bank:
        yield bank


def assert_live_equals_backfill(bank, rows):
    expected, answers = bank.backfill_scores(rows), bank.score_punctually(rows)
    assert scores(answers) == same(expected) and not any(answer.marks for answer in answers)


def test_an_erased_card_is_gone_and_the_rest_agree_with_history(any_bank):
    bank, rows = any_bank, world.later(days=1.9)
    key, home = bank.workspace.hasher.key("card", card(3)), bank.workspace.home
    bank.score_punctually(
        [purchase("marker-id"), *(r for r in rows[:100] if r["card_id"] != card(3))]
    )
    bank.report("marker-id", True, CUT + timedelta(hours=2))
    held = sum(
        row["card_id"] == card(3) for row in world.everything().to_pylist()[: -len(world.later())]
    )

    assert erase_cards(bank.workspace, [card(3)], clock()) == held + 1
    assert erase_cards(bank.workspace, [card(3)], clock()) == 0
    for trace in ("marker-id", key_text(key), str(key)):
        assert not world.files_holding(home, trace)
    assert bank.scorer.live.values(CARDS, [key]) == [b""]
    with pytest.raises(NotFoundError):
        bank.scorer.decision("marker-id")
    assert_live_equals_backfill(bank, rows[100:])


def test_pruning_shrinks_history_and_keeps_live_equal_to_backfill(any_bank):
    def size():
        return sum(path.stat().st_size for path in any_bank.workspace.history.rglob("*.parquet"))

    before = size()
    assert prune(any_bank.workspace, clock(), micros(CUT - timedelta(days=12))) > 10_000
    assert size() < before / 2
    assert_live_equals_backfill(any_bank, world.later(days=1.9))
    with pytest.raises(InvalidInputError, match="must stay"):
        prune(any_bank.workspace, clock(), clock())


def test_a_lost_live_store_is_rebuilt_with_its_recent_answers(home):
    rows = world.later(days=1.9)
    with Bank(home) as bank:
        answers = bank.score([*rows[:100], purchase(numbers={"x": 1.0}, amount=2_000.0, hours=0)])
        bank.report(rows[0]["transaction_id"], True, rows[99]["event_time"])
        history.drain(bank.workspace, bank.scorer.live, clock())
        keys = [bank.workspace.hasher.key("merchant", f"merchant-{k}") for k in range(60)]
        merchants = bank.scorer.live.values(MERCHANTS, keys)
    (home / "state" / "live.db").unlink()
    rebuild_state(bank.workspace, clock(), silent)
    with Bank(home) as bank:
        assert bank.scorer.live.values(MERCHANTS, keys) == merchants
        assert (
            bank.score([*rows[:100], purchase(numbers={"x": 1.0}, amount=2_000.0, hours=0)])
            == answers
        )
        assert isinstance(bank.score(world.everything()[:1].to_pylist())[0], AlreadyExistsError)
        assert_live_equals_backfill(bank, rows[100:])


def test_late_events_and_late_labels_change_no_replayed_decision(any_bank):
    bank, rows = any_bank, world.later(days=1)
    answers = bank.score(rows[5:] + rows[:5])
    for row in rows[:20]:
        bank.report(row["transaction_id"], True, row["event_time"])
    assert bank.backfill_scores(rows[5:]) != same(scores(answers[:-5]))
    found = audit(bank.workspace, 1_000, clock())
    assert found.from_features == len(rows) and found.from_history > 200 and not found.differences


def test_an_audit_finds_a_decision_made_on_wrong_state(bank):
    bank.score([purchase("right", card_id=card(4))])
    with bank.scorer.live.writing():
        bank.scorer.live.put_values(CARDS, [bank.workspace.hasher.key("card", card(3))], [b""])
    bank.score([purchase("wrong", amount=400.0)])
    (difference,) = audit(bank.workspace, 10, clock()).differences
    assert (difference.transaction_id, difference.source) == ("wrong", "history")


def test_the_active_release_agrees_with_itself_in_the_shadow(bank):
    rows = world.later(days=1)
    bank.score(rows)
    bank.report(rows[-1]["transaction_id"], True, CUT + timedelta(days=2))
    found = shadow(bank.workspace, "gcn_lgbm-1", 0, clock(), silent)
    assert found.transactions.trace() == len(rows) and found.frauds.sum() == 1


def alarms(bank, days):
    now = micros(CUT + timedelta(days=days))
    return [finding.text for finding in check_up(bank.workspace, now) if finding.needs_operator]


def test_a_checkup_is_quiet_until_something_needs_an_operator(bank):
    rows = world.later(days=6.9)
    bank.score_punctually(rows)
    assert alarms(bank, 6.5) == []
    assert "fraudline refresh" in alarms(bank, 8)[0]
    for row in rows[:200]:
        bank.report(row["transaction_id"], True, row["event_time"] + timedelta(days=60))
    assert alarms(bank, 6.5) == ["labels come 60 days late; it was trained for 2"]


def test_drift_shows_in_the_features_that_moved(bank):
    bank.score_punctually([row | {"amount": 100 * row["amount"]} for row in world.later(days=3)])
    moved = drift.drift(bank.scorer.live, bank.model.release.manifest)
    assert moved.score > 1 and moved.features["amount"] > 1 > 0.25 > moved.features["hour"]
