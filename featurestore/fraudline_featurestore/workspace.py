"""The one folder that holds a deployment's settings, key, state, history and releases."""

import secrets
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import cached_property
from pathlib import Path
from zoneinfo import available_timezones

from pydantic import BaseModel, ConfigDict, ValidationError

from fraudline_featurestore.durable import FileLock, locked, replacing
from fraudline_featurestore.errors import InvalidInputError, WorkspaceError
from fraudline_featurestore.fields import Fields
from fraudline_featurestore.files.schema import Schema
from fraudline_featurestore.kernels.calendar import Calendar
from fraudline_featurestore.keys import Hasher
from fraudline_featurestore.settings import load_settings
from fraudline_featurestore.sql import Database, scratch_database

FORMAT = 1
"""The version of every format in a workspace but the releases, which carry their own."""


class Facts(BaseModel):
    """`workspace.json`: what stored data depends on."""

    model_config = ConfigDict(frozen=True)

    format: int
    time_zone: str
    snapshot_hours: int
    accounts: bool
    key_fingerprint: str
    fields: Fields
    """Every field that history may hold."""
    file_schema: Schema
    """That of the latest training file."""
    redis_prefix: str | None = None
    """What its keys in Redis begin with. None if its stores are embedded."""


class Workspace:
    def __init__(self, home: Path) -> None:
        self.home = home.resolve()
        self.state = self.home / "state"
        self.history = self.home / "history"
        self.feature_repo = self.home / "feature_repo"
        self.model_repo = self.home / "model_repo"
        self.scratch = self.home / "scratch"
        self.lineup = self.home / "releases.json"
        self._facts_path = self.home / "workspace.json"
        self.settings = load_settings(self.home)

    @property
    def exists(self) -> bool:
        return self._facts_path.exists()

    @property
    def facts(self) -> Facts:
        """Read afresh, because `train` may add fields while a gateway runs."""
        if not self.exists:
            raise WorkspaceError(
                f"There is no workspace at {self.home}. Make one with `fraudline train FILE`, "
                "or name yours with --home or FRAUDLINE_HOME."
            )
        try:
            facts = Facts.model_validate_json(self._facts_path.read_bytes())
        except ValidationError:
            raise WorkspaceError(
                f"{self._facts_path} is damaged, or from a later Fraudline."
            ) from None
        check_format(self._facts_path, facts.format)
        return facts

    @cached_property
    def calendar(self) -> Calendar:
        facts = self.facts
        return Calendar(facts.time_zone, facts.snapshot_hours)

    @cached_property
    def hasher(self) -> Hasher:
        facts, secret = self.facts, self._secret()
        hasher = Hasher(secret or b"", accounts=facts.accounts)
        if hasher.fingerprint != facts.key_fingerprint:
            raise WorkspaceError(
                f"The hashing key is {'not the one' if secret else 'missing'} that made "
                f"{self.home}, so every card would look new. Restore its hash.key, or set "
                "FRAUDLINE_HASH_KEY to the original key."
            )
        return hasher

    @contextmanager
    def database(self, *, alone: bool = False) -> Iterator[Database]:
        """For work on history. Work that rewrites it must be `alone`, and waits for the rest."""
        self.scratch.mkdir(mode=0o700, exist_ok=True)
        with (
            locked(self.state / "history.lock", shared=not alone),
            scratch_database(self.scratch, self.settings.duckdb_memory) as db,
        ):
            yield db

    def lock(self, job: str) -> AbstractContextManager[None]:
        return locked(self.state / f"{job}.lock")

    def claim(self, *, shared: bool = False) -> FileLock:
        """Marks the workspace as served until the lock is closed. Only Redis can be `shared`."""
        lock = FileLock(self.state / "gateway.lock")
        with self.lock("claim"):
            if not lock.try_acquire(shared=shared):
                lock.close()
                raise WorkspaceError(f"A gateway is already serving {self.home}.")
        return lock

    def is_served(self) -> bool:
        with self.lock("claim"), closing(FileLock(self.state / "gateway.lock")) as lock:
            return not lock.try_acquire()

    @property
    def has_history(self) -> bool:
        return any(self.history.glob("transactions/*.parquet"))

    @property
    def is_empty(self) -> bool:
        """Nothing stored depends on the facts yet. A first training that failed leaves it so."""
        return not self.feature_repo.exists() and not any(self.history.glob("*/*.parquet"))

    def adopt(self, schema: Schema) -> None:
        """Makes the workspace for files of this schema, or adds the schema's fields to it."""
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.state.mkdir(mode=0o700, exist_ok=True)
        self.history.mkdir(mode=0o700, exist_ok=True)
        with self.lock("facts"):
            facts = self._first_facts(schema) if self.is_empty else self.facts
            self._write(facts.model_copy(update={"fields": facts.fields.union(schema.fields)}))

    def remember(self, schema: Schema) -> None:
        """From now on, files that fit this schema need not name it."""
        self._change(file_schema=schema)

    def keep_state_in(self, redis_prefix: str | None) -> None:
        self._change(redis_prefix=redis_prefix)

    def _change(self, **facts: object) -> None:
        with self.lock("facts"):
            self._write(self.facts.model_copy(update=facts))

    def _write(self, facts: Facts) -> None:
        with replacing(self._facts_path) as draft:
            draft.write_text(facts.model_dump_json(indent=2), "utf-8")

    def _first_facts(self, schema: Schema) -> Facts:
        if schema.time_zone not in available_timezones():
            raise InvalidInputError(f"{schema.time_zone!r} is not a time zone like Europe/Paris.")
        if 24 % self.settings.snapshot_hours:
            raise InvalidInputError("The setting snapshot_hours must divide 24.")
        if self._secret() is None:
            with replacing(self.home / "hash.key") as draft:
                draft.touch(mode=0o600)
                draft.write_text(secrets.token_hex(32) + "\n")
        return Facts(
            format=FORMAT,
            time_zone=schema.time_zone,
            snapshot_hours=self.settings.snapshot_hours,
            accounts=schema.accounts,
            key_fingerprint=Hasher(self._secret() or b"").fingerprint,
            fields=schema.fields,
            file_schema=schema,
            redis_prefix=new_prefix() if self.settings.redis_url else None,
        )

    def _secret(self) -> bytes | None:
        if self.settings.hash_key:
            return self.settings.hash_key.get_secret_value().strip().encode()
        path = self.home / "hash.key"
        return path.read_bytes().strip() if path.exists() else None


def new_prefix() -> str:
    return secrets.token_hex(6)


def check_format(path: Path, version: int) -> None:
    if version != FORMAT:
        raise WorkspaceError(f"{path} has format {version}; this Fraudline reads {FORMAT}.")
