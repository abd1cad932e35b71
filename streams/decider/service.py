"""The decider role: a consumer group shares out the partitions, and each gets an owner.

The group decides only who should write. The transactional id is what stops the others. All owners
share one event loop, on which nothing waits for the network.
"""

import asyncio
import logging
import shutil
import socket
import threading
import time
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import uvloop
from confluent_kafka import OFFSET_END, Consumer, KafkaError, KafkaException, TopicPartition

from remit.apps.domains import DomainTool
from remit.kernel.partition.ports import wall_clock
from remit.policy.control.root_secrets import InForce
from remit.schemas.errors import RemitError
from remit.streams.decider.blob_reads import ImpatientVault
from remit.streams.decider.clerk import Clerk
from remit.streams.decider.control_follower import ControlFollower
from remit.streams.decider.hub import Hub
from remit.streams.decider.kafka_log import KafkaPartitions, KafkaRelay
from remit.streams.decider.lookups import BackgroundLookups
from remit.streams.decider.owner import Owner
from remit.streams.decider.term import Shared
from remit.streams.decider.warm_up import warming_up
from remit.streams.decider.watchdog import Watchdog
from remit.streams.direct.sockets import listening
from remit.streams.instrumentation import vitals
from remit.streams.kafka import clients, decider_group, decider_reports, topics
from remit.streams.settings import Settings

_log = logging.getLogger("remit.decider")

T = TypeVar("T")

_TICK_S = 0.25
_QUICK_JOIN_S = 1  # if it takes longer, the group is waiting for a member that has died
_BLOB_READS_AT_ONCE = 32


