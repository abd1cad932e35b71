"""A reader's check, with only REMIT_PUBLIC_KEY, that a decider wrote what it reads."""

import asyncio
import logging
import math
import threading
import time
from collections.abc import Iterable
from itertools import chain
from weakref import WeakValueDictionary

from confluent_kafka import KafkaException

from remit.kernel.partition.attestations import Trusted
from remit.schemas.envelopes import Record
from remit.streams import log
from remit.streams.settings import Settings

_log = logging.getLogger("remit")

UNATTESTED = "it has no attestation under REMIT_PUBLIC_KEY that a decider wrote it"
FRESH_FOR_S = 60  # a reader that skips records may never meet the first under a new key

_shared: "WeakValueDictionary[Settings, AttestationCheck]" = WeakValueDictionary()


class AttestationCheck:
    """It reads the control topic again whenever it is unsure, to learn of a rotation."""

    def __init__(self, settings: Settings, public_key: str) -> None:
        self._settings, self._trusted = settings, Trusted(settings.namespace, (public_key,))
        self._next_offset, self._read_s = 0, -math.inf
        self._reading = threading.Lock()

    @classmethod
    def of(cls, settings: Settings) -> "AttestationCheck | None":
        """Readers with the same settings share one."""
        if settings.public_key is None:
            return None
        return _shared.setdefault(settings, cls(settings, settings.public_key))

    def first_unattested(self, records: Iterable[Record]) -> Record | None:
        """It may block. The records were read before this call, so one look at the topic serves."""
        has_read = False
        for record in records:
            if not self._is_sure_of(record):
                trusted = self._trusted if has_read else self.trusted()
                has_read = True
                if not trusted.accepts(record):
                    return record
        return None

    async def waited_for(self, record: Record) -> bool:
        """Whether it is attested. While Kafka is away this waits, since that is no answer."""
        while not self._is_sure_of(record):
            try:
                return not await asyncio.to_thread(self.first_unattested, [record])
            except (KafkaException, OSError) as error:
                _log.warning("Cannot read the control topic, to check a decision: %s", error)
                await asyncio.sleep(1)
        return True

    def trusted(self) -> Trusted:
        """As the control topic now has it."""
        with self._reading:
            began_s, ends = time.monotonic(), log.ends(self._settings, "control", [0])
            for record in chain(*log.read(self._settings, "control", {0: self._next_offset}, ends)):
                self._trusted = self._trusted.after(record)
            self._next_offset, self._read_s = max(ends[0], self._next_offset), began_s
            return self._trusted

    def _is_sure_of(self, record: Record) -> bool:
        return time.monotonic() < self._read_s + FRESH_FOR_S and self._trusted.is_sure_of(record)
