"""What both stores must hold to, and what only Redis can get wrong."""

from datetime import timedelta

import pytest
import trustme
from feast import FeatureStore
from hypothesis import given, settings
from hypothesis import strategies as st

from fraudline_featurestore.errors import AlreadyExistsError, NotFoundError, WorkspaceError
from fraudline_featurestore.kernels import cards, merchants
from fraudline_featurestore.kernels.calendar import clock, micros
from fraudline_featurestore.keys import key_text
from fraudline_featurestore.progress import silent
from fraudline_featurestore.store import history
from fraudline_featurestore.store.backup import back_up, restore
from fraudline_featurestore.store.live import CARDS, MERCHANTS, ConflictError
from fraudline_featurestore.store.opening import open_live, open_snapshots
from fraudline_featurestore.store.redis.snapshots import RedisSnapshots
from fraudline_featurestore.store.reports import Outcome
from fraudline_featurestore.workspace import Workspace
from fraudline_scoring.audit import audit
from fraudline_scoring.checkup import check_up
from fraudline_scoring.records import erase_cards, rebuild_state
from fraudline_training.train import MODELS
from tests import services, world
from tests.scoring.test_records import assert_live_equals_backfill
from tests.world import CUT, Bank, card, purchase, scores


@pytest.fixture
def stored_bank(stored_home):
    with Bank(stored_home) as bank:
        yield bank


@pytest.fixture
def redis_home(home, redis):
    services.move_to_redis(home, redis.url)
    return home


def test_a_write_is_seen_inside_and_kept_whole_or_not_at_all(stored_home):
    workspace = Workspace(stored_home)
    for opener, table in ((open_live, CARDS), (open_snapshots, "card_profile")):
        with opener(workspace) as store, opener(workspace) as other:
            with pytest.raises(ZeroDivisionError), store.writing():
                store.put_values(table, [1, 2], [b"a", b"b"])
                assert store.values(table, [2, 3, 1]) == [b"b", b"", b"a"]
                assert other.values(table, [1]) == [b""]
                raise ZeroDivisionError
            with store.writing():
                store.put_values(table, [-3, 4], [b"c", b"d"])
            with store.writing():
                store.put_values(table, [4], [b""])
            assert other.values(table, [1, 2, -3, 4]) == [b"", b"", b"c", b""]


def test_answers_labels_and_ingested_rows_reach_history_once(stored_bank):
    bank, rows, live = stored_bank, world.later(days=1.9), stored_bank.scorer.live
    answers = bank.score(rows[:60] + rows[:2])
    assert answers[60:] == answers[:2] == bank.score(rows[:2])
    assert bank.ingest(world.table_of(rows[50:100])).added == 40
    assert isinstance(bank.score(rows[99:100])[0], AlreadyExistsError)
    for expected in (Outcome.NEW, Outcome.REPEATED):
        assert bank.report(rows[70]["transaction_id"], True, rows[99]["event_time"]) == [expected]
    assert_live_equals_backfill(bank, rows[100:])
    assert (
        not audit(bank.workspace, 500, clock()).differences and len(live.some_decisions(999)) > 200
    )
    assert any(finding.subject == "journal" for finding in check_up(bank.workspace, clock()))

    history.drain(bank.workspace, live, clock() + micros(timedelta(days=8)))
    with bank.workspace.database() as db:
        last = history.attach(db, bank.workspace, live)
        seqs = db.execute(
            "SELECT seq FROM transactions UNION ALL SELECT seq FROM labels ORDER BY 1"
        )
        assert [seq for (seq,) in seqs.fetchall()] == list(range(1, last + 1))
    with pytest.raises(NotFoundError, match="retry window"):
        bank.scorer.decision(rows[0]["transaction_id"])


def test_the_stock_sdk_reads_what_score_wrote_and_materialize_published(stored_bank):
    store = FeatureStore(repo_path=str(stored_bank.workspace.feature_repo))
    stored_bank.score([purchase(card_id="fresh", amount=12.5)])
    store.materialize(CUT, CUT + timedelta(days=1))
    key = {"card_key": key_text(stored_bank.workspace.hasher.key("card", "fresh"))}
    found = store.get_online_features(["card_history:amounts", "card_profile:amount_sum"], [key])
    assert found.to_dict() == {name: [v] for name, v in key.items()} | {
        "amounts": [[12.5]],
        "amount_sum": [12.5],
    }


@pytest.mark.parametrize("model", MODELS)
def test_a_workspace_moves_to_redis_with_its_scores_and_recent_answers(
    trained, tmp_path, redis, model
):
    home, rows = world.copy_home(trained(model), tmp_path / "home"), world.later(days=2.9)
    with Bank(home) as bank:
        answers = bank.score_punctually(rows[:400])
    services.move_to_redis(home, redis.url)
    with Bank(home) as bank:
        assert bank.score(rows[:400]) == answers and not list(home.glob("state/*.db"))
        assert_live_equals_backfill(bank, rows[400:])


def test_erasure_reaches_redis_and_its_log(redis_home, redis):
    with Bank(redis_home) as bank:
        bank.score([purchase("marker-id")])
        bank.report("marker-id", True, CUT + timedelta(hours=2))
        redis.client.config_set("rdbcompression", "no")
        key = str(bank.workspace.hasher.key("card", card(3)))
        assert world.files_holding(redis.folder, key)
        erase_cards(bank.workspace, [card(3)], clock())
        assert_live_equals_backfill(
            bank, [r for r in world.later(days=1) if r["card_id"] != card(3)]
        )
    world.eventually(lambda: len(list(redis.folder.glob("*/*.aof"))) == 1)
    for trace in ("marker-id", key, world.CARD_PREFIX):
        assert not world.files_holding(redis.folder, trace)