class Decider:
    def __init__(
        self, settings: Settings, domain_tools: Mapping[str, DomainTool[..., Any]] | None = None
    ) -> None:
        self._settings, self._layout = settings, topics.describe(settings)
        self.partitions = self._layout.partitions
        self.watchdog = Watchdog(domain_tools or {})
        self.owners: dict[int, Owner] = {}
        self._running: dict[int, asyncio.Task[None]] = {}
        self._has_joined = False
        self._next_commands: dict[int, int] = {}  # as last reported
        self.free_bytes: int | None = None

    @property
    def is_ready(self) -> bool:
        """Each of its partitions is served, or has stopped for good and has said why."""
        owners = list(self.owners.values())
        return self._has_joined and all(owner.is_serving or owner.failure for owner in owners)

    @property
    def trouble(self) -> str | None:
        """Why this decider is not serving all that it should, if it is not."""
        if tool := self.watchdog.stuck:
            return f"the domain tool {tool} does not return"
        if not self._has_joined:
            return "it is not in the deciders' group"
        owners = sorted(self.owners.copy().values(), key=lambda it: (not it.failure, it.number))
        if trouble := next(filter(None, (owner.trouble for owner in owners)), None):
            return trouble
        return None if self._rules.is_fresh else "it cannot confirm the control topic"

    def run(self, stop: threading.Event, ready: Callable[[], None]) -> None:
        """Serve until `stop` is set. A partition whose ledger is broken stops alone, if it can."""
        with self.watchdog.watching():
            uvloop.run(self._serve(stop, ready))

    async def _serve(self, stop: threading.Event, ready: Callable[[], None]) -> None:
        settings, layout, keyring = self._settings, self._layout, self._settings.keyring()
        self._loop = asyncio.get_running_loop()
        async with AsyncExitStack() as stack:
            follower = stack.enter_context(closing(ControlFollower(settings)))
            readers = stack.enter_context(ThreadPoolExecutor(_BLOB_READS_AT_ONCE))
            vault, relay = ImpatientVault(settings.vault().blobs), KafkaRelay(settings)
            stack.callback(relay.producer.flush, 5)
            rules = self._rules = BackgroundLookups(follower, vault, wall_clock, readers)
            locate = partial(decider_group.addresses, settings)
            clerk = Clerk(settings.namespace, settings.vault(), rules, wall_clock)
            hub = Hub(keyring, layout.partitions, rules, relay, wall_clock, locate, clerk)
            fence = KafkaPartitions(settings, layout.events_id, rules).fence
            tools = self.watchdog.domain_tools
            self._shared = Shared(keyring, layout.partitions, fence, rules, hub, wall_clock, tools)
            listen = listening(settings, hub.answer)
            address = await stack.enter_async_context(listen) if settings.direct else None
            stack.callback(asyncio.create_task(_tend(hub, rules, relay)).cancel)
            await asyncio.to_thread(self._belong, address, stop, ready)

    def _belong(
        self, address: str | None, stop: threading.Event, ready: Callable[[], None]
    ) -> None:
        """Be a member of the group. This and its callbacks run on a thread of their own."""
        member = clients.consumer(
            self._settings,
            group_id=decider_group.decider_group(self._settings),
            client_id=decider_group.client_id(address),
            partition_assignment_strategy="cooperative-sticky",
            session_timeout_ms=clients.SESSION_TIMEOUT_MS,
            heartbeat_interval_ms=clients.HEARTBEAT_MS,
            auto_offset_reset="latest",
        )
        self._warm_up = warming_up(self._settings, self._layout, self._secret_in_force)
        with closing(member), closing(self._warm_up):
            topic = self._settings.topic("commands")
            member.subscribe(
                [topic], on_assign=self._take, on_revoke=self._give_up, on_lost=self._lose
            )
            try:
                self._watch(member, stop, ready)
            finally:  # no owner may outlive the clients that it shares
                self._on_loop(self._stop(list(self.owners), at_once=False))

    def _watch(self, member: Consumer, stop: threading.Event, ready: Callable[[], None]) -> None:
        was_ready, report_at_s = False, 0.0
        warm_up_at_s = time.monotonic() + _QUICK_JOIN_S
        while not stop.is_set():
            has_worked = time.monotonic() > warm_up_at_s and next(self._warm_up, False)
            heard = member.poll(0 if has_worked else _TICK_S if was_ready else 0.05)
            if heard is not None and (error := heard.error()):
                if error.fatal() or error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
                    raise RemitError(f"Cannot join the deciders' group: {error.str()}")
                _log.warning("The deciders' group: %s", error.str())
            if self._rules.failure:
                raise self._rules.failure
            failures = [owner.failure for owner in self.owners.values() if owner.failure]
            if failures and len(failures) == len(self.owners):
                raise failures[0]
            is_newly_ready = not was_ready and self.is_ready
            if is_newly_ready or time.monotonic() >= report_at_s:
                self._report(member)
                report_at_s = time.monotonic() + decider_reports.EVERY_S
            if is_newly_ready:
                was_ready = True
                ready()

    def _report(self, member: Consumer) -> None:
        self.free_bytes = _free_bytes(self._settings.home)
        own = vitals.current.get()
        who = member.memberid() or "", socket.gethostname(), wall_clock(), self.free_bytes
        stalled, offsets = own.stalled if own else None, []
        for number, owner in self.owners.copy().items():
            if term := owner.term:
                self._next_commands[number] = term.next_command
            is_passing = owner.is_on_course and not owner.is_serving
            report = decider_reports.Report(*who, owner.trouble or stalled, is_passing)
            at = self._next_commands.get(number, 0)
            offsets.append(decider_reports.as_offset(self._settings, number, at, report))
        if offsets:
            with suppress(KafkaException):  # the doctor notices a report that is old
                member.commit(offsets=offsets, asynchronous=True)

    def _take(self, member: Consumer, partitions: list[TopicPartition]) -> None:
        self._warm_up.close()
        for each in partitions:
            each.offset = OFFSET_END
        member.incremental_assign(partitions)
        member.pause(partitions)
        self._on_loop(self._start([each.partition for each in partitions]))
        self._has_joined = True

    def _give_up(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        self._on_loop(self._stop([each.partition for each in partitions], at_once=True))

    def _lose(self, member: Consumer, partitions: list[TopicPartition]) -> None:
        self._has_joined = False
        self._give_up(member, partitions)

    def _secret_in_force(self) -> InForce:
        return self._on_loop(self._rules.fresh()).secret

    def _on_loop(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _start(self, numbers: list[int]) -> None:
        for number in numbers:
            if number >= self._layout.partitions:
                _log.error("Partition %d was added, and is not served. See: remit doctor", number)
            else:
                self.owners[number] = owner = Owner(number, self._shared)
                self._running[number] = asyncio.create_task(owner.run())

    async def _stop(self, numbers: list[int], *, at_once: bool) -> None:
        leaving = [self.owners.pop(number) for number in numbers if number in self.owners]
        for owner in leaving:
            owner.stop(at_once=at_once)
        await asyncio.gather(*(self._running.pop(owner.number) for owner in leaving))


def _free_bytes(home: Path) -> int | None:
    for folder in (home / "decider", home):
        with suppress(OSError):
            return shutil.disk_usage(folder).free
    return None


async def _tend(hub: Hub, rules: BackgroundLookups, relay: KafkaRelay) -> None:
    while True:
        for _ in range(round(1 / _TICK_S)):
            rules.keep_fresh()
            relay.producer.poll(0)
            await asyncio.sleep(_TICK_S)
        hub.tidy()
