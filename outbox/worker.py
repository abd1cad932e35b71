"""The outbox worker: ask for a lease, send once, report. It knows nothing of Kafka."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack
from typing import Any

from msgspec.structs import replace

from remit.apps.app import App
from remit.kernel.partition.ports import Clock, Publisher, wall_clock
from remit.outbox.lease_ids import LeaseIds
from remit.outbox.offers import LeaseOffers
from remit.outbox.task_orders import TaskOrders
from remit.outbox.throttle import Throttle
from remit.outbox.tool_runner import Attempted, Runner, Unprepared
from remit.schemas.envelopes import Record
from remit.schemas.forecasts import CallForecast
from remit.schemas.hashing import digest
from remit.schemas.intents import ReportFacts, ReportProbe, RequestLease
from remit.schemas.keys import Key, Purpose
from remit.schemas.model import Intent
from remit.schemas.orders import (
    AnyOrder,
    BaseOrder,
    Declined,
    Facts,
    Hint,
    Lease,
    OpOrder,
    Poll,
    Probe,
    Read,
    TaskOrder,
    ToolOrder,
    read_order,
)
from remit.schemas.partitions import PARTITION, Circuit, Greet, ReportBreaker
from remit.schemas.sending import command_for, signed
from remit.schemas.settlements import ReportSettlement
from remit.storage.vault import Vault
from remit.streams.direct.frames import Enlist, Frame, Heartbeat

log = logging.getLogger("remit.worker")

LEASE_WAIT_S = 5
# For each tool, and for task orders. Past it orders are dropped, and their timers bring them back.
MAX_WAITING = 10_000
_SHORT_LIFE_MS = 10_000

Forecaster = Callable[[Facts], Awaitable[CallForecast | None]]


class Worker:
    def __init__(
        self,
        app: App,
        key: Key,
        publisher: Publisher,
        vault: Vault,
        clock: Clock = wall_clock,
        new_id: Callable[[], str] | None = None,
    ) -> None:
        self._key, self._publisher, self._clock = key, publisher, clock
        runners = (Runner(tool, vault, clock) for tool in app.versions)
        self._runners = {runner.spec.version: runner for runner in runners}
        self.throttles = {version: Throttle(r.tool.options) for version, r in self._runners.items()}
        # Or a healthy probe would keep closing the breaker of a dead write, and use up its rate.
        self._side_throttles: dict[tuple[str, type], Throttle] = {
            (version, kind): Throttle(runner.tool.options)
            for version, runner in self._runners.items()
            for kind in (Facts, Probe, Poll)
        }
        self._tripped: dict[Throttle, tuple[str, Circuit]] = {}
        self.task_orders = TaskOrders(app, vault)
        self.forecaster: Forecaster | None = None
        self._abilities = sorted([*self._runners, *self.task_orders.names])
        self.version = digest("remit.worker", *self._abilities)[:6].hex()
        self._lease_ids = LeaseIds(clock, new_id)
        self._offers = LeaseOffers(self._lease_ids, clock)
        self._owned: frozenset[int] = frozenset()
        self._waiting: dict[str, dict[tuple[type, str], OpOrder]] = {v: {} for v in self._runners}
        self._open_task_orders = 0
        self._queued: set[asyncio.Task[Any]] = set()
        self.tasks: set[asyncio.Task[None]] = set()

    def own(self, partitions: frozenset[int]) -> None:
        """Take on new work from these partitions, and no others."""
        gained, self._owned = partitions - self._owned, partitions
        for partition, retraction in self._offers.retractions(keep=partitions):
            self._spawn(self._send(f"{PARTITION}{partition}", retraction))
        for partition in gained:
            self._spawn(self._greet(partition))
        if not partitions:
            for task in self._queued:
                task.cancel()

    async def _greet(self, partition: int) -> None:
        await self._send(f"{PARTITION}{partition}", Greet())
        for tool, circuit in list(self._tripped.values()):
            await self._send(f"{PARTITION}{partition}", ReportBreaker(tool, circuit, tripped=True))

    def runs(self, tool_version: str) -> bool:
        return tool_version in self._runners

    def introduction(self) -> list[Frame]:
        """What it tells a decider that it has just met, on the direct route."""
        return [Enlist(self._lease_ids.process, self._abilities), self.heartbeat()]

    def heartbeat(self) -> Heartbeat:
        free = (version for version in self._offers.standing() if self.throttles[version].is_free)
        return Heartbeat(sorted(self._owned), sorted(free))

    @property
    def partitions_to_read(self) -> frozenset[int]:
        return self._owned | self._lease_ids.awaited()

    @property
    def is_idle(self) -> bool:
        """No attempt is running, and no lease can still come."""
        return not self.tasks and not self._lease_ids.awaited()

    def receive(self, record: Record) -> None:
        namespace = self._publisher.namespace
        if not self._key.is_among(record.signature, Purpose.ORDER, namespace, record.value):
            log.warning("Dropped an order that is not signed for %s", self._key.id)
            return
        partition = record.partition
        match order := read_order(record.value):
            case Lease() | Declined() | Facts() if order.lease_id:
                self._take_answer(order, partition)
            case TaskOrder() if (
                self._is_ours(order, partition) and self._open_task_orders < MAX_WAITING
            ):
                self._open_task_orders += 1
                self._spawn(self._serve_task_order(order))
            case OpOrder() if order.tool_version in self._waiting:
                waiting, place = self._waiting[order.tool_version], (type(order), order.key)
                if self._is_ours(order, partition) and len(waiting) < MAX_WAITING:
                    if place not in waiting:
                        self._spawn(self._serve(order, partition))
                    waiting[place] = order  # a reissue keeps its place in the queue

    def _is_ours(self, order: BaseOrder, partition: int) -> bool:
        return partition in self._owned and self._clock() <= order.deadline_ms

    async def _serve_task_order(self, order: TaskOrder) -> None:
        try:
            report = await self.task_orders.serve(order)
        finally:
            self._open_task_orders -= 1
        if report:
            await self._send(order.session, report)

    def _take_answer(self, order: Lease | Declined | Facts, partition: int) -> None:
        issued = self._lease_ids.spend(order.lease_id)
        if issued and issued.answer and not issued.answer.done():
            issued.answer.set_result(order)
        elif issued and isinstance(order, Lease):
            self._spawn(self._take_lease(order))
            self._offer(order, partition)

    @property
    def all_throttles(self) -> list[Throttle]:
        return [*self.throttles.values(), *self._side_throttles.values()]

    def _throttle(self, order: OpOrder) -> Throttle:
        version = order.tool_version
        return self._side_throttles.get((version, type(order))) or self.throttles[version]

    async def _serve(self, order: OpOrder, partition: int) -> None:
        task = asyncio.current_task()
        assert task
        waiting, place = self._waiting[order.tool_version], (type(order), order.key)
        self._queued.add(task)
        try:
            async with self._throttle(order).turn(order.session) as give_back:
                self._queued.discard(task)
                try:
                    report = await self._work(waiting.pop(place), partition)
                except Unprepared as why:  # its timer orders it again
                    log.warning("%s (%s) waits: %s", order.tool, order.key[:8], why)
                    report = None
                has_asked = report.outcome != "unsent" if report else isinstance(order, Poll)
                if not has_asked:
                    give_back()
        finally:
            if task in self._queued:
                self._queued.discard(task)
                del waiting[place]
        if report:
            await self._report(order, report)

    async def _report(self, order: OpOrder, report: Attempted | Intent) -> None:
        """Past the throttle, so that a result waiting for the blob store holds up no other call."""
        runner = self._runners[order.tool_version]
        wrapped = await runner.report(report) if isinstance(report, Attempted) else report
        await self._send(order.session, wrapped, order.correlation)

    async def _work(
        self, order: OpOrder, partition: int
    ) -> Attempted | ReportFacts | ReportProbe | ReportSettlement | None:
        runner = self._runners[order.tool_version]
        if not self._is_ours(order, partition):
            return None
        report: ReportFacts | ReportProbe
        match order:
            case Hint():
                await runner.require_readable(order)
                self._offer(order, partition)
                answer = await self._ask_for_lease(order, partition)
                if isinstance(answer, Facts):
                    # Done in this turn, or they could go stale again while it queued for the next.
                    if facts := await self._work(answer, partition):
                        await self._report(order, facts)
                    is_fresh = facts and facts.outcome == "done"
                    answer = await self._ask_for_lease(order, partition) if is_fresh else None
                return await self._attempt(answer) if isinstance(answer, Lease) else None
            case ToolOrder() if runner.is_too_late(order):  # its timer orders it again
                return None
            case Read():
                return await self._attempt(order)
            case Poll():
                return await runner.poll(order)
            case Facts():
                report = await runner.facts(order)
                if order.wants_forecast and report.outcome == "done" and self.forecaster:
                    report = replace(report, forecast=await self.forecaster(order))
            case Probe():
                report = await runner.probe(order)
            case _:
                return None
        circuit: Circuit = "facts" if isinstance(order, Facts) else "probe"
        self._note(order, circuit, answered=report.outcome != "unknown")
        return report

    async def _ask_for_lease(self, hint: Hint, partition: int) -> AnyOrder | None:
        issued = self._lease_ids.make(partition)
        issued.answer = answer = asyncio.get_running_loop().create_future()
        request = RequestLease(hint.key, hint.tool_version, issued.id)
        try:
            async with asyncio.timeout(LEASE_WAIT_S):
                await self._send(hint.session, request, hint.correlation, _SHORT_LIFE_MS)
                await asyncio.shield(answer)
        except Exception as error:  # the request may have been published all the same
            log.info("No answer yet to the lease request for %s: %r", hint.key[:8], error)
        # A lease that still comes is served like an offered one.
        return None if answer.cancel() else answer.result()

    async def _take_lease(self, lease: Lease) -> None:
        """Its deadline is running, so it waits at the throttle only while it could still start."""
        runner, throttle = self._runners[lease.tool_version], self.throttles[lease.tool_version]
        async with AsyncExitStack() as turn:
            try:
                async with asyncio.timeout(runner.spare_ms(lease) / 1000):
                    give_back = await turn.enter_async_context(throttle.turn(lease.session))
            except TimeoutError:
                report = runner.hand_back(lease)
            else:
                if (report := await self._attempt(lease)).outcome == "unsent":
                    give_back()
        await self._report(lease, report)

    async def _attempt(self, order: Lease | Read) -> Attempted:
        report = await self._runners[order.tool_version].attempt(order)
        if report.outcome != "unsent":
            self._note(order, "call", answered=report.outcome in ("done", "refused"))
        return report

    def _note(self, order: OpOrder, circuit: Circuit, *, answered: bool) -> None:
        """Tell the breaker, and if that moves it, each partition whose work it holds up."""
        throttle = self._throttle(order)
        throttle.note(answered=answered)
        if throttle.is_tripped == (throttle in self._tripped):
            return
        if not self._tripped.pop(throttle, None):
            self._tripped[throttle] = order.tool, circuit
        report = ReportBreaker(order.tool, circuit, throttle.is_tripped)
        for partition in sorted(self._owned):
            self._spawn(self._send(f"{PARTITION}{partition}", report))

    def _offer(self, order: OpOrder, partition: int) -> None:
        version = order.tool_version
        can_settle = self._runners[version].spec.receiver != "none"
        is_free = can_settle and partition in self._owned and self.throttles[version].is_free
        is_direct, is_lease = self._publisher.is_direct(partition), isinstance(order, Lease)
        renewal = self._offers.renewal
        if is_free and (
            offer := renewal(partition, version, is_direct=is_direct, was_taken_up=is_lease)
        ):
            self._spawn(self._send(f"{PARTITION}{partition}", offer, life_ms=_SHORT_LIFE_MS))

    async def _send(
        self, session: str, intent: Intent, correlation: str | None = None, life_ms: int = 120_000
    ) -> None:
        publisher = self._publisher
        command = command_for(
            session,
            intent,
            id=self._lease_ids.new_id(),
            actor=self._key.actor,
            now_ms=self._clock(),
            life_ms=life_ms,
            correlation=correlation,
        )
        await publisher.publish(
            signed(command, self._key, publisher.namespace, publisher.partitions)
        )

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self._reap)

    def _reap(self, task: "asyncio.Task[None]") -> None:
        self.tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("An order failed, and is left to its timer", exc_info=error)
