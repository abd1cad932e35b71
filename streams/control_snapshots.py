"""The control topic, folded, in the blob store. Readers go on from it, and it is only a cache.

Agents can write to the blob store too, and most readers have no root secret. So a decider signs the
snapshot once for each live key. A reader that finds no signature for its own reads the whole topic.
"""

import hmac
import logging
import time
from concurrent.futures import Future
from functools import cache
from importlib.metadata import version
from itertools import chain

import msgspec
import zstandard

from remit.kernel.partition.ports import wall_clock
from remit.policy.control import saving
from remit.policy.control.state import Control
from remit.schemas.envelopes import Record
from remit.schemas.hashing import digest, keyed, sha256
from remit.schemas.keys import Key, Keyring
from remit.storage.blobs import SNAPSHOTS, aside
from remit.streams import log
from remit.streams.settings import Settings

_log = logging.getLogger("remit")

WORTHWHILE_BYTES = 32 << 10  # less of the topic than this is folded sooner than it is fetched
_FETCH_WITHIN_S = 2


class Snapshot(msgspec.Struct, frozen=True):
    offset: int
    last: bytes  # names the record at that offset
    is_secret_doubted: bool  # some record before is the root's under another secret
    state: bytes

    def is_of(self, record: Record) -> bool:
        """Whether this is the last record that it folded. If not, it is of another log."""
        return (record.offset, _name_of(record)) == (self.offset, self.last)

    def control(self) -> Control:
        return saving.load(zstandard.decompress(self.state))


class _Signed(msgspec.Struct, frozen=True):
    snapshot: bytes
    signatures: dict[str, list[bytes]]  # by key id, under each root secret that is live


def root_of(keyring: Keyring) -> Key:
    """The root's key for snapshots. It takes every secret, so one that fits proves them all."""
    return Key(keyring.root.id, digest("remit.secrets", *(it.root.secret for it in keyring.all)))


def fetch(settings: Settings, key: Key) -> Snapshot | None:
    """Nothing in it is unpacked before it is known to be a decider's, and of this release."""
    try:
        reading = aside(lambda: settings.vault().blobs.read(name_in(settings)))
        if (stored := reading.result(_FETCH_WITHIN_S)) is None:
            return None
        signed = msgspec.msgpack.decode(stored, type=_Signed)
    except Exception as error:  # each blob store has errors of its own
        _log.debug("The control topic's snapshot is passed over: %r", error)
        return None
    expected = _signature(key, sha256(signed.snapshot))
    if not any(hmac.compare_digest(it, expected) for it in signed.signatures.get(key.id, ())):
        return None
    return msgspec.msgpack.decode(signed.snapshot, type=Snapshot)


def resumed(settings: Settings, key: Key) -> tuple[Snapshot, list[Record]] | None:
    """The snapshot and the records after it, if there is one and it is of this log."""
    if snapshot := fetch(settings, key):
        ends = log.ends(settings, "control", [0])
        records = [*chain(*log.read(settings, "control", {0: snapshot.offset}, ends))]
        if records and snapshot.is_of(records[0]):
            return snapshot, records[1:]
    return None


class Taker:
    """A decider's part. It writes on a thread of its own, so that no halt waits for the store."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._next_s = settings, 0.0
        self._saved: Control | None = None
        self._last: Record | None = None
        self._read_bytes = self._saved_bytes = 0
        self._taking: Future[None] | None = None

    def start_from(self, saved: Control) -> None:
        self._saved = saved

    def note(self, folded: Record) -> None:
        self._last = folded
        self._read_bytes += len(folded.value)

    def consider(self, control: Control, *, is_secret_doubted: bool) -> None:
        """`control` has folded each record that was noted."""
        if (self._taking and not self._taking.done()) or time.monotonic() < self._next_s:
            return
        last, read_bytes = self._last, self._read_bytes
        saved = self._saved
        has_new_keys = saved and (
            saved.grants is not control.grants or saved.secret != control.secret
        )
        is_worthwhile = has_new_keys or read_bytes - self._saved_bytes >= WORTHWHILE_BYTES
        if last and is_worthwhile and control.changed_at >= 0:
            self._taking = aside(lambda: self._take(control, last, read_bytes, is_secret_doubted))

    def _take(self, control: Control, last: Record, read_bytes: int, is_doubted: bool) -> None:
        settings, keyring = self._settings, self._settings.keyring()
        try:
            state = zstandard.compress(saving.dump(control), 1)
            body = msgspec.msgpack.encode(Snapshot(last.offset, _name_of(last), is_doubted, state))
            now_ms, hashed = wall_clock(), sha256(body)
            under = control.secret.live(keyring, now_ms)
            signatures = {
                it.key_id: [_signature(each.key(it.key_id), hashed) for each in under]
                for it in control.live_grants(now_ms)
            } | {keyring.root.id: [_signature(root_of(keyring), hashed)]}
            stored = msgspec.msgpack.encode(_Signed(body, signatures))
            settings.vault().blobs.write(name_in(settings), stored)
            self._saved, self._saved_bytes = control, read_bytes
        except Exception as error:  # each blob store has errors of its own
            _log.warning("The control topic's snapshot failed, and will be tried again: %s", error)
        self._next_s = time.monotonic() + settings.snapshot_every_s


def name_in(settings: Settings) -> str:
    return f"{SNAPSHOTS}{settings.namespace}/control"


def _name_of(record: Record) -> bytes:
    return digest("remit.control-record", str(record.appended_ms), record.value)


def _signature(key: Key, hashed: bytes) -> bytes:
    return keyed(key.secret, "remit.control-snapshot", _release(), hashed)


@cache
def _release() -> bytes:
    return digest("remit.control-layout", version("remit"), saving.layout())
