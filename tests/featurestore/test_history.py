"""Ingest, the drain into Parquet, and snapshots."""

import shutil
from datetime import timedelta

import duckdb
import pyarrow as pa
import pytest

from fraudline_featurestore.errors import InvalidInputError, WorkspaceError
from fraudline_featurestore.kernels.calendar import clock, micros
from fraudline_featurestore.offline import stream
from fraudline_featurestore.progress import silent
from fraudline_featurestore.store import history
from fraudline_featurestore.store.opening import open_live, open_snapshots
from fraudline_featurestore.store.reports import Outcome
from fraudline_scoring.records import rebuild_state
from tests import world
from tests.world import CUT, Bank, purchase


def counts(bank):
    with bank.workspace.database() as db:
        history.attach(db, bank.workspace, bank.scorer.live)
        query = "SELECT count(*), count(DISTINCT transaction_id), (SELECT count(*) FROM labels)"
        return db.execute(f"{query} FROM transactions").fetchone()


def test_ingesting_twice_is_the_same_as_once(bank):
    table, new = world.everything(), len(world.later())
    first, second = bank.ingest(table), bank.ingest(table)
    assert (first.added, first.labels[Outcome.NEW]) == (new, new)
    assert (second.added, second.repeated, second.labels[Outcome.NEW]) == (0, len(table), 0)
    assert counts(bank) == (len(table),) * 3


def test_ingested_rows_leave_the_state_that_scoring_them_would(bank, trained, tmp_path):
    rows, probe = world.later(days=3), [purchase(hours=75)]
    bank.ingest(world.table_of(rows[::-1]))
    with Bank(world.copy_home(trained(), tmp_path / "other")) as other:
        other.score(rows)
        assert other.score_punctually(probe)[0].features == bank.score_punctually(probe)[0].features


def test_too_many_bad_rows_load_nothing(bank):
    before = counts(bank)
    with pytest.raises(InvalidInputError, match="row 2: amount"):
        bank.ingest(world.table_of([purchase(), purchase("p2", amount=None)]))
    assert counts(bank) == before


def test_a_file_of_chargebacks_is_matched_by_id(bank):
    bank.score([purchase()])
    loaded = bank.ingest(pa.table({"transaction_id": ["p1", "unheard-of"]}))
    assert (loaded.labels[Outcome.NEW], loaded.labels[Outcome.UNMATCHED]) == (1, 1)
    assert bank.report("p1", True, purchase()["event_time"].astimezone() + world.DELAY) == [
        Outcome.REPEATED
    ]


def test_a_drain_that_was_killed_is_run_again_without_doubling(bank, monkeypatch):
    rows, _, labels = counts(bank)
    bank.score(world.later()[:5])
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(type(bank.scorer.live), "mark_drained", lambda *_: 1 / 0)
        history.drain(bank.workspace, bank.scorer.live, clock())
    bank.score(world.later()[5:9])
    assert counts(bank) == (rows + 9, rows + 9, labels)
    history.drain(bank.workspace, bank.scorer.live, clock())
    assert counts(bank) == (rows + 9, rows + 9, labels)
    decisions = history.read_parts(history.parts(bank.workspace, "decisions"))
    assert duckdb.sql(
        f"SELECT count(score), min(len(features)) > 50 FROM {decisions}"
    ).fetchone() == (9, True)


def test_a_lost_live_store_is_not_replaced_by_an_empty_one(bank):
    (bank.workspace.state / "live.db").unlink()
    with pytest.raises(WorkspaceError, match="is missing"):
        open_live(bank.workspace)


def test_an_old_copy_of_the_live_store_is_refused_until_it_is_rebuilt(home, trained):
    with Bank(home) as bank:
        answers = bank.score([purchase()])
        history.drain(bank.workspace, bank.scorer.live, clock())
    shutil.copy(trained() / "state/live.db", home / "state")
    with pytest.raises(WorkspaceError, match="older than history"):
        Bank(home)
    rebuild_state(bank.workspace, clock(), silent)
    with Bank(home) as bank:
        assert bank.score([purchase()]) == answers


def snapshots(bank):
    """The published rows, and the latest version of each row in history."""
    parts = history.read_parts(history.parts(bank.workspace, "card_profile"))
    offline = duckdb.sql(
        f"""SELECT card_key, epoch_us(cutoff), count, amount_sum FROM {parts}
        QUALIFY created = max(created) OVER (PARTITION BY card_key, cutoff) ORDER BY ALL"""
    ).fetchall()
    keys = [bank.workspace.hasher.key("card", world.card(k)) for k in range(150)]
    with open_snapshots(bank.workspace) as store:
        return store.values("card_profile", keys), offline


def test_snapshots_depend_on_the_events_and_not_on_when_they_came(
    bank, trained, tmp_path, monkeypatch
):
    rows, end = world.later(days=4), micros(CUT + timedelta(days=4))
    bank.score(rows)
    bank.refresh(end)
    monkeypatch.setattr(stream, "CHUNK_ROWS", 97)
    with Bank(world.copy_home(trained(), tmp_path / "other")) as other:
        other.score_punctually([row for k, row in enumerate(rows) if k % 9])
        other.score(rows[::9])
        other.refresh(end)
        other.refresh(end)
        assert snapshots(other) == snapshots(bank)


def test_a_refresh_that_was_killed_publishes_nothing(bank, monkeypatch):
    before, end = snapshots(bank)[0], micros(CUT + timedelta(days=1))
    bank.score(world.later(days=1))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(type(open_snapshots(bank.workspace)), "put_mark", lambda *_: 1 / 0)
        bank.refresh(end)
    assert snapshots(bank)[0] == before
    bank.refresh(end)
    online, offline = snapshots(bank)
    assert online != before and len(offline) == len(set(offline))
