"""Which subjects' keys a search must try, found without keeping a word of theirs."""

import secrets
import sqlite3
from collections.abc import Iterable
from functools import cached_property

from remit.projections.search.terms import hint_for
from remit.schemas.errors import Refusal, RemitError, suppress_refusal
from remit.schemas.hashing import digest
from remit.schemas.payloads import ErasureKey
from remit.schemas.vault import key_name
from remit.storage.vault import KEY_BYTES, Vault

MAX_KEYS = 5000  # each is a read from the blob store

_KEY_ID = "search-hints"


class Hints:
    def __init__(self, db: sqlite3.Connection, vault: Vault) -> None:
        self._db, self._vault = db, vault
        self._new: set[tuple[int, str]] = set()

    def add(self, key_id: str, terms: Iterable[str]) -> None:
        self._new.update((hint_for(term, self._secret), key_id) for term in terms)

    def save(self) -> None:
        self._db.executemany("INSERT OR IGNORE INTO hints VALUES (?, ?)", sorted(self._new))
        self._new.clear()

    def forget(self, key_id: str) -> None:
        self._db.execute("DELETE FROM hints WHERE key_id = ?", (key_id,))

    def keys_for(self, terms: list[str], typed: str) -> list[ErasureKey]:
        """Of the subjects who may have all these terms, and are not erased."""
        if self._check() is None:  # nothing personal has been indexed
            return []
        query = " INTERSECT ".join(["SELECT key_id FROM hints WHERE hint = ?"] * len(terms))
        hints = [hint_for(term, self._secret) for term in terms]
        found = self._db.execute(f"{query} LIMIT {MAX_KEYS + 1}", hints).fetchall()
        if len(found) > MAX_KEYS:
            raise RemitError(
                f"{typed!r} is in the encrypted data of over {MAX_KEYS:,} people, which is too "
                'many to search. Leave it out, or quote it with a rarer word, as in "Pat Doe".'
            )
        keys = []
        for (key_id,) in found:
            with suppress_refusal(Refusal.PAYLOAD_ERASED):
                keys.append(self._vault.key(key_id))
        return keys

    def _check(self) -> bytes | None:
        return next((it for (it,) in self._db.execute("SELECT digest FROM hint_key")), None)

    @cached_property
    def _secret(self) -> bytes:
        """It is in the blob store, so the index alone gives no way to test a guess."""
        blobs, name, expected = self._vault.blobs, key_name(_KEY_ID), self._check()
        if expected is None and blobs.read(name) is None:
            blobs.create(name, secrets.token_bytes(KEY_BYTES))
        secret = blobs.read(name) or b""
        check = digest("remit.search-hints", secret)
        if expected is None:
            self._db.execute("INSERT INTO hint_key VALUES (?)", (check,))
        elif check != expected:
            raise RemitError(
                "The search index was made with another blob store. Check REMIT_BLOBS, or delete "
                "the folder `index` in REMIT_HOME, and it is made again."
            )
        return secret
