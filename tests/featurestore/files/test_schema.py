from datetime import timedelta

import pytest

from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.files.layouts import (
    CANONICAL,
    LAYOUTS,
    PAYSIM,
    SPARKOV,
    TRANSFERS,
    choose_schema,
    is_label_file,
)
from fraudline_featurestore.files.schema import Schema, parse_duration
from tests.featurestore.files.reading import CARD

OWN = 'time_zone = "Europe/Paris"\nevent_time = "when"\namount = "sum"\ncard_id = "pan"\n'


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts_are_recognised_and_round_trip(layout):
    headers = ["", *(column.upper().replace("_", " ") for column in layout.columns), "other"]
    assert choose_schema(headers) == layout
    assert choose_schema([c for c in layout.columns if c != layout.is_fraud]) == layout
    assert Schema.from_toml(layout.to_toml()) == layout
    assert Schema.model_validate_json(layout.model_dump_json()) == layout


def test_the_stored_schema_is_preferred():
    assert choose_schema(TRANSFERS.columns, stored=PAYSIM) == PAYSIM
    own = Schema.from_toml(OWN)
    assert choose_schema(["When", "Sum", "PAN"], stored=own) == own
    assert choose_schema(SPARKOV.columns, stored=own) == SPARKOV


@pytest.mark.parametrize("given", [None, "canonical"])
def test_a_canonical_table_takes_the_stored_fields(given):
    schema = choose_schema(["event_time", "amount", "card_id", "lat"], given, SPARKOV)
    assert schema.card_id == ("card_id",)
    assert (schema.fields, schema.label_delay) == (SPARKOV.fields, SPARKOV.label_delay)


@pytest.mark.parametrize(
    ("headers", "given", "message"),
    [
        (["Time", "Amount", "Shop"], None, "fraudline schema FILE"),
        ([c for c in SPARKOV.columns if c != "cc_num"], None, "sparkov, also needs 'cc_num'"),
        ([CARD, "2024-01-31"], None, r"columns '\[digits\]'"),
        (["when", "sum", "pan"], OWN + 'numbers = ["typo"]', "needs 'typo'"),
        (["when"], "my/schema.toml", "neither a schema in TOML nor a layout"),
    ],
)
def test_headers_that_fit_nothing(headers, given, message):
    with pytest.raises(InvalidInputError, match=message):
        choose_schema(headers, given)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('event_time = "a"\namount = "b"', "must state time_zone"),
        (OWN.replace("Paris", "Nowhere"), "not an IANA zone"),
        (OWN + "colour = 1", "colour is not a schema key"),
        (OWN + "label_delay = 7", "not a duration"),
        (OWN + 'is_fraud = "y"\nnumbers = ["Y"]', "gives away the label"),
        (OWN + 'categories = ["pan"]', "only stored hashed"),
        (OWN + 'time_unit = "hours"', "go together"),
        (OWN + 'distance = ["a", "b", "c", "d"]', "listed in numbers"),
        (OWN + "amount =", "not valid TOML"),
    ],
)
def test_faulty_schemas(text, message):
    with pytest.raises(InvalidInputError, match=message):
        Schema.from_toml(text)


def test_durations():
    hours = [parse_duration(text) / timedelta(hours=1) for text in ("7d", "12h", "30m", "0")]
    assert hours == [168, 12, 0.5, 0]
    for text in ("7", "-1d", "", "999999999w"):
        with pytest.raises(InvalidInputError):
            parse_duration(text)


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        (["transaction_id"], True),
        (["transaction_id", "is_fraud"], True),
        (["trans_num", "chargeback_date", "amount", "reason"], True),
        (["transaction_id", "amount"], False),
        (["transaction_id", "card", "shop", "when", "sum", "is_fraud"], False),
        (["transaction_id", "event_time", "amount", "known_time"], False),
        (CANONICAL.columns, False),
        (["is_fraud", "known_time"], False),
    ],
)
def test_label_files_are_told_from_transactions(headers, expected):
    assert is_label_file(headers, SPARKOV) is expected
