"""A decider's view of the blob store: a read that hangs must not hold up other sessions."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from typing import TypeVar

from remit.schemas.envelopes import Payload
from remit.schemas.payloads import ErasureKey
from remit.storage.blobs import Blobs, BlobStoreUnavailable, aside
from remit.storage.vault import Vault

T = TypeVar("T")

log = logging.getLogger("remit.decider")

READ_TIMEOUT_S = 2.0
_LOOK_AGAIN_S = 0.25


class ImpatientVault(Vault):
    """After one read fails, every read fails at once until a watcher sees the store again."""

    def __init__(self, blobs: Blobs, timeout_s: float = READ_TIMEOUT_S) -> None:
        super().__init__(blobs)
        self._timeout_s = timeout_s
        self._outage: str | None = None

    def key(self, key_id: str) -> ErasureKey:
        return self._promptly(lambda: Vault.key(self, key_id))

    def stored(self, payload: Payload) -> bytes:
        return self._promptly(lambda: Vault.stored(self, payload))

    def _promptly(self, read: Callable[[], T]) -> T:
        if outage := self._outage:
            raise BlobStoreUnavailable(outage)
        reading = aside(read)
        try:
            if not wait([reading], self._timeout_s).done:
                raise BlobStoreUnavailable(
                    f"The blob store at {self.blobs.location} gave no answer "
                    f"in {self._timeout_s:g} s."
                )
            return reading.result()
        except BlobStoreUnavailable as error:
            log.error("Work that needs the blob store waits. %s", error)
            self._outage = str(error)
            aside(self._watch)
            raise

    def _watch(self) -> None:
        while self._outage:
            time.sleep(_LOOK_AGAIN_S)
            began_s = time.monotonic()
            with suppress(BlobStoreUnavailable):
                self.blobs.require_available()
                if time.monotonic() - began_s < self._timeout_s:
                    log.warning("The blob store is back.")
                    self._outage = None
                    return
