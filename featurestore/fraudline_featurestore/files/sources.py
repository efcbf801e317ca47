"""Opens one file, several or a folder as one stream of raw columns."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.files.cells import BATCH_ROWS, as_text
from fraudline_featurestore.files.delimited import delimited_source
from fraudline_featurestore.files.headers import FAULT, header_key, listed
from fraudline_featurestore.files.json_lines import json_lines_source
from fraudline_featurestore.files.piping import UNPACKERS
from fraudline_featurestore.files.sheets import sheet_source
from fraudline_featurestore.files.tables import Batches, Source

_PARQUET = (".parquet", ".pq")
_JSON = (".jsonl", ".ndjson", ".json")
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_IN_FOLDERS = (".csv", ".tsv", ".jsonl", ".ndjson", *_PARQUET, *_WORKBOOKS)

Key = tuple[str, int]
"""A column's name without its spelling, and how many columns before it have that name."""


@contextmanager
def open_files(
    paths: Sequence[Path], *, encoding: str | None = None, sheet: str | None = None
) -> Iterator[pa.RecordBatchReader]:
    """The rows of the files in order. Parquet keeps its types; all else is text.

    A line that cannot be split into cells is a row of nulls, with its cause in the `FAULT` column.
    """
    sources = [_source(file, path, encoding, sheet) for file, path in _files(paths).items()]
    if not sources:
        raise InvalidInputError("No file was named.")
    columns = _shared_columns(sources)
    with closing(_batches(sources, columns)) as batches:
        yield pa.RecordBatchReader.from_batches(pa.schema(columns.values()), batches)


def _format(path: Path) -> str:
    packed = path.suffix.lower() in UNPACKERS
    return (Path(path.stem).suffix if packed else path.suffix).lower()


def _files(paths: Sequence[Path]) -> dict[Path, Path]:
    """Each file once, with the file or folder under which it was named."""
    found: dict[Path, tuple[Path, Path]] = {}
    for path in paths:
        if not path.exists():
            raise InvalidInputError(f"{path} does not exist.")
        if not (path.is_dir() or path.is_file()):
            raise InvalidInputError(f"{path} is a pipe or a device. Save it as a file first.")
        for file in _folder(path) if path.is_dir() else [path]:
            found.setdefault(file.resolve(), (file, path))
    return dict(found.values())


def _folder(folder: Path) -> list[Path]:
    files = [
        file
        for file in folder.rglob("*")
        if _format(file) in _IN_FOLDERS
        and not file.is_dir()
        and not any(part.startswith((".", "_", "~$")) for part in file.relative_to(folder).parts)
    ]
    if not files:
        raise InvalidInputError(f"{folder} holds no file ending in {', '.join(_IN_FOLDERS)}.")
    # `part-2` comes before `part-10`.
    return sorted(files, key=lambda f: (re.sub(r"\d+", lambda n: n[0].zfill(20), str(f)), f))


def _source(file: Path, named: Path, encoding: str | None, sheet: str | None) -> Source:
    suffix = _format(file)
    if suffix in _PARQUET:
        return _parquet_source(file, file.relative_to(named).parts[:-1])
    if suffix in _WORKBOOKS:
        return sheet_source(file, sheet)
    return (json_lines_source if suffix in _JSON else delimited_source)(file, encoding)


def _parquet_source(path: Path, folders: Sequence[str]) -> Source:
    @contextmanager
    def opened() -> Iterator[pq.ParquetFile]:
        try:
            with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20) as file:
                yield file
        except (pa.ArrowException, OSError) as error:
            raise InvalidInputError(f"{path} cannot be read as Parquet: {error}") from None

    with opened() as file:
        stored = file.schema_arrow
    # A partitioned data set keeps some columns in the names of its folders.
    partitions = {
        key: None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, equals, value in (folder.partition("=") for folder in folders)
        if equals and key not in stored.names
    }
    columns = pa.schema([*stored, *(pa.field(key, pa.string()) for key in partitions)])

    def batches() -> Batches:
        with opened() as file:
            for batch in file.iter_batches(BATCH_ROWS):
                added = [pa.repeat(pa.scalar(v, "string"), len(batch)) for v in partitions.values()]
                yield pa.RecordBatch.from_arrays([*batch.columns, *added], schema=columns)

    return Source(path, columns, batches)


def _keyed(source: Source) -> dict[Key, pa.Field]:
    seen: Counter[str] = Counter()
    columns = {}
    for column in source.columns:
        key = FAULT if column.name == FAULT else header_key(column.name)
        columns[key, seen[key]] = pa.field(column.name, column.type)
        seen[key] += 1
    return columns


def _shared_columns(sources: Sequence[Source]) -> dict[Key, pa.Field]:
    """Every file's columns. One whose type differs between files becomes text."""

    def named(source: Source) -> set[Key]:
        return {key for key in _keyed(source) if not re.fullmatch(rf"|unnamed\d+|{FAULT}", key[0])}

    widest = max(sources, key=lambda source: len(named(source)))
    columns = _keyed(widest)
    for source in sources:
        own = _keyed(source)
        # A file may lack columns. One that has others instead has renamed them, or is another kind.
        if extra := named(source) - named(widest):
            raise InvalidInputError(
                f"{source.path} has columns that {widest.path} lacks "
                f"({listed(own[key].name for key in sorted(extra))}). Read them separately."
            )
        for key, column in own.items():
            if columns.setdefault(key, column).type != column.type:
                columns[key] = columns[key].with_type(pa.string())
    return dict(sorted(columns.items(), key=lambda item: item[0][0] == FAULT))


def _batches(sources: Sequence[Source], columns: dict[Key, pa.Field]) -> Batches:
    schema = pa.schema(columns.values())
    for source in sources:
        with closing(source.batches()) as batches:
            for batch in batches:
                own = dict(zip(_keyed(source), batch.columns, strict=True))
                cells = [_fitted(own.get(k), c.type, len(batch)) for k, c in columns.items()]
                yield pa.RecordBatch.from_arrays(cells, schema=schema)


def _fitted(cells: pa.Array | None, kind: pa.DataType, rows: int) -> pa.Array:
    if cells is None:
        return pa.nulls(rows, kind)
    if cells.type == kind:
        return cells
    if pa.types.is_nested(cells.type):
        return pa.array([None if cell is None else str(cell) for cell in cells.to_pylist()], kind)
    return as_text(cells)