def test_a_backup_of_a_redis_workspace_restores_without_redis(redis_home, tmp_path):
    rows = world.later(days=1)
    with Bank(redis_home) as bank:
        answers = bank.score(rows[:100])
        back_up(bank.workspace, tmp_path / "backup", clock())
    restore(tmp_path / "backup", copy := tmp_path / "restored")
    (copy / "fraudline.toml").unlink()
    rebuild_state(Workspace(copy), clock(), silent)
    with Bank(copy) as bank:
        assert bank.score(rows[:100]) == answers
        assert_live_equals_backfill(bank, rows[100:])


def interleaved(bank, rows, meanwhile):
    """Commits `meanwhile` between the first reading for `rows` and its commit."""
    pending, journal = [meanwhile], bank.scorer._journal

    def late_journal(*arguments):
        while pending:
            pending.pop()()
        journal(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bank.scorer, "_journal", late_journal)
        return bank.score(rows)


def test_a_conflict_on_a_card_or_an_id_is_retried(redis_home):
    rows = [purchase("first", 1), purchase("second", 2), purchase("both", 3)]
    with Bank(redis_home) as one, Bank(redis_home) as other:
        expected = one.backfill_scores(rows)
        (second,) = interleaved(one, rows[1:2], lambda: other.score(rows[:1]))
        (both,) = interleaved(one, rows[2:], lambda: other.score(rows[2:]))
        assert [second.score, both.score] == expected[1:] and [both] == other.score(rows[2:])
        live = one.scorer.live
        with pytest.raises(ConflictError), live.writing():
            key = [one.workspace.hasher.key("card", card(3))]
            live.put_states(CARDS, key, live.states(CARDS, key, cards.CARD))
            other.score([purchase("third", 4)])


def test_racing_counts_of_a_merchant_merge_as_the_kernel_would(redis_home, trained, tmp_path):
    days, names = st.lists(st.sampled_from([0, 1, 2, 127, 128, 300]), max_size=3), iter(range(999))
    with (
        Bank(redis_home) as one,
        Bank(redis_home) as other,
        Bank(world.copy_home(trained(), tmp_path / "plain")) as plain,
    ):

        @settings(max_examples=40)
        @given(groups=st.tuples(days, days.filter(bool), days.filter(bool)))
        def check(groups):
            name = f"m{next(names)}"
            before, ours, theirs = (
                [
                    purchase(f"{name}-{g}-{k}", 24 * day + 5, card_id=f"c{g}", merchant_id=name)
                    for k, day in enumerate(group)
                ]
                for g, group in enumerate(groups)
            )
            one.score(before)
            interleaved(one, ours, lambda: other.score(theirs))
            plain.score(before + ours + theirs)
            key = [one.workspace.hasher.key("merchant", name)]
            found = (b.scorer.live.states(MERCHANTS, key, merchants.ACTIVITY) for b in (one, plain))
            assert next(found).tobytes() == next(found).tobytes()

        check()


def test_a_refresh_killed_as_it_copies_gives_stale_marks_until_the_next(redis_home, monkeypatch):
    rows, end = world.later(days=1.9), micros(CUT + timedelta(days=1))
    first_day, settle, calls = len(world.later(days=1)), RedisSnapshots._settle, iter(range(99))
    with Bank(redis_home) as bank:
        bank.score([*rows[:first_day], purchase(card_id="fresh", merchant_id="new")])
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            # The second settling of the second view follows its commit.
            patch.setattr(
                RedisSnapshots, "_settle", lambda self: 1 / (next(calls) - 3) and settle(self)
            )
            bank.refresh(end)
        assert bank.score([purchase("p2", 24, card_id="fresh", merchant_id="new")])[0].stale
        assert_live_equals_backfill(bank, rows[first_day:])


def test_an_emptied_unsafe_or_unnamed_redis_is_refused(redis_home, redis):
    with Bank(redis_home) as bank:
        redis.client.config_set("appendfsync", "everysec")
        with pytest.raises(WorkspaceError, match="`appendfsync always`"):
            bank.scorer.live.prepare_to_serve()
        redis.client.flushall()
        with pytest.raises(WorkspaceError, match="every card would look new"):
            bank.score([purchase()])
    with pytest.raises(WorkspaceError, match="every card would look new"):
        Bank(redis_home)
    (redis_home / "fraudline.toml").unlink()
    with pytest.raises(WorkspaceError, match="Set redis_url"):
        Bank(redis_home)


def test_setting_redis_url_alone_switches_nothing(home):
    (home / "fraudline.toml").write_text('redis_url = "redis://127.0.0.1:1"')
    with pytest.raises(WorkspaceError, match="fraudline rebuild"):
        Bank(home)


def test_a_first_training_goes_straight_to_a_redis_behind_mutual_tls(tmp_path):
    services.require("redis-server")
    authority, port = trustme.CA(), services.free_port()
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        pem := tmp_path / "p"
    )
    flags = (
        "--tls-port",
        port,
        "--tls-cert-file",
        pem,
        "--tls-key-file",
        pem,
        "--tls-ca-cert-file",
        ca,
    )
    url = f"rediss://127.0.0.1:{port}?ssl_ca_certs={ca}&ssl_certfile={pem}"
    (home := tmp_path / "home").mkdir()
    (home / "fraudline.toml").write_text(f'redis_url = "{url}"')
    with services.Redis(tmp_path / "redis", *flags):
        world.train_into(home)
        with Bank(home) as bank:
            rows = world.later(days=1)
            assert bank.backfill_scores(rows) == scores(bank.score(rows))
    assert not list(home.glob("state/*.db"))
