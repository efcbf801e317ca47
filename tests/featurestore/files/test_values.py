from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest

from fraudline_featurestore.errors import InvalidInputError
from tests.featurestore.files.reading import CARD, HASHER, canonical, stage_columns

MOMENT = datetime(2024, 1, 31, 14, 5, tzinfo=UTC)


def test_number_spellings():
    spellings = {
        "1234.5": 1234.5,
        "1,234.50": 1234.5,
        "1.234,50": 1234.5,
        "1\u00a0234,5": 1234.5,
        "1'234.5": 1234.5,
        "12,34,567.5": 1234567.5,
        "1.234.567": 1234567,
        "0,125": 0.125,
        ".5": 0.5,
        "+7": 7,
        "1.5E+3": 1500,
        "$134.09": 134.09,
        "$-100.00": -100,
        "-$100": -100,
        "($1,200.00)": -1200,
        "12.5-": -12.5,
        "\u221212.5": -12.5,
        "12,50 $": 12.5,
        "\uff14\uff0e\uff15": 4.5,
    }
    assert stage_columns(amount=list(spellings))["amount"] == list(spellings.values())


def test_what_is_not_an_amount_is_a_bad_row():
    bad = ["about 5", "5 CR", "1,2,3", "1.2.3", "12 34", "5$5", "--5", "(5", "inf", "1e16", "1_0"]
    result = stage_columns(amount=[*bad, "1e999", "#DIV/0!", "NaN", "", "$", "-", "."])
    assert all(error.startswith("amount: ") for error in result["error"])


@pytest.mark.parametrize(
    ("amounts", "first"),
    [
        (["1.234", "2.5"], 1.234),
        (["1.234", "2,5"], 1234),
        (["1,234", "2.5"], 1234),
        (["1,234", "2,5"], 1.234),
    ],
)
def test_the_rest_of_the_column_settles_three_digits(amounts, first):
    assert stage_columns(amount=amounts)["amount"][0] == first


@pytest.mark.parametrize("amounts", [["7", "1.234"], ["7", "1,234", "2.5", "2,5"]])
def test_three_digits_that_nothing_settles_are_refused(amounts):
    with pytest.raises(InvalidInputError, match=r"'amount'.*row 2.*decimal_mark"):
        stage_columns(amount=amounts)


def test_a_stated_decimal_mark_holds_unless_the_file_disproves_it():
    comma = canonical('decimal_mark = ","')
    assert stage_columns(comma, amount=["1.234"])["amount"] == [1234]
    with pytest.raises(InvalidInputError, match=r"states ','.*row 2"):
        stage_columns(comma, amount=["1.234", "2.5"])


def test_mixed_currencies_are_refused():
    with pytest.raises(InvalidInputError, match=r"mixes currencies.*row 2"):
        stage_columns(amount=["$5", "5 EUR"])


@pytest.mark.parametrize(
    "spellings",
    [
        ["2024-01-31 14:05", "2024-01-31T14:05:00", "2024-01-31 14:05:00.000"],
        [
            *("2024-01-31T14:05:00Z", "2024-01-31 15:05:00+01:00", "2024-01-31T08:35-0530"),
            *("2024-01-31 14:05:00 UTC", "2024-01-31 16:05:00.000000000+02", "2024/1/31 14:05"),
            *("31 Jan 2024 14:05", "31-JAN-24 14:05", "January 31, 2024 2:05 PM"),
            *("Wed, 31 Jan 2024 14:05:00 GMT", "31JAN2024:14:05:00", "20240131140500"),
            *("20240131T140500Z", "1706709900", "1706709900000", "1706709900.0"),
            *("31/01/2024 14:05", "31.01.2024 14:05:00", "31/1/24 14:05"),
        ],
        ["1/31/2024 2:05 PM", "01-31-24 14:05", "1/31/2024, 2:05:00\u202fpm"],
        [1706709900, 1706709900000, 1706709900000000, 20240131140500],
    ],
)
def test_time_spellings(spellings):
    times = stage_columns(event_time=spellings)["event_time"]
    assert dict(zip(spellings, times, strict=True)) == dict.fromkeys(spellings, MOMENT)


def test_twelve_o_clock_and_fractions():
    spellings = ["31 Jan 2024 12:05 AM", "31 Jan 2024 12:05:01.25 PM", "31 Jan 2024"]
    times = [str(time.time()) for time in stage_columns(event_time=spellings)["event_time"]]
    assert times == ["00:05:00", "12:05:01.250000", "00:00:00"]


def test_what_is_not_a_time_is_a_bad_row():
    bad = ["2024-02-30", "2024-01-31 25:00", "31 Jan 2024 14:05 PM", "soon", "infinity", "45322.5"]
    bad += ["2024-01-31 10:00 EST", "1969-12-31", "9999-12-31", "10:00", "", "1e300", "0000-00-00"]
    result = stage_columns(event_time=bad)
    assert all(error.startswith("event_time: ") for error in result["error"])
    assert set(result["event_time"]) == {None}


@pytest.mark.parametrize(
    "dates",
    [["01/02/2024"], ["01/02/2024", "13/02/2024", "02/13/2024"], ["24/01/31"], ["05/05/24"]],
)
def test_dates_of_unknown_order_are_refused(dates):
    with pytest.raises(InvalidInputError, match=r"'event_time'.*row 1.*date_order"):
        stage_columns(event_time=dates)


