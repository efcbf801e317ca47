"""Hands a text file to DuckDB through a pipe: unpacked, in UTF-8, and never on disk."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.sql import Database, literal

CHUNK_BYTES = 1 << 20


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


def text_chunks(path: Path, encoding: str | None) -> Iterator[str]:
    """A file's text, with every kind of line end as a line feed."""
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
            while chunk := file.read(CHUNK_BYTES):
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


@contextmanager
def piped(path: Path, chunks: Iterable[str]) -> Iterator[tuple[Database, str]]:
    """A database that cannot spill, and a quoted name under which it can read `chunks` once."""
    outlet, inlet = os.pipe()

    def pump() -> None:
        with suppress(BrokenPipeError), os.fdopen(inlet, "wb") as pipe:
            for chunk in chunks:
                pipe.write(chunk.encode())

    config: dict[str, Any] = {
        "temp_directory": "",
        "threads": 1,
        "autoinstall_known_extensions": False,
    }
    with ThreadPoolExecutor(1, "fraudline-pipe") as thread:
        pumping = thread.submit(pump)
        failure = None
        try:
            with duckdb.connect(config=config) as db:
                db.execute("SET enable_progress_bar = false")
                yield db, literal(f"/dev/fd/{outlet}")
        except (duckdb.Error, OSError, pa.ArrowException) as error:
            failure = str(error)
        finally:
            os.close(outlet)
        # DuckDB took a pump that failed for the end of the file.
        if fault := pumping.exception():
            raise fault from None
    if failure is not None:
        # DuckDB's message quotes the line, card number and all.
        line = re.search(r"Error on Line: (\d+)", failure)
        raise InvalidInputError(
            f"{path} cannot be split into rows{f' from line {line[1]} on' if line else ''}. Look "
            "for a quote that is never closed, or a line of several megabytes."
        ) from None
