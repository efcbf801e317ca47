"""A trained dgnn release: refreshed, killed, erased from, asked about, and read by gcn_lgbm."""

import csv
import subprocess
from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pytest
import typer
from feast import FeatureStore
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

from fraudline_cli.watchlist import watchlist
from fraudline_featurestore.errors import InvalidInputError, NotFoundError
from fraudline_featurestore.kernels.calendar import clock, micros
from fraudline_featurestore.keys import key_text
from fraudline_featurestore.offline import graph_nodes, stream, timeline
from fraudline_featurestore.offline.card_states import replay_cards
from fraudline_featurestore.offline.checkpoints import Checkpoint
from fraudline_featurestore.offline.graph_refresh import refresh_graph
from fraudline_featurestore.offline.intake import Reading
from fraudline_featurestore.progress import silent
from fraudline_featurestore.store import nodes
from fraudline_featurestore.store.opening import open_snapshots
from fraudline_featurestore.store.sqlite.snapshots import SqliteSnapshots
from fraudline_scoring.audit import audit
from fraudline_scoring.card_risk import card_risk
from fraudline_scoring.lineup import changing_lineup
from fraudline_scoring.node_states import node_step, releases_in_use
from fraudline_scoring.records import erase_cards
from fraudline_training import gcn_fit, trees
from fraudline_training.dgnn.network import STATE_WIDTH
from fraudline_training.embeddings import with_embeddings
from fraudline_training.material import Files, gather
from fraudline_training.train import prepare
from tests import services, world
from tests.world import CUT, Bank, card, purchase

RELEASE = "dgnn-1"


@pytest.fixture
def home(trained, tmp_path):
    return world.copy_home(trained("dgnn"), tmp_path / "home")


def day(number):
    """Midnight in the bank's zone, whose clocks go forward on day 1."""
    return micros(CUT + timedelta(number) - timedelta(hours=number > 1))


def risk_of(bank, card_id=None, due=0):
    key = bank.workspace.hasher.key("card", card_id or card(3))
    with open_snapshots(bank.workspace) as store:
        return card_risk(store, bank.model.release, key, due)


def state_in(answer):
    return np.frombuffer(answer.features, "<f4")[-1 - STATE_WIDTH :].tolist()


def online(workspace):
    keys = sorted(Checkpoint.load(workspace, RELEASE, STATE_WIDTH).nodes.keys.tolist())
    with open_snapshots(workspace) as store:
        return dict(zip(keys, store.values(nodes.node_table(RELEASE), keys), strict=True))


def replayed_from_the_start(bank):
    step = node_step(bank.workspace, bank.model.release.manifest)
    refresh_graph(bank.workspace, step, 0, clock(), afresh=True)
    return online(bank.workspace)


def spree():
    return [
        purchase(f"=s{k}", 1 + k / 3, amount=900.0, category="electronics", merchant_id=f"m{k}")
        for k in range(6)
    ]


def test_stock_materialize_publishes_what_score_card_risk_and_the_sdk_read(home, bank):
    store = FeatureStore(repo_path=str(home / "feature_repo"))
    asked = {"release": RELEASE, "node_key": key_text(bank.workspace.hasher.key("card", card(3)))}
    features = ["graph_embeddings:risk", "graph_embeddings:state"]

    def sdk():
        found = store.get_online_features(features, [asked]).to_dict()
        return [found["risk"][0], *found["state"][0]]

    before, answers = sdk(), bank.score(spree())
    assert state_in(answers[-1]) == before and risk_of(bank).score == before[0] < 0.1
    assert risk_of(bank, due=day(1)).stale
    end = CUT + timedelta(days=1)
    command = [world.BIN / "feast", "materialize", "2025-01-01T00:00:00", end.isoformat()]
    subprocess.run(command, cwd=home / "feature_repo", check=True, capture_output=True)

    after, risk = sdk(), risk_of(bank, due=day(1))
    assert risk.score == after[0] > 0.5 and (risk.time, risk.stale) == (day(1), False)
    next_day, late = bank.score([purchase("p2", 25), purchase("late", 9)])
    assert state_in(next_day) == after and next_day.snapshot_time == day(1) and not next_day.stale
    assert state_in(late) == before and not late.partial_context
    times = pd.to_datetime([end - timedelta(seconds=1), end], utc=True)
    past = store.get_historical_features(pd.DataFrame(asked | {"event_timestamp": times}), features)
    rows = past.to_df().sort_values("event_timestamp")
    assert [[row.risk, *row.state] for row in rows.itertuples()] == [before, after]


