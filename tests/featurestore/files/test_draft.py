import numpy as np
import pyarrow as pa

from fraudline_featurestore.files.draft import draft_schema
from fraudline_featurestore.files.layouts import HANDBOOK
from fraudline_featurestore.files.schema import Schema
from tests.featurestore.files.reading import stage

ROWS = 200


def bank_table():
    random = np.random.default_rng(0)
    fraud = np.arange(ROWS) % 10 == 3
    return pa.table(
        {
            "n": np.arange(ROWS),
            "TxnRef": [f"r{n}" for n in range(ROWS)],
            "Date of birth": random.choice(["1980-01-01", "1990-01-01"], ROWS),
            "Posting Date": ["2024-01-31"] * ROWS,
            "Hour": ["10:30"] * ROWS,
            "Card Number": random.integers(4 * 10**15, 5 * 10**15, ROWS),
            "Cardholder Name": random.choice(["Ann", "Bob"], ROWS),
            "Contact": random.choice(["a@b.org", "c@d.org"], ROWS),
            "Linked": random.integers(4 * 10**15, 5 * 10**15, ROWS),
            "Merchant Name": random.choice(["Shop", "Bar"], ROWS),
            "Amount (EUR)": [f"{cents / 100:.2f} €" for cents in random.integers(1, 9999, ROWS)],
            "MCC": random.choice([5411, 5812], ROWS),
            "Channel": random.choice(["web", "pos"], ROWS),
            "Limit": random.normal(size=ROWS),
            "Fraud?": np.where(fraud, "Yes", "No"),
            "Chargeback Reason": random.choice(["a", "b"], ROWS),
            "Queue": np.where(fraud, random.choice(["x", "y"], ROWS), "z"),
            "Loss": np.where(fraud, random.uniform(1, 9, ROWS), 0),
            "Closed by": [f"agent {n}" if fraud[n] else None for n in range(ROWS)],
        }
    )


def test_a_draft_reads_the_file_and_leaves_out_what_it_should():
    draft = draft_schema(bank_table().to_reader())
    assert Schema.from_toml(draft).columns == (
        *("TxnRef", "Card Number", "Merchant Name", "Posting Date", "Hour", "Amount (EUR)"),
        *("MCC", "Limit", "Channel", "Fraud?"),
    )
    for column in ("Date of birth", "Cardholder Name", "Contact"):
        assert f"'{column}', personal" in draft
    for column in ("Chargeback Reason", "Queue", "Loss", "Closed by"):
        assert f"'{column}', may give away the label" in draft
    assert stage(bank_table(), draft).staged.bad_rows == 0


def test_a_draft_asks_for_what_it_cannot_find():
    table = pa.table({"step": [1, 2], "label": ["ok", "bad"], "x\ny": [None, None]})
    draft = draft_schema(table.to_reader())
    assert '# amount = ""  # Not found; required.' in draft
    assert "# time_unit" in draft and "'ok', 'bad'" in draft
    assert Schema.from_toml(draft + 'amount = "x"').is_fraud == "label"


def test_a_known_layout_is_printed_as_it_is():
    table = pa.table({column: [1] for column in HANDBOOK.columns})
    assert Schema.from_toml(draft_schema(table.to_reader())) == HANDBOOK
