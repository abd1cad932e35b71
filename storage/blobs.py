"""The blob store: bytes addressed by their SHA-256, and a few small objects addressed by name.

A folder that is unmounted, or a bucket whose name is mistyped, looks just like an empty store. So
a namespace keeps a mark in its store, and "not found" is believed only while the mark is seen.
"""

import hashlib
import os
import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import quote, unquote

from remit.schemas.errors import RemitError
from remit.storage.backends import open_storage

T = TypeVar("T")

MARKS = "namespaces/"
SEALS = "seals/"
SNAPSHOTS = "snapshots/"

MAX_NAME_PART_CHARS = 200  # once escaped; leaves room for suffixes in a 255-byte file name
MAX_NAME_CHARS = 700  # once escaped; leaves room for the store's prefix in a 1,024-byte S3 key

_DIGEST = re.compile(r"[0-9a-f]{64}")
_NAMED = "named/"
_SUFFIX = ".bin"  # lets "a" and "a/b" both exist in a folder, as they can in a bucket


class BlobError(Exception):
    """A blob cannot be given back as it was stored."""


class BlobMissing(BlobError):
    """The store holds nothing under this digest."""


class BlobCorrupt(BlobError):
    """The stored bytes do not hash to their digest."""


class BlobStoreUnavailable(BlobError, RemitError, OSError):
    """The store is away, or is not this namespace's. Nothing is lost, and trying again is safe."""


class Blobs:
    """A store in a folder or at any fsspec URL, such as `s3://bucket/prefix` or `memory://name`.

    `options` go to the fsspec file system. Calls block, and are safe from many threads and
    processes at once. With a `namespace`, a store that lacks its mark counts as unavailable.
    """

    def __init__(
        self, url: str | os.PathLike[str], *, namespace: str | None = None, **options: Any
    ) -> None:
        self._storage = open_storage(os.fspath(url), options, makes_root=namespace is None)
        self.namespace, self.location = namespace, self._storage.location

    def require_available(self) -> None:
        """A store that no decider has marked yet is known by the seals of the release before."""
        if (namespace := self.namespace) is None:
            return
        with self._reaching():
            if self._storage.exists(_name_key(mark_of(namespace))):
                return
            if self._storage.keys_under(_NAMED + _escape(SEALS + namespace)):
                return
        raise BlobStoreUnavailable(
            f"The blob store at {self.location} is away, or is not that of the namespace "
            f"{namespace}: its mark is not there. Check REMIT_BLOBS, then try again."
        )

    def put(self, data: bytes) -> str:
        """Store `data` and return its SHA-256 in hex. Putting it again repairs a corrupt copy."""
        digest = hashlib.sha256(data).hexdigest()
        with self._while_there():
            self._storage.write(_digest_key(digest), data)
        return digest

    def get(self, digest: str) -> bytes:
        """The bytes that hash to `digest`, or `BlobMissing` or `BlobCorrupt`."""
        data = self._found(self._storage.read, _digest_key(digest))
        if data is None:
            raise BlobMissing(
                f"Blob {digest} is not in {self._storage.location}. "
                "Check that every role uses the same blob store, or restore it from a backup."
            )
        if hashlib.sha256(data).hexdigest() != digest:
            raise BlobCorrupt(
                f"Blob {digest} in {self._storage.location} no longer matches its digest. "
                "Restore it from a backup."
            )
        return data

    def has(self, digest: str) -> bool:
        return self._found(self._storage.exists, _digest_key(digest))

    def digests(self) -> list[str]:
        names = (key.rpartition("/")[2] for key in self._keys_under("sha256"))
        return sorted(filter(_DIGEST.fullmatch, names))

    def write(self, name: str, data: bytes) -> None:
        """Set a named object. A reader sees the old bytes or the new, never a mixture."""
        key = _name_key(name)
        with self._while_there():
            self._storage.write(key, data)

    def create(self, name: str, data: bytes) -> bool:
        """Set a named object only if it is absent. Of racing callers, one gets True."""
        key = _name_key(name)
        with self._while_there():
            return self._storage.create(key, data)

    def read(self, name: str) -> bytes | None:
        return self._found(self._storage.read, _name_key(name))

    def delete(self, name: str) -> None:
        """Remove a named object, if there is one."""
        key = _name_key(name)
        with self._while_there():
            self._storage.delete(key)

    def names(self, prefix: str = "") -> list[str]:
        """Every name that starts with `prefix`, sorted."""
        folder, slash, _ = prefix.rpartition("/")
        keys = self._keys_under(_NAMED + (_escape(folder) if slash else ""))
        names = (unquote(key[len(_NAMED) : -len(_SUFFIX)]) for key in keys if key.endswith(_SUFFIX))
        return sorted(name for name in names if name.startswith(prefix))

    def _found(self, look: Callable[[str], T], key: str) -> T:
        """After a miss it sees the mark and looks again: the store may just have come back."""
        with self._reaching():
            if (found := look(key)) or self.namespace is None:
                return found
            self.require_available()
            return look(key)

    def _keys_under(self, folder: str) -> list[str]:
        with self._while_there():
            return self._storage.keys_under(folder)

    @contextmanager
    def _while_there(self) -> Iterator[None]:
        """For work that would seem to succeed in a store that is not there."""
        self.require_available()
        with self._reaching():
            yield
        self.require_available()

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except BlobStoreUnavailable:
            raise
        except Exception as error:  # each file system has errors of its own
            raise BlobStoreUnavailable(
                f"The blob store at {self.location} does not answer "
                f"({type(error).__name__}: {str(error)[:200]}). Try again when it is back."
            ) from error


def mark_of(namespace: str) -> str:
    return MARKS + namespace


def _digest_key(digest: str) -> str:
    if not _DIGEST.fullmatch(digest):
        raise ValueError(f"{digest[:80]!r} is not a blob digest: give 64 lower-case hex digits.")
    return f"sha256/{digest[:2]}/{digest}"


def _name_key(name: str) -> str:
    return _NAMED + _escape(name) + _SUFFIX


def _escape(name: str) -> str:
    """Spell a name so that no file system reads a glob, a query or a way out into it."""
    if {"", ".", ".."} & set(name.split("/")):
        raise ValueError(
            f"{name[:80]!r} is not a blob name: no part between slashes may be empty, '.' or '..'."
        )
    escaped = quote(name).replace(".", "%2E")
    if len(escaped) > MAX_NAME_CHARS or max(map(len, escaped.split("/"))) > MAX_NAME_PART_CHARS:
        raise ValueError(
            f"The blob name {name[:80]!r} is too long: once escaped, a name may have "
            f"{MAX_NAME_CHARS} characters and each part {MAX_NAME_PART_CHARS}. Use its hash."
        )
    return escaped


def aside(work: Callable[[], T]) -> "Future[T]":
    """On a daemon thread, unlike an executor's, so that a hung store cannot keep the process up."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="blobs", daemon=True).start()
    return future