def test_late_events_mark_their_card_and_the_next_refresh_equals_a_replay(bank, monkeypatch):
    bank.ingest(world.table_of(world.later(days=5)))
    bank.refresh(day(3))
    bank.score([purchase("late", -24 * 9, amount=999.0), purchase("new", 30, card_id="newcomer")])
    rows = [purchase("own", 73), purchase("other", 73, card_id=card(4), merchant_id="merchant-9")]
    own, other = bank.score(rows)
    assert own.stale and not other.stale
    monkeypatch.setattr(stream, "CHUNK_ROWS", 211)
    for until in (day(3), day(4), day(4), day(9)):
        bank.refresh(until)
    monkeypatch.undo()
    assert risk_of(bank, "newcomer").time == day(2)
    assert online(bank.workspace) == replayed_from_the_start(bank)


def test_an_audit_replays_the_states_as_they_were_published(bank):
    workspace, step = bank.workspace, node_step(bank.workspace, bank.model.release.manifest)
    bank.ingest(world.table_of([purchase("late", -30, amount=999.0)]))
    answers = bank.score([row for row in world.later(days=1) if row["card_id"] != card(3)][:40])
    bank.refresh(day(0))
    asked = np.array([answer.event.card for answer in answers]), np.full(40, day(0))
    with workspace.database() as db:
        timeline.merge(db, workspace)
        published, mended = (
            replay_cards(db, workspace, step, *asked, as_published=flag) for flag in (True, False)
        )
    assert list(map(state_in, answers)) == published.tolist() != mended.tolist()
    found = audit(workspace, 100, clock())
    assert found.from_history > 30 and not found.differences


@pytest.mark.parametrize(
    "at", [(graph_nodes, "propagate"), (Checkpoint, "save"), (SqliteSnapshots, "put_values")]
)
def test_a_killed_refresh_changes_no_answer_and_the_next_ends_it(bank, monkeypatch, at):
    bank.ingest(world.table_of([*world.later(days=3), purchase("late", -100, amount=999.0)]))
    step, before = node_step(bank.workspace, bank.model.release.manifest), risk_of(bank)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(*at, lambda *_: 1 / 0)
        refresh_graph(bank.workspace, step, day(3), clock())
    assert risk_of(bank) == before
    bank.refresh(day(3))
    assert risk_of(bank).snapshot_time == day(3)
    assert online(bank.workspace) == replayed_from_the_start(bank)


def test_redis_holds_the_same_states(home, redis):
    rows = world.later(days=2)
    with Bank(home) as bank:
        expected = bank.backfill_scores(rows)
    services.move_to_redis(home, redis.url)
    with Bank(home) as bank:
        assert world.scores(bank.score_punctually(rows)) == pytest.approx(expected, 1e-3)
        assert risk_of(bank).snapshot_time >= day(1)


def test_a_refresh_takes_only_the_new_events(bank, monkeypatch):
    bank.ingest(world.table_of(world.later(days=2)))
    taken, connect = [], graph_nodes.connect
    monkeypatch.setattr(
        graph_nodes, "connect", lambda e, *rest: taken.extend(e) or connect(e, *rest)
    )
    bank.refresh(day(1))
    bank.refresh(day(1))
    assert len(taken) == len(world.later(days=1))


def test_erasure_leaves_nothing_of_a_card_in_any_state(home, bank):
    key, before = bank.workspace.hasher.key("card", card(3)), online(bank.workspace)
    left_behind = home / "history/graph_checkpoints/dgnn-0.parquet"
    left_behind.write_bytes(left_behind.with_stem(RELEASE).read_bytes())
    erase_cards(bank.workspace, [card(3)], clock())
    with pytest.raises(NotFoundError):
        risk_of(bank)
    assert not world.files_holding(home, key_text(key)) and not world.files_holding(home, str(key))
    after = online(bank.workspace)
    assert key not in after and any(after[other] != before[other] for other in after)


