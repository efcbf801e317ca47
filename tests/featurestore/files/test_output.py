import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.files.output import check_output, write_scores

IDS = ["007", "=1+1", " @x", "-12", '-a,"b"\n']
SCORES = pa.record_batch({"transaction_id": IDS, "score": [0.25, None, 1e-9, 1.0, 0.0]})


def test_parquet_and_json_lines_are_exact(tmp_path):
    assert write_scores([SCORES, SCORES], tmp_path / "a.parquet") == 10
    assert pq.read_table(tmp_path / "a.parquet").to_pylist() == SCORES.to_pylist() * 2
    write_scores([SCORES], tmp_path / "a.jsonl")
    lines = (tmp_path / "a.jsonl").read_text().splitlines()
    assert list(map(json.loads, lines)) == SCORES.to_pylist()


@pytest.mark.parametrize(("name", "delimiter"), [("a.csv", ","), ("a.TSV", "\t")])
def test_a_spreadsheet_runs_no_formula(tmp_path, name, delimiter):
    write_scores([SCORES], tmp_path / name)
    with (tmp_path / name).open(newline="") as file:
        rows = list(csv.DictReader(file, delimiter=delimiter))
    assert [r["transaction_id"] for r in rows] == ["007", "'=1+1", "' @x", "-12", "'" + IDS[4]]
    assert [float(r["score"]) if r["score"] else None for r in rows] == SCORES[1].to_pylist()


def test_no_rows_still_have_a_header(tmp_path):
    assert write_scores([SCORES.slice(0, 0)], tmp_path / "a.csv") == 0
    assert (tmp_path / "a.csv").read_text() == "transaction_id,score\n"


def test_an_interruption_leaves_the_old_file(tmp_path):
    def interrupted():
        yield SCORES
        raise KeyboardInterrupt

    path = tmp_path / "a.csv"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_scores(interrupted(), path)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


@pytest.mark.parametrize("name", ["a.xlsx", "absent/a.csv", "folder.csv"])
def test_paths_that_cannot_be_written(tmp_path, name):
    (tmp_path / "folder.csv").mkdir()
    with pytest.raises(InvalidInputError):
        check_output(tmp_path / name)
