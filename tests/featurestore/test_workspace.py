import json
import sqlite3
import stat

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fraudline_featurestore.errors import InvalidInputError, WorkspaceError
from fraudline_featurestore.files import cells
from fraudline_featurestore.files.layouts import CANONICAL
from fraudline_featurestore.keys import NO_KEY, Hasher, key_number, key_text
from fraudline_featurestore.offline.intake import Reading
from fraudline_featurestore.store.opening import open_live
from fraudline_featurestore.workspace import Workspace


def test_cards_and_merchants_share_keys_only_as_accounts():
    apart, together = Hasher(b"k"), Hasher(b"k", accounts=True)
    assert apart.key("card", "7") != apart.key("merchant", "7")
    assert together.key("card", "7") == together.key("merchant", "7")
    assert apart.key("card", "7") not in (apart.key("card", "07"), Hasher(b"j").key("card", "7"))
    assert apart.key("card", " ") == NO_KEY


def test_keys_never_change():
    # Stored state is found by them.
    key = Hasher(b"a fixed secret").key("card", "4556000000000003")
    assert key_text(key) == "56101ae5b07e2bb8" and key_number(key_text(key)) == key


@given(st.text("0142.- NAe\u0301\t", max_size=6) | st.sampled_from(cells.MISSING_WORDS))
def test_text_is_tidied_alike_in_requests_and_files(text):
    column = pa.array([text])
    assert cells.one_id(text) == (cells.as_id(column, "id", 0)[0].as_py() or "")
    assert cells.one_category(text) == (cells.as_category(column)[0].as_py() or "")


def test_the_key_file_is_private(home):
    assert stat.S_IMODE((home / "hash.key").stat().st_mode) == 0o600


def test_a_key_from_the_settings_is_never_written(tmp_path, monkeypatch):
    monkeypatch.setenv("FRAUDLINE_HASH_KEY", "sixteen-characters-or-more")
    Workspace(tmp_path).adopt(CANONICAL)
    assert Workspace(tmp_path).hasher.key("card", "1")
    assert not any(
        b"sixteen" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()
    )


def test_a_wrong_or_lost_key_is_refused(home):
    (home / "hash.key").write_text("another key")
    with pytest.raises(WorkspaceError, match="not the one"):
        Workspace(home).hasher.key("card", "1")
    (home / "hash.key").unlink()
    with pytest.raises(WorkspaceError, match="missing"):
        Workspace(home).hasher.key("card", "1")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("retry_windw = '1d'", "retry_windw"),
        ("retry_window = 'soon'", "not a duration"),
        ("=", "Cannot read"),
    ],
)
def test_bad_settings_are_named(tmp_path, text, cause):
    (tmp_path / "fraudline.toml").write_text(text)
    with pytest.raises(InvalidInputError, match=cause):
        Workspace(tmp_path)


def test_the_environment_overrides_the_file(tmp_path, monkeypatch):
    (tmp_path / "fraudline.toml").write_text("retry_window = '1d'\nlabel_maturity = '3d'")
    monkeypatch.setenv("FRAUDLINE_RETRY_WINDOW", "2d")
    settings = Workspace(tmp_path).settings
    assert (settings.retry_window.days, settings.label_maturity.days) == (2, 3)


def test_a_later_format_is_refused(home):
    sqlite3.connect(home / "state" / "live.db").execute(
        "PRAGMA user_version = 99"
    ).connection.close()
    with pytest.raises(WorkspaceError, match="format 99"):
        open_live(Workspace(home))
    facts = home / "workspace.json"
    facts.write_text(json.dumps(json.loads(facts.read_text()) | {"format": 99}))
    with pytest.raises(WorkspaceError, match="format 99"):
        Workspace(home).hasher.key("card", "1")


def test_a_workspace_keeps_its_one_time_zone(home):
    headers = ["event_time", "amount"]
    assert Reading().schema_for(headers, Workspace(home)).time_zone == "America/New_York"
    with pytest.raises(InvalidInputError, match="not Europe/Paris"):
        Reading(time_zone="Europe/Paris").schema_for(headers, Workspace(home))