def test_risks_at_the_end_of_a_day_find_its_defrauded_cards(home, bank):
    rows = world.everything()[-len(world.later()) :]
    bank.ingest(rows.select(world.INPUTS))
    bank.refresh(clock())
    # Only labels give such a merchant away, and the graph reads none.
    rows = rows.filter(pc.field("pattern") != "compromised merchant")
    calendar, hasher = bank.workspace.calendar, bank.workspace.hasher
    days = pd.DataFrame(
        {
            "node_key": [key_text(hasher.key("card", id_)) for id_ in rows["card_id"].to_pylist()],
            "cutoff": [calendar.cutoff(micros(t), 1) for t in rows["event_time"].to_pylist()],
            "is_fraud": rows["is_fraud"].to_numpy(),
        }
    )
    stored = pd.read_parquet(home / "history/graph_embeddings").astype({"cutoff": "int64"})
    rated = days.groupby(["node_key", "cutoff"]).max().reset_index().merge(stored)
    assert roc_auc_score(rated["is_fraud"], rated["risk"]) > 0.85


def test_the_watchlist_shows_the_riskiest_card_by_its_transactions(home, bank, tmp_path):
    bank.score(spree())
    bank.refresh(day(1))
    bank.score([purchase("after", 25)])
    app, out = typer.Typer(), tmp_path / "cards.csv"
    app.command()(watchlist)
    shown = CliRunner().invoke(app, ["--home", str(home), "--days", "1"])
    assert "=s5" in shown.stdout and card(3) not in shown.stdout and "stale" in shown.stderr
    CliRunner().invoke(app, ["--home", str(home), "--top", "9", "--out", str(out)])
    rows = list(csv.DictReader(out.read_text().splitlines()))
    risks = [float(row["risk"]) for row in rows]
    assert len(rows) == 9 and risks == sorted(risks, reverse=True)
    (own,) = (row for row in rows if row["transaction_id_1"] == "'=s5")
    assert own["transaction_id_3"] == "'=s3"
    assert float(own["risk"]) == pytest.approx(risk_of(bank).score)


def test_gcn_lgbm_trains_on_the_states_that_score_reads_and_pins_their_release(home, monkeypatch):
    monkeypatch.setattr(gcn_fit, "STEPS", 20)
    monkeypatch.setattr(trees, "MOST_TREES", 30)
    manifest = world.train_into(home, settings={"graph_embeddings": True}).manifest
    assert manifest.inputs["card_states"]["release"] == RELEASE
    rows = world.later(days=3)
    with Bank(home, "gcn_lgbm") as bank:
        # Of these days, the offline store has the first two.
        bank.ingest(world.table_of(world.later(days=1)))
        bank.refresh(day(1))
        files = Files(world.everything().to_reader, reading=Reading())
        with gather(bank.workspace, files, None, clock(), silent) as (db, material):
            lesson = with_embeddings(prepare(db, bank.workspace, material, 0, silent), silent)
        examples = lesson.examples
        trained_on = examples.gather(lambda frame: frame.card_states)[examples.seq.argsort()]

        with changing_lineup(bank.workspace) as lineup:
            del lineup.models["dgnn"]
        assert RELEASE in releases_in_use(bank.workspace)
        first = len(world.later(days=1))
        answers = bank.score_punctually(rows[first:])
        assert world.scores(answers) == pytest.approx(bank.backfill_scores(rows[first:]), 1e-6)
    at = [feature.name for feature in manifest.features].index("card_risk")
    served = [np.frombuffer(a.features, "<f4")[at : at + 1 + STATE_WIDTH] for a in answers]
    np.testing.assert_array_equal(trained_on[-len(world.later()) :][first : len(rows)], served)
    with pytest.raises(InvalidInputError, match="needs an active dgnn"):
        with_embeddings(lesson, silent)
