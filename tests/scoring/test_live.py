"""The rules of a live call, without a socket."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from fraudline_featurestore.errors import AlreadyExistsError, InvalidInputError, NotFoundError
from fraudline_featurestore.kernels.calendar import clock, micros
from fraudline_featurestore.kernels.cards import KEPT
from fraudline_featurestore.store.history import drain
from fraudline_featurestore.store.live import CARDS, MERCHANTS
from fraudline_scoring.release import Thresholds
from tests import world
from tests.world import CUT, Bank, card, purchase


def feature(bank, decision, name):
    names = [feature.name for feature in bank.model.release.manifest.features]
    return np.frombuffer(decision.features, "<f4")[names.index(name)]


def state(bank, row):
    hasher, live = bank.workspace.hasher, bank.scorer.live
    return (
        live.values(CARDS, [hasher.key("card", row["card_id"])]),
        live.values(MERCHANTS, [hasher.key("merchant", row["merchant_id"])]),
    )


def test_a_repeated_id_gets_the_first_answer_and_changes_nothing(bank):
    (first,) = bank.score([purchase()])
    before = state(bank, purchase()), bank.scorer.live.last_seq()
    assert bank.score([purchase(), purchase()]) == [first, first]
    assert (state(bank, purchase()), bank.scorer.live.last_seq()) == before


@pytest.mark.parametrize(
    "change", [{"amount": 26.0}, {"card_id": "other"}, {"hours": 2}, {"numbers": {"x": 1.0}}]
)
def test_a_reused_id_with_other_content_is_refused(bank, change):
    _, in_batch = bank.score([purchase(), purchase(**change)])
    (afterwards,) = bank.score([purchase(**change)])
    assert isinstance(in_batch, AlreadyExistsError) and isinstance(afterwards, AlreadyExistsError)


def test_an_ingested_id_has_no_answer_to_repeat(bank):
    row = world.everything().select(world.INPUTS)[:1].to_pylist()
    assert isinstance(bank.score(row)[0], AlreadyExistsError)


def test_after_the_retry_window_an_id_still_counts_once(bank):
    bank.score([purchase()])
    drain(bank.workspace, bank.scorer.live, clock() + micros(timedelta(days=6)))
    assert bank.scorer.decision("p1").event.amount == 25
    drain(bank.workspace, bank.scorer.live, clock() + micros(timedelta(days=8)))
    assert isinstance(bank.score([purchase()])[0], AlreadyExistsError)
    with pytest.raises(NotFoundError, match="retry window"):
        bank.scorer.decision("p1")


def test_a_refused_transaction_leaves_its_id_free_and_its_batch_whole(bank):
    refused, good, mended = bank.score([purchase(card_id=None), purchase("p2"), purchase()])
    assert isinstance(refused, InvalidInputError) and "card_id is required" in str(refused)
    assert feature(bank, mended, "count_1h") == feature(bank, good, "count_1h") + 1


def test_a_failure_in_the_model_commits_nothing(bank, monkeypatch):
    before = state(bank, purchase())
    monkeypatch.setattr(bank.model.release, "score", lambda frame: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        bank.score([purchase()])
    assert state(bank, purchase()) == before and bank.scorer.live.known(["p1"]) == [None]


def test_events_sent_newest_first_end_in_the_same_state(bank, trained, tmp_path):
    rows = [purchase(f"p{k}", hours=k * 3, amount=k + 1.0) for k in range(KEPT + 10)]
    bank.score(rows)
    with Bank(world.copy_home(trained(), tmp_path / "other")) as other:
        other.score(rows[::-1])
        assert state(other, rows[0]) == state(bank, rows[0])


def test_two_purchases_in_one_second_both_count(bank):
    answers = bank.score([purchase(f"p{k}", card_id="fresh") for k in range(3)])
    assert [feature(bank, answer, "count_1h") for answer in answers] == [0, 1, 2]


def test_a_late_event_is_scored_against_what_precedes_it(bank):
    late = purchase("late", hours=1)
    expected = bank.backfill_scores([late])
    bank.score([purchase(f"p{k}", hours=2 + k) for k in range(8)])
    (answer,) = bank.score([late])
    assert [answer.score] == expected and not answer.partial_context


def test_a_late_event_whose_context_was_evicted_is_marked_partial(bank):
    bank.score([purchase(f"p{k}", hours=2 + k / 10) for k in range(9)])
    assert bank.score([purchase("late", hours=1)])[0].partial_context


def test_an_event_older_than_both_online_snapshots_is_marked_partial(bank):
    bank.score_punctually([purchase(f"p{k}", hours=12 + 24 * k) for k in range(4)])
    assert bank.score([purchase("late", hours=13)])[0].partial_context
    assert not bank.score([purchase("yesterday", hours=13 + 48)])[0].partial_context


def test_a_skipped_night_marks_answers_stale_until_the_refresh(bank):
    (today,) = bank.score([purchase()])
    (skipped,) = bank.score([purchase("p2", hours=30, card_id=card(9))])
    bank.refresh(micros(CUT + timedelta(days=1)))
    (fresh,) = bank.score([purchase("p3", hours=30)])
    assert [answer.stale for answer in (today, skipped, fresh)] == [False, True, False]
    assert [skipped.snapshot_time, fresh.snapshot_time] == [micros(CUT), micros(CUT + timedelta(1))]


def test_a_refresh_that_ran_ahead_of_the_traffic_skips_none_of_it(bank):
    bank.refresh(clock() + micros(timedelta(days=999)))
    bank.score([purchase(amount=9_000.0)])
    assert bank.score([purchase("p2", hours=30)])[0].stale
    bank.refresh(micros(CUT + timedelta(days=1)))
    expected = bank.backfill_scores([purchase("p3", hours=31)])
    (answer,) = bank.score([purchase("p3", hours=31)])
    assert [answer.score] == expected and not answer.stale


def test_a_label_counts_from_its_known_time_until_it_is_corrected(bank):
    at = {"merchant_id": "shop"}
    bank.score([purchase(**at)])
    bank.report("p1", True, CUT + timedelta(hours=5))
    bank.report("p1", True, CUT + timedelta(hours=6))
    bank.report("p1", False, CUT + timedelta(hours=9))
    answers = bank.score([purchase(f"h{hours}", hours, **at) for hours in (4, 5, 7, 9)])
    assert [feature(bank, answer, "merchant_frauds_7d") for answer in answers] == [0, 1, 1, 0]


def test_what_is_new_to_the_release_is_a_warning(bank):
    (answer,) = bank.score([purchase(category="yachts", numbers={card(3): 1.0})])
    assert [code for code, _ in answer.warnings] == ["UNKNOWN_KEY", "UNKNOWN_CATEGORY"]
    assert world.CARD_PREFIX not in str(answer.warnings)


def test_reasons_follow_the_model(bank):
    def reasons(name, **changes):
        row = purchase(name, card_id=card(10), amount=900.0, category="electronics") | changes
        table = bank.backfill([row], reasons=True)
        return table["reasons"][0].as_py()

    assert bank.score([purchase(hours=13)])[0].reasons == ()
    bank.model = replace(bank.model, thresholds=Thresholds(0, 1))
    assert "TIME_OF_DAY" in reasons("night") and "AMOUNT_FOR_" in reasons("night")
    assert "TIME_OF_DAY" not in reasons("noon", event_time=CUT + timedelta(hours=13))
    assert "AMOUNT_FOR_" not in reasons("cheap", amount=30.0, category="grocery")
