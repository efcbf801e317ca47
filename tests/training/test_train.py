from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.kernels.calendar import clock
from fraudline_featurestore.offline.intake import Reading
from fraudline_featurestore.progress import silent
from fraudline_featurestore.workspace import Workspace
from fraudline_model_repo.repository import Repository
from fraudline_training.calibration import calibrate, operating_points
from fraudline_training.material import Files, gather
from fraudline_training.simulator import PATTERNS, simulate
from fraudline_training.train import Course, prepare, train
from tests import world


def lesson_from(home, table, labels=None, **reading):
    files = Files(table.to_reader, labels and labels.to_reader, Reading(**reading))
    workspace = Workspace(home)
    with gather(workspace, files, None, clock(), silent) as (db, material):
        return material, prepare(db, workspace, material, 0, silent)


def test_a_seed_gives_the_same_model_in_any_workspace(trained, tmp_path):
    again = world.train_into(tmp_path).manifest
    first = Repository(trained() / "model_repo").manifest("gcn_lgbm-1")
    assert again.key_fingerprint != first.key_fingerprint
    assert again.steps[-1].sha256 == first.steps[-1].sha256
    assert again.operating_points == first.operating_points


def test_chargebacks_make_unreported_rows_genuine_once_mature(tmp_path, monkeypatch):
    monkeypatch.setenv("FRAUDLINE_LABEL_MATURITY", "20d")
    table = world.everything()
    ids = [*table.filter(table["is_fraud"])["transaction_id"].to_pylist(), "unheard-of"]
    material, lesson = lesson_from(
        tmp_path,
        table.select(world.INPUTS),
        pa.table({"transaction_id": ids}),
        label_delay=timedelta(days=9),
    )
    mature = table.filter(
        pc.field("event_time") <= pc.max(table["event_time"]).as_py() - timedelta(days=20)
    )
    assert (material.reported.matched, material.reported.unmatched) == (len(ids) - 1, 1)
    assert lesson.targets.labelled == pytest.approx(len(mature), abs=10)
    assert lesson.targets.labelled + lesson.targets.unlabelled == len(table)
    assert lesson.targets.frauds == pytest.approx(pc.sum(mature["is_fraud"]).as_py(), abs=5)
    assert lesson.encoder.spec.label_delay == timedelta(days=9)


def test_without_a_known_time_no_feature_reads_a_label(tmp_path):
    _, lesson = lesson_from(tmp_path, world.everything())
    assert lesson.encoder.spec.label_delay is None
    assert np.isnan(lesson.examples.gather(lambda frame: frame.activity[:, 3:])).all()


def test_sampled_targets_keep_their_context(tmp_path, monkeypatch):
    def frauds(lesson):
        rows = lesson.examples.gather(lambda frame: whole.encoder.encode(frame)["tabular"])
        return sorted(row.tobytes() for row in rows[lesson.examples.is_fraud])

    _, whole = lesson_from(tmp_path, world.everything())
    monkeypatch.setenv("FRAUDLINE_MAX_GENUINE_TARGETS", "3000")
    _, sampled = lesson_from(tmp_path, world.everything())
    assert sampled.targets.sampled < 4_000
    assert sampled.examples.weight.sum() == pytest.approx(len(world.everything()), rel=0.2)
    assert frauds(sampled) == frauds(whole)


@pytest.mark.parametrize(
    ("table", "course", "cause"),
    [
        (world.everything().select(world.INPUTS), Course(), "needs labels"),
        (world.everything()[:300], Course(), "at least 10 frauds"),
        (world.everything(), Course(until="2020-01-01"), "no transactions"),
        (world.everything(), Course(until="next week"), "not a time"),
        (world.everything(), Course(model="oracle"), "no model 'oracle'"),
    ],
)
def test_bad_input_stops_training_before_anything_is_stored(tmp_path, table, course, cause):
    with pytest.raises(InvalidInputError, match=cause):
        train(Workspace(tmp_path), Files(table.to_reader), course, clock(), silent)
    assert Workspace(tmp_path).is_empty


def test_calibration_recovers_the_true_chances():
    rng = np.random.default_rng(0)
    truth = 1 / (1 + np.exp(-rng.normal(-4, 2, 50_000)))
    is_fraud, overconfident = rng.random(50_000) < truth, np.c_[(1 - truth) ** 2, 5 * truth**2]
    scores = calibrate(overconfident, is_fraud, np.ones(50_000)).scores(overconfident)
    np.testing.assert_allclose(scores, truth, rtol=0.15, atol=1e-6)


def test_each_threshold_flags_what_it_says_even_among_ties():
    rng = np.random.default_rng(0)
    is_fraud = rng.random(20_000) < 0.02
    scores = (rng.random(20_000) ** np.where(is_fraud, 0.2, 9) * 0.98 + 0.01).round(2)
    points, best = operating_points(scores, is_fraud, np.ones(20_000))
    assert points[0].false_positive_rate == 0
    for point in (*points, best):
        flagged = scores >= point.threshold
        assert flagged[~is_fraud].mean() == pytest.approx(point.false_positive_rate)
        assert flagged[is_fraud].mean() == pytest.approx(point.recall)


def test_the_simulator_is_seeded_and_has_every_pattern():
    table = simulate(cards=60, days=30, seed=5)
    assert table == simulate(cards=60, days=30, seed=5) != simulate(cards=60, days=30, seed=6)
    assert set(table["pattern"].to_pylist()) == set(PATTERNS)
    assert table == table.sort_by("event_time")
