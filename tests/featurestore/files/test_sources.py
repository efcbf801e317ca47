import bz2
import gzip
import json
import zipfile
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.files import piping
from fraudline_featurestore.files.headers import FAULT
from fraudline_featurestore.files.sources import open_files
from tests.featurestore.files.reading import CARD, saved, stage

HEADERS = ["card_id", "event_time", "amount", "category", "is_fraud"]
ROWS = [
    ["007", datetime.fromisoformat("2024-01-31 10:00:01"), 1.234, "café", 0],
    ["4111111111111111123", datetime.fromisoformat("2024-02-01 00:00:00"), -1200.5, "fuel", 1],
    ["007", datetime.fromisoformat("2024-02-02 23:59:59"), 3.0, "fuel", 0],
]
TABLE = pa.table(dict(zip(HEADERS, zip(*ROWS, strict=True), strict=True)))
LINES = [",".join(map(str, row)) for row in [HEADERS, *ROWS]]
CSV = "\n".join(LINES) + "\n"
FORMS = {
    "plain": CSV,
    "bom and crlf": "\ufeff" + CSV.replace("\n", "\r\n"),
    "mixed line ends": CSV.replace("\n", "\r", 1).replace("\n", "\r\n", 1).rstrip(),
    "tabs": CSV.replace(",", "\t"),
    "bars": CSV.replace(",", "|"),
    "decimal comma": CSV.replace(",", ";").replace(".", ","),
    "spaces": CSV.replace(",", ", "),
    "quotes": "\n".join('"' + line.replace(",", '","') + '"' for line in LINES),
    "header words": CSV.replace(LINES[0], "Card ID,EVENT TIME ,Amount,Category,Is Fraud?"),
    "index": "\n".join(f"{n or ''},{line}" for n, line in enumerate(LINES)),
    "title": f"sep=,\nCard report\nExported:,2024-03-01\n\n,,,,\n{CSV}",
    "empty rows": "\n\n,,,,\n  \n".join(LINES) + "\n,,,,,,,\n",
    "trailing delimiter": "\n".join([LINES[0], *(f"{line}," for line in LINES[1:])]),
    "columns reversed": "\n".join(",".join(reversed(line.split(","))) for line in LINES),
    "line break in a note": "\n".join(f'{line},"a, b\nc"' for line in LINES),
}


@pytest.fixture(scope="module")
def expected():
    return stage(TABLE).table


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for n, row in enumerate(rows):
                sheet.write_row(n, 0, row)
    return path


@pytest.mark.parametrize("form", FORMS)
def test_delimited_forms(tmp_path, expected, form):
    assert stage(saved(tmp_path, FORMS[form], "[it's] *.CSV")).table == expected


def test_compressed_files(tmp_path, expected):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(CSV.encode()))
    (tmp_path / "a.csv.bz2").write_bytes(bz2.compress(CSV.encode()))
    (tmp_path / "a.csv.zst").write_bytes(pa.compress(CSV.encode(), "zstd", asbytes=True))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", CSV)
    for path in tmp_path.iterdir():
        assert stage(path).table == expected


def test_json_lines(tmp_path, expected):
    lines = [json.dumps(row, default=str) for row in TABLE.to_pylist()]
    assert stage(saved(tmp_path, "\n\n".join(lines), "a.jsonl")).table == expected
    first = '{"event_time": "2024-01-31", "amount": 1.234}'
    result = stage(saved(tmp_path, "\n".join([first, '{"amount": ', "[1]", lines[2]]), "a.jsonl"))
    assert result["error"] == [None, *["the line is not a JSON object"] * 2, None]
    assert (result["amount"][0], result["is_fraud"][3]) == (1.234, False)


def test_workbooks(tmp_path, expected):
    path = workbook(tmp_path / "a.xlsx", Notes=[["Hello"]], Data=[["Title"], [], HEADERS, *ROWS])
    assert stage(path).table == expected
    workbook(path, January=[HEADERS, *ROWS], February=[HEADERS, [int(CARD), *ROWS[0][1:]]])
    assert stage(path, sheet="January").table == expected
    for sheet, message in [(None, "--sheet"), ("May", "no sheet"), ("February", "rounded")]:
        with pytest.raises(InvalidInputError, match=message):
            stage(path, sheet=sheet)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_an_encoding_needs_naming(tmp_path, expected, encoding):
    path = saved(tmp_path, CSV, encoding=encoding)
    with pytest.raises(InvalidInputError, match=r"Line [12] .*--encoding"):
        stage(path)
    assert stage(path, encoding=encoding).table == expected


