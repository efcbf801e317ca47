"""What every model must hold to: no peeking, and one score on every path."""

from datetime import UTC, timedelta
from itertools import count, groupby
from math import isfinite

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from fraudline_featurestore.kernels.calendar import clock, micros
from fraudline_featurestore.offline.intake import Reading
from fraudline_featurestore.offline.surroundings import surrounded
from fraudline_featurestore.progress import silent
from fraudline_scoring.node_states import node_step
from fraudline_training.examples import collect_examples
from fraudline_training.material import Files, gather
from fraudline_training.targets import choose_targets
from fraudline_training.train import MODELS
from tests import world
from tests.world import CUT, Bank, card, purchase, scores

TOLERANCE = 1e-5


def same(expected):
    # Most scores are tiny, so the absolute tolerance alone would prove little.
    return pytest.approx(expected, rel=1e-3, abs=1e-9)


@pytest.fixture(params=MODELS)
def open_bank(request, trained, tmp_path):
    numbers = count()
    return lambda: Bank(world.copy_home(trained(request.param), tmp_path / str(next(numbers))))


# Few cards, merchants and moments, so that ties and shared state are common.
traffic = st.lists(
    st.fixed_dictionaries(
        {
            "card_id": st.sampled_from([card(3), card(4), "new-card"]),
            "merchant_id": st.sampled_from(["merchant-5", "merchant-6", "new-merchant"]),
            "hours": st.sampled_from([0, 1, 1.001, 23.5, 24, 26.5, 47, 47.001]),
            "amount": st.sampled_from([-30.0, 0.0, 1.5, 42.0, 950.0]),
            "category": st.sampled_from(["grocery", "electronics", "new-category"]),
        }
    ),
    min_size=5,
    max_size=60,
).map(lambda drawn: [purchase(f"p{k}", **row) for k, row in enumerate(drawn)])


def in_time_order(rows):
    return sorted(rows, key=lambda row: micros(row["event_time"]))


@settings(max_examples=6)
@given(rows=traffic, random=st.randoms(use_true_random=False))
def test_any_batching_with_ties_and_retries_equals_backfill(open_bank, rows, random):
    with open_bank() as bank:
        expected = dict(
            zip((r["transaction_id"] for r in rows), bank.backfill_scores(rows), strict=True)
        )
        sent = []
        for cutoff, day in groupby(
            in_time_order(rows),
            lambda row: bank.workspace.calendar.cutoff(micros(row["event_time"])),
        ):
            bank.refresh(cutoff)
            waiting = list(day)
            while waiting:
                size = random.choice([1, 1, 2, 7, 60])
                batch, waiting = waiting[:size], waiting[size:]
                sent += batch
                batch += random.choices(sent, k=random.randrange(3))
                for row, answer in zip(batch, bank.score(batch), strict=True):
                    assert answer.score == same(expected[row["transaction_id"]])
                    assert abs(answer.score - expected[row["transaction_id"]]) < TOLERANCE
                    assert not answer.stale and not answer.partial_context
        assert bank.backfill_scores(rows) == same(list(expected.values()))


@settings(max_examples=5)
@given(rows=traffic, other=traffic, hours=st.sampled_from([1, 24, 26.5]))
def test_changing_the_future_changes_no_past_score(open_bank, rows, other, hours):
    # In UTC: on the wall clock, half an hour after the skipped 02:30 comes before it.
    moment = (CUT + timedelta(hours=hours)).astimezone(UTC)
    past = [row for row in rows if row["event_time"] <= moment] + [purchase("last", hours)]
    future = [
        row | {"transaction_id": f"f{k}", "event_time": moment + timedelta(seconds=1 + k * 999)}
        for k, row in enumerate(other)
    ]
    with open_bank() as bank:
        before = bank.backfill_scores(past)
        assert bank.backfill_scores(future + past)[len(future) :] == same(before)
        bank.score_punctually(future)
        bank.report("f0", True, moment + timedelta(seconds=1))
        bank.refresh(clock())
        assert bank.backfill_scores(past) == same(before)


def test_days_of_traffic_with_labels_equal_backfill(open_bank):
    rows = world.later(days=4)
    with open_bank() as bank:
        answers = bank.score_punctually(rows[:300])
        for row in rows[:300:7]:
            bank.report(row["transaction_id"], True, rows[299]["event_time"] + timedelta(hours=2))
        for row in rows[:300:14]:
            bank.report(row["transaction_id"], False, rows[299]["event_time"] + timedelta(hours=20))
        answers += bank.score_punctually(rows[300:])
        backfilled = bank.backfill(rows)
    assert scores(answers) == same(backfilled["score"].to_pylist())
    assert [answer.verdict for answer in answers] == backfilled["decision"].to_pylist()


def test_training_sees_what_score_saw(open_bank):
    rows = world.later(days=12)
    labels = world.everything()["is_fraud"][-len(world.later()) :].to_pylist()
    with open_bank() as bank:
        live = scores(bank.score_punctually(rows, size=512))
        # Known only after the last row, so that they are targets but no row's features.
        known = rows[-1]["event_time"] + timedelta(seconds=1)
        table = world.table_of(
            [
                row | {"is_fraud": label, "known_time": known}
                for row, label in zip(rows, labels, strict=False)
            ]
        )
        files = Files(table.to_reader, reading=Reading())
        with gather(bank.workspace, files, None, clock(), silent) as (db, material):
            choose_targets(db, material.candidates, None, 10**6, 0)
            spec, calendar = bank.model.release.spec, bank.workspace.calendar
            examples = collect_examples(db, calendar, spec.fields, spec.label_delay, silent("", 0))
            release, frames = bank.model.release, examples.by_frame(examples.seq)
            step = node_step(bank.workspace, release.manifest)
            frames = surrounded(db, bank.workspace, frames, release.encoder, step)
            trained_on = np.concatenate([release.score(frame)[0] for _, frame in frames])
    assert np.sort(trained_on).tolist() == same(sorted(live))


def test_a_card_with_no_history_scores_the_same_alone_and_in_a_batch(open_bank):
    stranger = purchase(card_id="never-seen", merchant_id="nor-this", category="nor-that")
    with open_bank() as alone, open_bank() as together:
        (lone,) = alone.score([stranger])
        batched = together.score([*world.later()[:20], stranger])[-1]
    assert isfinite(lone.score) and 0 <= lone.score <= 1
    assert batched.score == same(lone.score)


def test_a_card_idle_beyond_every_window_scores_the_same_live_and_offline(open_bank):
    row = purchase(hours=24 * 400)
    with open_bank() as bank:
        assert bank.backfill_scores([row]) == same(scores(bank.score_punctually([row])))


def test_the_model_ranks_unseen_fraud_above_genuine_traffic(open_bank):
    rows = world.everything()[-len(world.later()) :]
    with open_bank() as bank:
        assert roc_auc_score(rows["is_fraud"], bank.backfill(rows)["score"]) > 0.85
