"""The one fenced writer of a partition: take over and serve, and after any error start over.

It knows nothing of Kafka or of sockets, so the simulator runs this very code.
"""

import asyncio
import logging
import sqlite3
from contextlib import suppress

from remit.kernel.drafting.opened import Unreadable
from remit.kernel.partition.ledger import BrokenLedger, Ledger
from remit.schemas.errors import RemitError
from remit.streams.decider import takeover
from remit.streams.decider.ports import PartitionLog, Shortened
from remit.streams.decider.term import Shared, Term
from remit.streams.decider.transaction import Overtaken, Transaction
from remit.streams.instrumentation import meter
from remit.streams.log import LostRecords

_log = logging.getLogger("remit.decider")

_LAST_TURNS_S = 1.0
_LOOK_EVERY_S, _ACKNOWLEDGED_IN_S = 5.0, 1.0
SHORT_LOGS_DOUBTED = 10  # a second apart, since a deposed broker understates the end for a while
_USUAL = (OSError, RemitError, Overtaken, Unreadable)


class Owner:
    def __init__(self, number: int, shared: Shared) -> None:
        self.number, self._shared = number, shared
        self.term: Term | None = None
        self.failure: RemitError | None = None
        self._setback: str | None = None  # why it last started over, until it serves again
        self._stopping = asyncio.Event()
        self._short_logs = 0  # in a row

    @property
    def is_serving(self) -> bool:
        return (term := self.term) is not None and not term.has_backlog

    @property
    def trouble(self) -> str | None:
        if self.failure:
            return f"partition {self.number} has stopped"
        if self.is_serving:
            return None
        if setback := self._setback:
            return f"partition {self.number} starts over: {setback}"
        return f"partition {self.number} is being taken over"

    @property
    def is_on_course(self) -> bool:
        return not (self.failure or self._setback)

    def lag(self, commands_end: int) -> int | None:
        """How many commands wait for an answer, by either route."""
        return term.lag(commands_end) if (term := self.term) else None

    def stop(self, *, at_once: bool = True) -> None:
        """Unless `at_once`, first answer what is waiting: it may be a worker's last reports."""
        self._stopping.set()
        if self.term:
            self.term.end_within(0 if at_once else _LAST_TURNS_S)

    async def run(self) -> None:
        while not self._stopping.is_set():
            try:
                async with self._shared.fence(self.number) as log:
                    await self._own(log)
            except takeover.Stopping:
                return
            except (BrokenLedger, LostRecords) as failure:
                self._short_logs += 1
                if not isinstance(failure, Shortened) or self._short_logs > SHORT_LOGS_DOUBTED:
                    _log.critical("%s", failure)
                    self.failure = failure
                    return
                await self._start_over(failure)
            except Exception as error:
                # The last append may or may not have landed. Only the log knows, so ask it.
                await self._start_over(error)

    async def _start_over(self, error: Exception) -> None:
        is_odd = not isinstance(error, _USUAL)
        _log.warning("Partition %d starts over: %s", self.number, error, exc_info=is_odd)
        self._setback = _without_data(error)
        if meter.installed:
            meter.installed.started_over()
        # If it was fenced, this gives the group time to say that it lost the partition.
        with suppress(TimeoutError):
            await asyncio.wait_for(self._stopping.wait(), 1)

    async def _own(self, log: PartitionLog) -> None:
        shared, number, is_stopping = self._shared, self.number, self._stopping.is_set
        ledger = Ledger(number, shared.keyring, log.store, log.store.position)
        transaction = Transaction(log, ledger)
        await takeover.replay(log, ledger, is_stopping)
        self._short_logs = 0
        # First, since a decider that lacks a new root secret would take part of the tail as void.
        control = await shared.rules.newest()
        await takeover.roll_forward(log, ledger, transaction, is_stopping)
        if control.offset < ledger.position.control_offset:
            raise BrokenLedger(f"Partition {number} has obeyed control records that are now gone.")
        if is_stopping():
            return
        _log.info("Serving partition %d from decision %d", number, ledger.position.index)
        self.term, self._setback = Term(shared, log, ledger, transaction), None
        watching = asyncio.create_task(_end_when_overtaken(self.term, log, transaction))
        try:
            await self.term.serve()
        finally:
            watching.cancel()
            self.term = None
        if not is_stopping():
            raise Overtaken("its log holds records that it has not read")


def _without_data(error: Exception) -> str:
    """It is told to callers with no key, and an unforeseen error could quote a payload."""
    is_plain = isinstance(error, ConnectionError | Overtaken | sqlite3.OperationalError)
    words = str(error) if is_plain else error.strerror if isinstance(error, OSError) else None
    return (words or type(error).__name__)[:200]


async def _end_when_overtaken(term: Term, log: PartitionLog, transaction: Transaction) -> None:
    """A busy owner learns from its next append that it has missed something. An idle one must look.

    Otherwise it would never fire the timers that another owner has set, nor tell its watchers.
    """
    while True:
        before = transaction.next_offset
        await asyncio.sleep(_LOOK_EVERY_S)
        with suppress(OSError):
            if transaction.next_offset == before and await log.find_end() > before:
                await asyncio.sleep(_ACKNOWLEDGED_IN_S)  # it may have seen its own append
                if transaction.next_offset == before:
                    return term.end_within(0)
