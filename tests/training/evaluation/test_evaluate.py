from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from sklearn.metrics import average_precision_score

from fraudline_featurestore.errors import InvalidInputError, NotFoundError
from fraudline_featurestore.kernels.calendar import clock
from fraudline_featurestore.offline.intake import Reading
from fraudline_featurestore.progress import silent
from fraudline_featurestore.workspace import Workspace
from fraudline_training.evaluation.evaluate import Plan, evaluate_models, evaluate_releases
from fraudline_training.material import Files
from tests import world
from tests.world import CUT, DELAY

TABLE = world.everything()
IS_LATER = pc.greater_equal(TABLE["event_time"], pa.scalar(CUT))
QUICK = ("lightgbm_aggregates",)


def files(table=TABLE, **more):
    return Files(table.to_reader, reading=Reading(label_delay=DELAY, time_zone=world.ZONE), **more)


def relabelled(is_fraud):
    return TABLE.set_column(TABLE.schema.get_field_index("is_fraud"), "is_fraud", is_fraud)


@pytest.fixture
def evaluate(tmp_path):
    def evaluate(files, models=QUICK, **plan):
        home = Workspace(tmp_path / "nowhere")
        return evaluate_models(home, files, Plan(models, **plan), clock(), silent)

    yield evaluate
    assert not (tmp_path / "nowhere").exists()


def test_the_test_follows_training_by_the_label_delay_and_has_no_say_in_it(evaluate):
    found = evaluate(files())
    taught, tested = found.split.training, found.tested.period
    assert DELAY <= tested.start - taught.end < DELAY + timedelta(hours=12)
    assert taught.rows / (taught.rows + tested.rows) == pytest.approx(0.7, abs=0.02)
    later = TABLE.filter(pc.greater_equal(TABLE["event_time"], pa.scalar(tested.start)))
    assert (tested.rows, tested.frauds) == (len(later), pc.sum(later["is_fraud"]).as_py())

    after = pc.greater(TABLE["event_time"], pa.scalar(taught.end))
    inverted = evaluate(files(relabelled(pc.xor(TABLE["is_fraud"], after))))
    first, second = (one.models[QUICK[0]] for one in (found, inverted))
    assert first.metrics.review.threshold == second.metrics.review.threshold
    assert first.lines.loss_by_step == second.lines.loss_by_step
    assert first.metrics.auc > 0.9


def test_rows_too_young_for_their_chargebacks_are_not_tested(evaluate, monkeypatch):
    monkeypatch.setenv("FRAUDLINE_LABEL_MATURITY", "10d")
    chargebacks = TABLE.filter(TABLE["is_fraud"]).select(["transaction_id"])
    found = evaluate(files(TABLE.select(world.INPUTS), labels=chargebacks.to_reader))
    assert found.tested.unlabelled_rows > 2_000
    assert pc.max(TABLE["event_time"]).as_py() - found.tested.period.end > timedelta(days=9)


@pytest.mark.parametrize(
    ("table", "plan", "cause"),
    [
        (
            relabelled(pc.and_not(TABLE["is_fraud"], IS_LATER)),
            {"until": CUT.isoformat()},
            "from 2025-03-10 01:00, has no fraud among",
        ),
        (TABLE, {"until": "2025-01-02"}, "at least 10 frauds"),
        (TABLE, {"gap": timedelta(days=100)}, "labelled rows end at"),
        (TABLE.select(world.INPUTS), {}, "needs labels"),
        (TABLE, {"models": ["oracle"]}, "Choose from: gcn_lgbm"),
    ],
)
def test_what_cannot_be_evaluated_is_refused_with_the_reason(evaluate, table, plan, cause):
    with pytest.raises(InvalidInputError, match=cause):
        evaluate(files(table), **plan)


def test_a_release_is_judged_by_its_backfill_on_rows_that_it_never_saw(bank):
    def evaluate(table, name="gcn_lgbm"):
        return evaluate_releases(bank.workspace, files(table), [name], Plan(), clock(), silent)

    facts, found = bank.workspace.facts, evaluate(TABLE)
    tested = np.array(pc.greater_equal(TABLE["event_time"], pa.scalar(found.tested.period.start)))
    assert found.tested.period.start > bank.model.release.manifest.training.last_time + DELAY
    backfilled = bank.backfill(TABLE).filter(tested)
    is_fraud, metrics = np.array(TABLE["is_fraud"])[tested], found.models["gcn_lgbm-1"].metrics
    expected = average_precision_score(is_fraud, backfilled["score"])
    assert metrics.average_precision.value == pytest.approx(expected)
    flagged = np.array(pc.not_equal(backfilled["decision"], "approve"))
    assert metrics.review.true_positives == (flagged & is_fraud).sum()
    assert metrics.review.false_positives == (flagged & ~is_fraud).sum()
    assert bank.workspace.facts == facts

    with pytest.raises(InvalidInputError, match="gcn_lgbm-1 learned from rows up to"):
        evaluate(TABLE.filter(pc.invert(IS_LATER)))
    with pytest.raises(InvalidInputError, match="category is required"):
        evaluate(TABLE.filter(IS_LATER).drop_columns("category"))
    with pytest.raises(NotFoundError):
        evaluate(TABLE, "gtct")