def test_a_fault_far_into_a_file_is_not_taken_for_its_end(tmp_path):
    text = LINES[0] + f"\n{LINES[2]}" * 80_000
    with pytest.raises(InvalidInputError, match="Line 80002 "):
        stage(saved(tmp_path, f"{text}\n{LINES[1]}", encoding="cp1252"))
    (tmp_path / "cut.csv.gz").write_bytes(gzip.compress(text.encode())[:-20])
    with pytest.raises(InvalidInputError, match="cannot be read"):
        stage(tmp_path / "cut.csv.gz")


def test_malformed_lines_keep_their_place(tmp_path):
    good = LINES[3]
    lines = [LINES[0], good, f"x,{CARD},1", good, f"a,{CARD},b,c,d,e", good]
    lines += [good.replace("fuel", '"fuel'), good, good.replace("fuel", 'fuel"'), good]
    path = saved(tmp_path, "\n".join(lines))
    errors = stage(path)["error"]
    assert [n for n, error in enumerate(errors) if error is None] == [0, 2, 4, 8]
    assert "fewer cells" in errors[1] and "more cells" in errors[3] and "quote" in errors[7]
    with open_files([path]) as reader:
        assert CARD not in str(reader.read_all().to_pylist())


def test_a_quote_that_never_closes_loses_no_row(tmp_path):
    text = "\n".join([LINES[0], *[LINES[3]] * 3, f'"{LINES[3]}', *[LINES[3]] * 2])
    staged = stage(saved(tmp_path, text)).staged
    assert (staged.rows, staged.bad_rows) == (6, 3)
    with pytest.raises(InvalidInputError, match=r"Row 4 .* quote that is never closed"):
        stage(saved(tmp_path, text + f"\n{LINES[2]}" * 100_000))


@pytest.mark.parametrize("size", [97, 128, 151])
def test_where_a_file_is_cut_into_pieces_changes_nothing(tmp_path, monkeypatch, size):
    notes = ['"a\r\n\r\né ""b""\r\nc"', '5" disk', '"x\r\n"']
    lines = [f"{line},{note}" for line in LINES[1:] for note in notes]
    path = saved(tmp_path, "\r\n".join([f"{LINES[0]},note", *lines, "short", '"open', "x"]))
    with open_files([path]) as reader:
        whole = reader.read_all()
    monkeypatch.setattr(piping, "PIECE_BYTES", size)
    with open_files([path]) as reader:
        assert reader.read_all() == whole
    assert (whole.num_rows, whole[FAULT].null_count) == (12, 9)


def test_a_folder_of_mixed_formats_is_read_in_order(tmp_path, expected):
    pq.write_table(TABLE.slice(0, 1), tmp_path / "part-2.parquet")
    saved(tmp_path, "\n".join([LINES[0].upper(), *LINES[2:]]), "part-10.csv")
    for other in ["README.md", "_SUCCESS", ".hidden.csv"]:
        saved(tmp_path, "notes", other)
    assert stage(tmp_path).table == expected
    assert stage([tmp_path, tmp_path / "part-10.csv"]).table == expected
    saved(tmp_path, CSV.replace("card_id", "card"), "part-11.csv")
    with pytest.raises(InvalidInputError, match=r"part-11.csv has columns.*'card'"):
        stage(tmp_path)


def test_partition_folders_are_columns(tmp_path, expected):
    pq.write_to_dataset(TABLE, tmp_path, partition_cols=["category"])
    assert stage(tmp_path).table == expected


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet", "a.xlsx", "a.csv.gz", "a.zip"])
@pytest.mark.parametrize("content", [b"", b"\x89PNG\0\xff" * 9])
def test_empty_and_foreign_files_are_refused_by_name(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InvalidInputError, match=name):
        stage(tmp_path / name)


def test_a_header_alone_is_no_rows(tmp_path):
    assert stage(saved(tmp_path, LINES[0])).staged.rows == 0


def test_a_repeated_header_is_refused_only_if_mapped(tmp_path):
    assert stage(saved(tmp_path, "event_time,amount,x,x\n2024-01-31,1,2,3")).staged.rows == 1
    with pytest.raises(InvalidInputError, match="2 columns are named 'amount'"):
        stage(saved(tmp_path, "event_time,amount,amount\n2024-01-31,1,2"))
