"""Copies a workspace as of one moment, while it serves, and puts such a copy back."""

import hashlib
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from fraudline_featurestore.errors import InvalidInputError, WorkspaceError
from fraudline_featurestore.store import history
from fraudline_featurestore.store.opening import open_live
from fraudline_featurestore.workspace import Workspace

_LISTING = "backup.txt"
_PASSING = shutil.ignore_patterns("*.lock", ".*.tmp*", "*-wal", "*-shm", "__pycache__")


def back_up(workspace: Workspace, target: Path, now: int) -> None:
    """It holds every answer given before it began, and the hashing key if that is in a file.

    State in Redis is not copied: it is drained first, and can be rebuilt from history.
    """
    if target.resolve().is_relative_to(workspace.home):
        raise InvalidInputError("A backup cannot lie inside the workspace.")
    if in_redis := workspace.facts.redis_prefix is not None:
        with open_live(workspace) as live:
            history.drain(workspace, live, now)
    with ExitStack() as stack:
        copy = stack.enter_context(_new_folder(target))
        # These jobs change files and a store together. Scoring only writes to its store.
        stack.enter_context(workspace.lock("refresh"))
        stack.enter_context(workspace.database())
        for job in ("drain", "export", "lineup", "facts"):
            stack.enter_context(workspace.lock(job))

        def skipped(folder: str, names: list[str]) -> set[str]:
            return _PASSING(folder, names) | (
                {"scratch"} if Path(folder) == workspace.home else set()
            )

        shutil.copytree(
            workspace.home, copy, ignore=skipped, copy_function=_copy, dirs_exist_ok=True
        )
        if in_redis:
            Workspace(copy).keep_state_in(None)
        (copy / _LISTING).write_text(_listing(copy), "utf-8")


def restore(backup: Path, home: Path) -> None:
    listing = backup / _LISTING
    if not listing.is_file():
        raise InvalidInputError(f"{backup} is not a backup: it has no {_LISTING}.")
    expected, found = (
        set(text.splitlines()) for text in (listing.read_text("utf-8"), _listing(backup))
    )
    if damaged := sorted(line.partition(" ")[2] for line in expected - found):
        raise WorkspaceError(f"The backup is not whole: {damaged[0]} is missing or changed.")
    with _new_folder(home) as copy:
        shutil.copytree(backup, copy, ignore=shutil.ignore_patterns(_LISTING), dirs_exist_ok=True)


@contextmanager
def _new_folder(target: Path) -> Iterator[Path]:
    """Appears whole and synced, or not at all."""
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InvalidInputError(f"{target} is not empty. Name a new folder.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{target.name}.", dir=target.parent) as parent:
        (draft := Path(parent) / "copy").mkdir()
        yield draft
        draft.chmod(0o700)
        os.sync()
        draft.replace(target)


def _copy(source: str, target: str) -> None:
    if Path(source).parent.name != "state" or not source.endswith(".db"):
        shutil.copy2(source, target)
        return
    with closing(sqlite3.connect(source)) as store, closing(sqlite3.connect(target)) as copy:
        store.backup(copy)


def _listing(folder: Path) -> str:
    def line(path: Path) -> str:
        with path.open("rb") as file:
            return f"{hashlib.file_digest(file, 'sha256').hexdigest()} {path.relative_to(folder)}\n"

    return "".join(line(p) for p in sorted(folder.rglob("*")) if p.is_file() and p.name != _LISTING)