@pytest.mark.parametrize(
    ("settings", "dates", "first"),
    [
        ("", ["01/02/2024", "13/02/2024"], date(2024, 2, 1)),
        ("", ["01/02/2024", "02/13/2024"], date(2024, 1, 2)),
        ("", ["05/05/2024"], date(2024, 5, 5)),
        ('date_order = "month-first"', ["01/02/2024"], date(2024, 1, 2)),
        ('date_order = "year-first"', ["24/01/31"], date(2024, 1, 31)),
        ('time_unit = "days"\ntime_origin = 1899-12-30', ["45322.5"], date(2024, 1, 31)),
    ],
)
def test_date_order_is_proven_or_stated(settings, dates, first):
    assert stage_columns(canonical(settings), event_time=dates)["event_time"][0].date() == first


def test_a_stated_date_order_that_the_file_disproves_is_refused():
    with pytest.raises(InvalidInputError, match=r"states 'day-first'.*row 2"):
        stage_columns(canonical('date_order = "day-first"'), event_time=["1/2/2024", "1/13/2024"])


@pytest.mark.parametrize(
    "times",
    [
        ["2024-01-31 09:05"],
        ["31 Jan 2024 09:05", "2024-01-31 14:05Z", "1706709900"],
        pa.array([datetime.fromisoformat("2024-01-31 09:05")], pa.timestamp("ns")),
        pa.array([MOMENT], pa.timestamp("ns", "Asia/Tokyo")),
    ],
)
def test_the_zone_applies_only_to_times_without_one(times):
    assert set(stage_columns(zone="America/New_York", event_time=times)["event_time"]) == {MOMENT}


@pytest.mark.parametrize(
    "born",
    [
        ["1962-01-19"],
        ["19-Jan-62", "1/19/62", "19620119"],
        [date(1962, 1, 19)],
        [19620119],
        pa.array([datetime(1962, 1, 18, 15, tzinfo=UTC)], pa.timestamp("s", "Asia/Tokyo")),
    ],
)
def test_dates_are_days_since_1970(born):
    result = stage_columns(canonical('dates = ["born"]'), born=born)
    assert set(result["dates.born"]) == {(date(1962, 1, 19) - date(1970, 1, 1)).days}


@pytest.mark.parametrize(
    "cards",
    [
        [CARD, f" {CARD} ", f"{CARD}.0"],
        [int(CARD)],
        [float(CARD)],
        [Decimal(CARD)],
        pa.array([CARD]).dictionary_encode(),
        pa.array([CARD], pa.string_view()),
        pa.array([CARD.encode()]),
    ],
)
def test_an_id_is_the_same_card_in_every_type(cards):
    assert set(stage_columns(card_id=cards)["card"]) == {HASHER.key("card", CARD)}


def test_ids_stay_as_written():
    ids = ["007", "7", "-4631556291905595291", "-4631556291905595292", "12e45", "1.5"]
    result = stage_columns(merchant_id=[*ids, "", "NULL"], transaction_id=[*ids, "a", "b"])
    assert result["merchant"] == [*(HASHER.key("merchant", text) for text in ids), 0, 0]
    assert result["transaction_id"][:-2] == ids


@pytest.mark.parametrize(
    "cards",
    [
        ["2.70319E+15"],
        ["2,70319E+15"],
        [4.1e18],
        pa.array([123456789.0], pa.float32()),
        [f"41111111111111{n}0" for n in range(10)],
    ],
)
def test_rounded_ids_are_refused_without_showing_them(cards):
    with pytest.raises(InvalidInputError, match=r"'card_id' were rounded.*row 1.*as text") as info:
        stage_columns(card_id=cards)
    assert "70319" not in str(info.value) and "4111" not in str(info.value)


def test_label_spellings():
    spellings = dict.fromkeys(["1", "1.0", "Yes", "TRUE", "Fraud", "t"], True)
    spellings |= dict.fromkeys(["0", "0,0", "no", "False", "Safe", "Non-Fraud", "f"], False)
    spellings |= dict.fromkeys(["", "Not reviewed", "NaN"])
    assert stage_columns(is_fraud=list(spellings))["is_fraud"] == list(spellings.values())


@pytest.mark.parametrize("labels", [["0", "suspect"], ["N", "F"], [0, 2], [1, -1], [0.0, 0.5]])
def test_an_unknown_label_is_refused(labels):
    with pytest.raises(InvalidInputError, match=r"'is_fraud'.*row 2.*fraud_words"):
        stage_columns(is_fraud=labels)


def test_a_schema_adds_label_words():
    words = canonical('fraud_words = ["F", "it\'s bad"]\nunlabelled_words = ["-1"]')
    result = stage_columns(words, is_fraud=["f", "N", "-1", "It's bad"])
    assert result["is_fraud"] == [True, False, None, True]


def test_known_time_is_the_column_or_else_the_delay_and_never_early():
    known = ["2024-02-01 14:05", "", "2024-01-01", "later"]
    result = stage_columns(
        canonical('label_delay = "7d"'), event_time=[MOMENT] * 4, known_time=known
    )
    assert result["known_time"][:3] == [MOMENT + timedelta(days=n) for n in (1, 7, 0)]
    assert result["error"][3].startswith("known_time: ")
    assert stage_columns(is_fraud=[1])["known_time"] == [None]
