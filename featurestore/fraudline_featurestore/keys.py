"""Keyed hashes that stand for card and merchant ids everywhere behind the door."""

import hashlib
from typing import Literal

Entity = Literal["card", "merchant"]
ENTITIES: tuple[Entity, ...] = ("card", "merchant")

NO_KEY = 0
"""The key of a missing id. It has no state, so such rows share nothing."""


class Hasher:
    """Turns ids into signed 64-bit keys with keyed BLAKE2b.

    With `accounts`, cards and merchants are accounts of one kind and share a namespace.
    """

    def __init__(self, secret: bytes, *, accounts: bool = False) -> None:
        self._secret = hashlib.blake2b(secret).digest()
        self._content = self._keyed("content")
        self._hashes = {
            entity: self._keyed("account" if accounts else entity) for entity in ENTITIES
        }

    def key(self, entity: Entity, text: str | None) -> int:
        """The key of an id. White space around an id is not part of it."""
        text = text and text.strip()
        if not text:
            return NO_KEY
        digest = self._hashes[entity].copy()
        digest.update(text.encode())
        return int.from_bytes(digest.digest(), signed=True) or 1

    def digest(self, content: bytes) -> bytes:
        """Tells whether content is the same as before, without keeping what it may hold."""
        digest = self._content.copy()
        digest.update(content)
        return digest.digest()

    @property
    def fingerprint(self) -> str:
        """Tells two secrets apart without giving either away."""
        return self._keyed("fingerprint").hexdigest()

    def _keyed(self, namespace: str) -> hashlib.blake2b:
        return hashlib.blake2b(key=self._secret, digest_size=8, person=namespace.encode())


def key_text(key: int) -> str:
    """A key as Feast and the API spell it: 16 hexadecimal digits."""
    return key.to_bytes(8, signed=True).hex()


def key_number(text: str) -> int:
    """The inverse of `key_text`. Text that is not a key matches nothing."""
    try:
        raw = bytes.fromhex(text)
    except ValueError:
        return NO_KEY
    return int.from_bytes(raw, signed=True) if len(raw) == 8 else NO_KEY
