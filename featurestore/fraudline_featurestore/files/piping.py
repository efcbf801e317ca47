"""Hands a text file to DuckDB through pipes: unpacked, in UTF-8, and never on disk.

DuckDB keeps all that it has read from a pipe, so a file goes in pieces.
"""

import bz2
import codecs
import gzip
import io
import lzma
import os
import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.sql import literal

PIECE_BYTES = 4 << 20
MAX_ROW = 1 << 20
"""Characters that may wait for the end of their line, or for a closing quote."""


def _only_member(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        files = [f for f in archive.namelist() if not f.endswith("/") and "__MACOSX" not in f]
        if len(files) != 1:
            raise InvalidInputError(f"{path} holds {len(files)} files, not one. Unpack it first.")
        return archive.open(files[0])


UNPACKERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: pa.CompressedInputStream(path.open("rb"), "zstd"),
    ".zip": _only_member,
}


def pieces(path: Path, encoding: str | None) -> Iterator[str]:
    """A file's text in runs of whole lines, each ending in a line feed. There is at least one."""
    rest = ""
    for number, chunk in enumerate(_decoded(path, encoding)):
        text = rest + chunk if number else chunk.removeprefix("\ufeff")
        lines, end, rest = text.rpartition("\n")
        if len(rest) > MAX_ROW:
            raise InvalidInputError(f"{path} has a line of over {MAX_ROW:,} characters.")
        if end:
            yield lines + end
    yield rest + "\n"


def _decoded(path: Path, encoding: str | None) -> Iterator[str]:
    encoding = encoding or "UTF-8"
    try:
        "".encode(encoding)
    except LookupError:
        raise InvalidInputError(f"{encoding!r} is not an encoding, such as cp1252.") from None
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), True)
    unpack = UNPACKERS.get(path.suffix.lower())
    line = 1
    try:
        with unpack(path) if unpack else path.open("rb") as file:
            while chunk := file.read(PIECE_BYTES):
                yield decoder.decode(chunk)
                line += chunk.count(b"\n")
            yield decoder.decode(b"", final=True)
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object.count(b"\n", 0, error.start)
        raise InvalidInputError(
            f"Line {line} of {path} is not {encoding} text. Name the encoding with --encoding "
            "(Windows often saves cp1252 or utf-16), or save the file as UTF-8."
        ) from None
    except InvalidInputError:
        raise
    except Exception as error:  # Each unpacker has its own exceptions.
        raise InvalidInputError(f"{path} cannot be read: {error}") from None


def query_text(path: Path, text: str, query: Callable[[str], str]) -> pa.Table:
    """Runs a query, given the quoted name under which it can read `text` once."""
    outlet, inlet = os.pipe()

    def pump() -> None:
        with suppress(BrokenPipeError), os.fdopen(inlet, "wb") as pipe:
            pipe.write(text.encode())

    config: dict[str, Any] = {
        "temp_directory": "",
        "threads": 1,
        "autoinstall_known_extensions": False,
    }
    with ThreadPoolExecutor(1, "fraudline-pipe") as thread:
        pumping = thread.submit(pump)
        try:
            with duckdb.connect(config=config) as db:
                db.execute("SET enable_progress_bar = false")
                table = db.execute(query(literal(f"/dev/fd/{outlet}"))).to_arrow_table()
        except duckdb.InvalidInputException:
            # DuckDB's message quotes the line, card number and all.
            raise InvalidInputError(f"{path} cannot be split into rows.") from None
        finally:
            os.close(outlet)
        pumping.result()
    return table
