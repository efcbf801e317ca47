from datetime import UTC, datetime
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.files import cells
from fraudline_featurestore.files.layouts import HANDBOOK, SPARKOV
from fraudline_featurestore.files.staging import stage_labels
from fraudline_featurestore.sql import scratch_database
from tests.featurestore.files.reading import CARD, HASHER, canonical, saved, stage, stage_columns

SPARKOV_CSV = f"""\
,trans_date_trans_time,cc_num,merchant,category,amt,first,gender,lat,long,city_pop,dob,trans_num,\
merch_lat,merch_long,is_fraud
0,2019-01-01 00:00:18,{CARD},"Kub, Mann",misc_net,4.97,Ann,F,36.5,-81.25,3495,1970-01-11,t1,36,-82,1
"""


def test_a_staged_row_has_every_column_of_an_event(tmp_path):
    table = stage(saved(tmp_path, SPARKOV_CSV)).table
    assert table.schema.types[1:-3] == SPARKOV.fields.columns.types
    assert table.column_names[1:-3] == SPARKOV.fields.columns.names
    assert table.to_pylist() == [
        {
            "row": 0,
            "transaction_id": "t1",
            "card": HASHER.key("card", CARD),
            "merchant": HASHER.key("merchant", "Kub, Mann"),
            "event_time": datetime(2019, 1, 1, 0, 0, 18, tzinfo=UTC),
            "amount": 4.97,
            "category": "misc_net",
            "numbers.lat": 36.5,
            "numbers.long": -81.25,
            "numbers.merch_lat": 36,
            "numbers.merch_long": -82,
            "numbers.city_pop": 3495,
            "dates.dob": 10,
            "categories.gender": "F",
            "is_fraud": True,
            "known_time": datetime(2019, 1, 8, 0, 0, 18, tzinfo=UTC),
            "error": None,
        }
    ]


def test_a_time_in_four_columns_and_a_card_in_two(tmp_path):
    text = (
        "User,Card,Year,Month,Day,Time,Amount,Merchant Name,MCC\n3,1,2002,9,1,06:21,$5,-72,5411.0"
    )
    result = stage(saved(tmp_path, text))
    assert result["event_time"] == [datetime(2002, 9, 1, 6, 21, tzinfo=UTC)]
    assert (result["card"], result["category"]) == ([HASHER.key("card", "3:1")], ["5411"])


def test_steps_are_hours_on_the_local_clock():
    table = pa.table({"step": [7], "amount": [1], "nameOrig": ["a"], "nameDest": ["b"]})
    assert stage(table, zone="Europe/Paris")["event_time"] == [datetime(2018, 1, 1, 6, tzinfo=UTC)]


def test_frames_stage_like_text():
    text = {
        "card_id": ["12", None, None],
        "event_time": ["2024-01-31 10:00", "2024-01-31 11:00", None],
        "amount": ["4.97", "1.25", None],
        "category": ["food", None, None],
        "is_fraud": ["1", None, None],
    }
    frame = pd.DataFrame(text).astype({"card_id": float, "category": "category"})
    frame["event_time"] = pd.to_datetime(frame["event_time"])
    frame["amount"] = frame["amount"].astype("float32")
    frame["is_fraud"] = pd.array([True, None, None], "boolean")
    polars = pl.DataFrame(text | {"amount": [Decimal("4.97"), Decimal("1.25"), None]})
    polars = polars.with_columns(pl.col("category").cast(pl.Categorical))
    expected = stage(pa.table(text)).table
    assert expected.num_rows == 2
    assert stage(frame).table == expected
    assert stage(polars).table == expected


def test_a_column_of_lists_is_refused():
    with pytest.raises(InvalidInputError, match="'amount' holds list"):
        stage_columns(amount=[[1.0]])


def test_missing_ids_are_stable_hashes_with_occurrence_numbers(monkeypatch):
    monkeypatch.setattr(cells, "BATCH_ROWS", 2)
    ids = stage_columns(
        transaction_id=["", "t", "", "", ""], amount=[1, 1, 2, 1, 1], is_fraud=[0, 0, 0, 1, 0]
    )["transaction_id"]
    # Stored histories hold these ids, so the hash must never change.
    digest = "269940fbc03bce2aa0ba40c3"
    assert [ids[n] for n in (0, 1, 3, 4)] == [f"{digest}-1", "t", f"{digest}-2", f"{digest}-3"]
    assert not ids[2].startswith(digest)


def test_bad_rows_keep_their_place_and_hide_card_numbers():
    result = stage_columns(
        canonical('numbers = ["n"]'),
        amount=["1", f"x{CARD}", "1", "1", "1", "1"],
        n=["", "1", "1e31", "x", "1", "1"],
        card_id=["", "c", "c", "c", "c" * 257, "c"],
        category=["", "a", "a", "a", "a", "a" * 257],
    )
    assert result["error"] == [
        None,
        "amount: is not a number (x[digits])",
        "n: is beyond 1e+30",
        "n: is not a number (x)",
        "card_id: is longer than 256 characters",
        "category: is longer than 256 characters",
    ]
    assert (result.staged.rows, result.staged.bad_rows, result.staged.has_labels) == (6, 5, False)
    result.staged.require_usable(5 / 6)
    with pytest.raises(InvalidInputError, match=r"(?s)5 of 6 rows.*row 2: amount"):
        result.staged.require_usable(0.5)


def labels(columns, stored=None):
    with scratch_database() as db:
        stage_labels(db, pa.table(columns).to_reader(), "Asia/Tokyo", stored=stored)
        return [tuple(row.values()) for row in db.sql("FROM reports").to_arrow_table().to_pylist()]


def test_a_chargeback_file_lists_frauds():
    rows = labels(
        {"Transaction ID": ["007", "", "8"], "chargeback_date": ["2024-03-02"] * 2 + [""]}
    )
    assert rows[0] == (0, "007", True, datetime(2024, 3, 1, 15, tzinfo=UTC), None)
    assert [row[-1] for row in rows[1:]] == [
        "Transaction ID: is missing",
        "chargeback_date: is missing",
    ]


def test_a_label_file_may_use_the_stored_schemas_names():
    rows = labels({"TRANSACTION_ID": [1, 2], "TX_FRAUD": [0, 1]}, HANDBOOK)
    assert rows == [(0, "1", False, None, None), (1, "2", True, None, None)]


def test_verdicts_under_another_name_are_not_taken_for_frauds():
    with pytest.raises(InvalidInputError, match="'confirmed_fraud' may hold verdicts"):
        labels({"transaction_id": ["a"], "confirmed_fraud": [0]})
