"""Serving a partition: decide what waits, append it, and only then answer and order."""

import asyncio
import math
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, ExitStack, aclosing
from dataclasses import dataclass, field

from remit.kernel.partition.ledger import Ledger
from remit.kernel.partition.ports import Clock
from remit.kernel.partition.turns import Batch, Partition
from remit.kernel.tools import DomainTools
from remit.schemas.envelopes import Record
from remit.schemas.keys import DECIDER, WORKER, Keyring
from remit.streams.decider.audience import Audience
from remit.streams.decider.command_queue import CommandQueue
from remit.streams.decider.hub import Hub
from remit.streams.decider.ports import PartitionLog, Rules
from remit.streams.decider.transaction import Transaction
from remit.streams.instrumentation import meter, vitals

COMMANDS_PER_TURN = 64  # few, so that workers and agents have work while the next are decided
IDLE_S = 0.5  # how soon an idle partition obeys a change of rules that nobody waits for
_TIMERS_WAIT_AT_MOST_S = 5.0
_TIMERS_ASK_AGAIN_S = 0.02  # after they had to wait, for a lookup or behind commands
_LAST_LULL_S = 0.05
_HURRY_FOR_S = 1.0  # a sender on the topic also waits for what follows from its command


@dataclass(frozen=True)
class Shared:
    """What the owners in one process have in common."""

    keyring: Keyring
    partitions: int
    fence: Callable[[int], AbstractAsyncContextManager[PartitionLog]]
    rules: Rules
    hub: Hub
    clock: Clock
    domain_tools: DomainTools | None = None
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


class Term:
    """One spell of serving a partition. After any error it is thrown away, with all its memory."""

    def __init__(
        self, shared: Shared, log: PartitionLog, ledger: Ledger, transaction: Transaction
    ) -> None:
        self._shared, self._log, self._ledger, self._transaction = shared, log, ledger, transaction
        self._partition = Partition(ledger, shared.partitions, shared.rules, shared.domain_tools)
        self._partition.lacks_worker = shared.hub.lacks_worker
        self._queue = CommandQueue(shared.clock)
        self._audience: Audience | None = None
        self._now_s = asyncio.get_running_loop().time
        self._timers_wait_for_backlog = True
        self._timers_from_s, self._timers_by_s = 0.0, self._now_s() + _TIMERS_WAIT_AT_MOST_S
        self._hurried_until_s = self._worked_s = -math.inf
        self._end_by_s = math.inf

    def end_within(self, seconds: float) -> None:
        self._end_by_s, self._worked_s = self._now_s() + seconds, self._now_s()
        self._queue.wake()

    @property
    def next_command(self) -> int:
        return self._ledger.position.next_command

    def lag(self, commands_end: int) -> int:
        direct = self._audience.unanswered if self._audience else 0
        return max(commands_end - self.next_command, 0) + direct

    async def serve(self) -> None:
        with ExitStack() as stack:
            stack.callback(self._queue.close)
            still = f"partition {self._ledger.number} has not moved"
            beat = stack.enter_context(vitals.expected(still))
            reading = asyncio.create_task(self._read_topic())
            reading.add_done_callback(lambda _: self._queue.wake())
            stack.callback(reading.cancel)
            await self._turn()  # which gives the partition its rules, and the workers' keys
            self._shared.hub.send(self._partition.open_leases(self._shared.clock()))
            while self._now_s() < self._ends_s:
                if reading.done():
                    reading.result()
                await self._turn()
                beat()
                # Only once the switch is committed can no older decider follow, which would take
                # an aborted tail as void. And the backlog comes first, or the start of a run whose
                # client has since died could fence the run that replaced it.
                if not self._audience and self._partition.has_switched and not self.has_backlog:
                    self._audience = stack.enter_context(
                        self._shared.hub.open(self._new_audience())
                    )
                if self._now_s() >= self._commit_at_s:
                    await self._transaction.commit()
                if not self._transaction.records:
                    self._log.rest()
                await self._queue.sleep(self._wait_s())
            await self._transaction.commit()

    @property
    def has_backlog(self) -> bool:
        """Whether commands that were on the topic at the takeover are still unanswered."""
        return self.next_command < self._log.commands_end

    def _new_audience(self) -> Audience:
        shared, offers = self._shared, self._partition.offers
        return Audience(
            self._log, self._ledger, self._transaction, self._queue, offers, shared.hub.may_see
        )

    async def _read_topic(self) -> None:
        async with aclosing(self._log.commands(self._ledger.position.next_command)) as batches:
            async for records in batches:
                for record in records:
                    self._queue.put(record)
                await self._queue.room()

    async def _turn(self) -> None:
        control = await self._shared.rules.fresh()
        # One partition decides in each round of the event loop. If all did, the first one's answers
        # would wait for the last, and then the whole load would move from role to role as one.
        await self._shared.turn.acquire()
        asyncio.get_running_loop().call_soon(self._shared.turn.release)
        records = self._queue.take(COMMANDS_PER_TURN)
        batch = self._partition.turn(records, control, self._shared.clock(), timers=self._timers())
        self._queue.put_back(batch)
        if batch.timers_wait:
            self._timers_from_s = self._now_s() + _TIMERS_ASK_AGAIN_S
        appended: list[Record] = []
        if batch.decisions:
            appended = await self._transaction.append(batch.decisions, counts=bool(self._audience))
            if not self._audience:
                await self._transaction.commit()
            self._note(batch, records)
        self._shared.hub.send(batch)  # first, since the write waits for its worker
        if self._audience:
            self._audience.tell(batch.decided, appended)

    def _timers(self) -> bool:
        """Reports that are already queued should be read before their deadlines are called."""
        now_s, queue = self._now_s(), self._queue
        has_backlog = self._timers_wait_for_backlog and self.has_backlog
        if now_s < self._timers_from_s:
            return False
        if (queue.ready or queue.holds_up_the_topic or has_backlog) and now_s < self._timers_by_s:
            self._timers_from_s = now_s + _TIMERS_ASK_AGAIN_S
            return False
        self._timers_by_s, self._timers_wait_for_backlog = now_s + _TIMERS_WAIT_AT_MOST_S, False
        return True

    def _note(self, batch: Batch, records: list[Record]) -> None:
        self._worked_s = self._now_s()
        for decision in batch.decided:
            if decision.command_offset is not None and decision.actor not in (DECIDER, WORKER):
                self._hurried_until_s = self._worked_s + _HURRY_FOR_S
        if meter.installed:
            wait_s = (self._shared.clock() - records[0].appended_ms) / 1000 if records else None
            meter.installed.decided(len(batch.decisions), wait_s)

    @property
    def _commit_at_s(self) -> float:
        return self._transaction.commit_at_s(is_hurried=self._now_s() < self._hurried_until_s)

    @property
    def _ends_s(self) -> float:
        if self._end_by_s == math.inf or self._queue.ready:
            return self._end_by_s
        return min(self._end_by_s, self._worked_s + _LAST_LULL_S)

    def _wait_s(self) -> float:
        now_s, due_in_ms = self._now_s(), self._log.store.next_due_ms - self._shared.clock()
        timers_s = now_s if self._partition.has_nudges else now_s + (due_in_ms + 1) / 1000
        at_s = min(max(timers_s, self._timers_from_s), self._commit_at_s, self._ends_s)
        return min(at_s - now_s, IDLE_S)
