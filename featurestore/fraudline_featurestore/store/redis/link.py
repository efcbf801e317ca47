"""A workspace's part of a Redis: its keys, and the checks that it is fit to hold them."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from time import sleep
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from fraudline_featurestore.errors import InvalidInputError, StorageError, WorkspaceError
from fraudline_featurestore.workspace import FORMAT, Workspace

DURABLE = {
    "appendonly": "yes",
    "appendfsync": "always",
    "no-appendfsync-on-rewrite": "no",
    "maxmemory-policy": "noeviction",
}
META = "meta"
LOST = (
    "Redis does not hold this workspace's state, so every card would look new. "
    "Check redis_url, or fill it with `fraudline rebuild`."
)


class Link:
    def __init__(self, workspace: Workspace, prefix: str) -> None:
        if workspace.settings.redis_url is None:
            raise WorkspaceError(f"The state of {workspace.home} is in Redis. Set redis_url.")
        self.workspace = workspace
        self.client = _client(workspace.settings.redis_url.get_secret_value())
        # The braces keep all of a workspace's keys in one hash slot.
        self._prefix = f"fraudline:{{{prefix}}}:"
        self.stamp = f"{FORMAT} {workspace.facts.key_fingerprint}".encode()

    @staticmethod
    def existing(workspace: Workspace, prefix: str) -> Link:
        link = Link(workspace, prefix)
        if not link.is_filled():
            if workspace.has_history or link.note("stamp"):
                raise WorkspaceError(LOST)
            link.create()
        return link

    def create(self) -> None:
        self.require_durable()
        self.put_note("stamp", self.stamp)

    def is_filled(self) -> bool:
        """With state of this format, under this workspace's hashing key."""
        return self.note("stamp") == self.stamp

    def key(self, name: str) -> str:
        return self._prefix + name

    def call(self, *command: object) -> Any:
        with translated():
            return self.client.execute_command(*command)

    def calls(self, commands: list[tuple[object, ...]], *, atomic: bool = False) -> list[Any]:
        """In one round trip."""
        with translated(), self.client.pipeline(atomic) as pipeline:
            for command in commands:
                pipeline.execute_command(*command)
            return list(pipeline.execute())

    def note(self, name: str) -> bytes:
        return self.call("HGET", self.key(META), name) or b""

    def put_note(self, name: str, value: bytes) -> None:
        self.call("HSET", self.key(META), name, value)

    def require_durable(self) -> None:
        if not self.workspace.settings.redis_check:
            return
        with translated():
            try:
                found = {name: self.client.config_get(name).get(name) for name in DURABLE}
            except redis.ResponseError:
                raise WorkspaceError(
                    f"Redis will not show its settings. Make sure of {_lines(DURABLE)} yourself, "
                    "then set redis_check = false."
                ) from None
        if wrong := {name: value for name, value in DURABLE.items() if found[name] != value}:
            raise WorkspaceError(f"Redis could lose answered transactions. Set {_lines(wrong)}.")

    def rewrite_log(self) -> None:
        """A rewrite that is under way began before what has just been deleted."""
        if self.workspace.settings.redis_check:
            self._await_rewrite()
            self.call("BGREWRITEAOF")
            self._await_rewrite()

    def destroy(self) -> None:
        with translated():
            for key in self.client.scan_iter(self.key("*")):
                self.client.unlink(key)

    def _await_rewrite(self) -> None:
        states = "aof_rewrite_in_progress", "aof_rewrite_scheduled"
        while any(map(self.call("INFO", "persistence").get, states)):
            sleep(0.02)


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except redis.RedisError as error:
        raise StorageError(f"Redis failed: {error}") from None


@cache
def _client(url: str) -> Any:
    """One pool for the process. A command is never sent twice: callers retry whole calls."""
    try:
        return redis.Redis.from_url(
            url,
            protocol=2,
            retry=Retry(NoBackoff(), 0),
            socket_connect_timeout=1,
            socket_timeout=10,
        )
    except ValueError:
        raise InvalidInputError(
            "redis_url must be like redis://HOST:PORT or rediss://..."
        ) from None


def _lines(settings: dict[str, str]) -> str:
    return ", ".join(f"`{name} {value}`" for name, value in settings.items())
