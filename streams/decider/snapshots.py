"""Signed copies of a partition's file in the blob store. Like the file, they are only a cache."""

import hmac
import logging
import secrets
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from typing import BinaryIO

import msgspec
import zstandard

from remit.kernel.partition.ports import wall_clock
from remit.kernel.state.session import Session
from remit.policy.control.root_secrets import InForce
from remit.schemas.codec import decode
from remit.schemas.envelopes import Decision
from remit.schemas.hashing import keyed, sha256
from remit.storage.blobs import SNAPSHOTS
from remit.streams import log
from remit.streams.decider.ports import Shortened
from remit.streams.decider.sqlite_store import SqliteStore, delete_file, state_version
from remit.streams.settings import Settings

_log = logging.getLogger("remit.decider")

KEPT = 2  # the older serves whoever was already reading it, or if the newer is damaged
WORTHWHILE = 500  # fewer decisions than this are replayed sooner than they are fetched

_MANIFEST = "manifest"
_MAC_BYTES = 32


class Manifest(msgspec.Struct, frozen=True):
    log: str  # the events topic's id
    state_version: str
    parts: list[bytes]  # the SHA-256 of each, as stored


class Unfit(Exception):
    """Why a snapshot is passed over."""


class Snapshots:
    """One partition's. Each is some parts and then a manifest, named for its count of decisions."""

    def __init__(
        self,
        settings: Settings,
        events_id: str,
        number: int,
        in_force: Callable[[], InForce] = InForce,
    ) -> None:
        self._settings, self._log, self._number = settings, events_id, number
        self._blobs, self._keyring = settings.vault().blobs, settings.keyring()
        self._in_force = in_force
        self._folder = f"{SNAPSHOTS}{settings.namespace}/{number}/"
        self._stem = f"{self._folder}{sha256(events_id.encode())[:4].hex()}-{state_version()}-"
        self.covered = 0  # decisions in the newest snapshot that is not known to be unfit

    def save(self, decisions: int, parts: Iterable[bytes]) -> None:
        name, digests = f"{self._stem}{decisions:016}-{secrets.token_hex(4)}", list[bytes]()
        for stored in map(zstandard.ZstdCompressor(level=1).compress, parts):
            self._blobs.write(f"{name}-{len(digests)}", stored)
            digests.append(sha256(stored))
        body = msgspec.msgpack.encode(Manifest(self._log, state_version(), digests))
        self._blobs.write(f"{name}-{_MANIFEST}", self._macs(name, body)[0] + body)
        self.covered = decisions
        kept = (name, *[each for each in self._names() if each < name][: KEPT - 1])
        for old in self._blobs.names(self._folder):
            if not old.startswith(kept):
                self._blobs.delete(old)

    def load_into(self, store: SqliteStore) -> None:
        """Take the newest that is sound and well ahead of the store. With none, change nothing."""
        for _ in self.loading_into(store):
            pass

    def loading_into(self, store: SqliteStore) -> Generator[bool, None, None]:
        """`load_into` in steps: it yields True after each part, where the caller may close it."""
        try:
            names = self._names()
        except Exception as error:  # each blob store has errors of its own
            _log.warning("Partition %d cannot list its snapshots: %s", self._number, error)
            return
        for name in names:
            try:
                decisions = int(name.removeprefix(self._stem).partition("-")[0])
                if decisions >= store.position.index + WORTHWHILE:
                    yield from self._load(name, store)
                    _log.info("Partition %d starts from the snapshot %s", self._number, name)
            except Shortened:
                raise
            except Exception as error:
                _log.warning("The snapshot %s is passed over: %s", name, error)
            else:
                self.covered = decisions
                return

    def _names(self) -> list[str]:
        """The newest first."""
        names = self._blobs.names(self._stem)
        whole = (each.rpartition("-")[0] for each in names if each.endswith(_MANIFEST))
        return sorted(whole, reverse=True)

    def _macs(self, name: str, body: bytes) -> list[bytes]:
        """Under the root secret in force, and the last one until that is retired."""
        live = self._in_force().live(self._keyring, wall_clock())
        return [keyed(each.secret("snapshots"), "remit.snapshot", name, body) for each in live]

    def _load(self, name: str, store: SqliteStore) -> Iterator[bool]:
        path = store.path.with_suffix(".incoming")
        try:
            with path.open("wb") as file:
                yield from self._fetch(name, file)
            with closing(SqliteStore(path)) as fetched:
                self._check_against_log(fetched)
                store.adopt(fetched)
        finally:
            delete_file(path)

    def _fetch(self, name: str, file: BinaryIO) -> Iterator[bool]:
        """Nothing is parsed or unpacked before it is known to be a decider's."""
        signed = self._blobs.read(f"{name}-{_MANIFEST}") or b""
        mac, body = signed[:_MAC_BYTES], signed[_MAC_BYTES:]
        if not any(hmac.compare_digest(mac, each) for each in self._macs(name, body)):
            raise Unfit("no decider signed it")
        manifest = msgspec.msgpack.decode(body, type=Manifest)
        if (manifest.log, manifest.state_version) != (self._log, state_version()):
            raise Unfit("it is of another log or release")
        for number, digest in enumerate(manifest.parts):
            if sha256(stored := self._blobs.read(f"{name}-{number}") or b"") != digest:
                raise Unfit(f"part {number} is missing or changed")
            file.write(zstandard.decompress(stored))
            yield True

    def _check_against_log(self, fetched: SqliteStore) -> None:
        """The log's record just before the snapshot's offset must be its last decision."""
        number, end = self._number, fetched.log_offset
        # Asked only now, since the last owner may have been writing until the snapshot was read.
        log_end = log.ends(self._settings, "events", [number])[number]
        if end > log_end:  # a decider signed it, so it is the log that is at fault
            raise Shortened(
                f"Partition {number} of the events topic is shorter than its snapshot. Kafka has "
                "lost committed decisions, so writes could be sent again. Run: remit verify"
            )
        batches = log.read(self._settings, "events", {number: end - 1}, {number: end})
        last = next((record for batch in batches for record in batch), None)
        if (
            not last
            or Session(last.key.decode(), fetched.get).chain.hash != sha256(last.value)
            or decode(last.value, Decision).index != fetched.position.index - 1
        ):
            raise Unfit("its last decision is not the log's. Run: remit verify")
