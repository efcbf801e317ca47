"""A schema with fields of its own, and one with no card or merchant, along every path."""

from datetime import date

import numpy as np
import pyarrow as pa
import pytest

from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.kernels.calendar import clock
from fraudline_featurestore.offline.intake import Reading
from fraudline_featurestore.progress import silent
from fraudline_featurestore.workspace import Workspace
from fraudline_training.material import Files
from fraudline_training.train import Course, train
from tests import world
from tests.scoring.test_live import feature
from tests.world import Bank

NUMBERS = ["lat", "lon", "shop_lat", "shop_lon", 'odd "{name}"']
SCHEMA = f"""
time_zone = "{world.ZONE}"
transaction_id = "transaction_id"
event_time = "event_time"
amount = "amount"
is_fraud = "is_fraud"
numbers = ["lat", "lon", "shop_lat", "shop_lon", 'odd "{{name}}"']
categories = ["channel"]
dates = ["born"]
distance = ["lat", "lon", "shop_lat", "shop_lon"]
"""


@pytest.fixture(scope="module")
def table():
    base, rng = world.everything(), np.random.default_rng(0)
    size, fraud = len(base), base["is_fraud"].to_numpy()
    columns = {
        **{name: base[name] for name in ("transaction_id", "event_time", "amount", "is_fraud")},
        **{
            name: np.full(size, at)
            for name, at in zip(NUMBERS, (48.86, 2.35, 51.51, -0.13), strict=False)
        },
        NUMBERS[-1]: pa.array(rng.normal(3 * fraud), mask=rng.random(size) < 0.1),
        "channel": np.where(rng.random(size) < 0.2 + 0.6 * fraud, "web", "shop"),
        "born": [date(1980, 6, 1)] * size,
    }
    return pa.table(columns)


@pytest.fixture(scope="module")
def bank(table, tmp_path_factory):
    home = tmp_path_factory.mktemp("fields")
    files = Files(table.to_reader, reading=Reading(SCHEMA))
    train(Workspace(home), files, Course(until=world.CUT.isoformat()), clock(), silent)
    with Bank(home) as bank:
        yield bank


def request(row):
    numbers = {name: row[name] for name in NUMBERS if row[name] is not None}
    return row | {
        "numbers": numbers,
        "categories": {"channel": row["channel"], "born": "1980-06-01"},
    }


def test_requests_and_files_carry_the_same_raw_fields(bank, table):
    rows = table[-200:]
    expected = bank.backfill_scores(rows)
    answers = bank.score([request(row) for row in rows.to_pylist()])
    assert world.scores(answers) == expected == bank.backfill_scores(rows)
    assert len(set(expected)) > 10
    assert feature(bank, answers[0], "age.born") == 44
    assert feature(bank, answers[0], "distance") == pytest.approx(343.5, abs=1)


def test_only_what_training_always_had_is_required(bank, table):
    row = request(table[-300:].to_pylist()[0])
    (refused,) = bank.score([row | {"numbers": {"lat": 1.0}}])
    assert isinstance(refused, InvalidInputError) and 'numbers["lon"] is required' in str(refused)
    (answer,) = bank.score([row | {"numbers": dict.fromkeys(NUMBERS[:4], 1.0)}])
    assert np.isnan(feature(bank, answer, f"numbers.{NUMBERS[-1]}"))


def test_a_date_must_be_one(bank, table):
    row = request(table[-301:].to_pylist()[0]) | {"categories": {"born": "June"}}
    with pytest.raises(InvalidInputError, match=r'categories\["born"\] must be a date'):
        bank.score([row])
