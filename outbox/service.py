"""The outbox role: a worker, fed by the deciders directly, and from Kafka when they cannot."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack, suppress
from functools import partial

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition
from aiokafka.errors import GroupAuthorizationFailedError, KafkaError

from remit.apps.app import App
from remit.outbox.handlers import Handlers
from remit.outbox.worker import Forecaster, Worker
from remit.schemas.errors import RemitError
from remit.schemas.keys import Key
from remit.streams.client.connection import connect
from remit.streams.instrumentation import vitals
from remit.streams.kafka import clients
from remit.streams.link.kafka_bus import deliver, follow, is_in_touch
from remit.streams.link.routed_bus import open_bus
from remit.streams.link.router import Router
from remit.streams.settings import Settings

log = logging.getLogger("remit.worker")

_TICK_S = 0.25
HEARTBEAT_S = 0.5
POLL_INTERVAL_MS = clients.SESSION_TIMEOUT_MS  # polling never waits for a tool


class _Share(ConsumerRebalanceListener):  # type: ignore[misc]
    """This worker's share of the partitions.

    The group only divides them; a second consumer does the reading. So a worker can go on reading
    a partition that it has lost, until its requests for leases there have been answered. It keeps
    no offsets: on gaining a partition it greets the decider, which orders all waiting work again.
    """

    def __init__(
        self, worker: Worker, bus: Router, reader: AIOKafkaConsumer, ready: Callable[[], None]
    ) -> None:
        self._worker, self._bus, self._reader, self._ready = worker, bus, reader, ready
        self.member: AIOKafkaConsumer | None = None
        self.has_joined = self.is_member = self.is_leaving = False

    async def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        self.is_member = False
        self.own(frozenset())

    async def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        assert self.member
        self.member.pause(*assigned)
        if resumed := self._reader.paused() & set(assigned):
            # Old orders only waste time. aiokafka would swallow the error, and leave us idle.
            with suppress(KafkaError):
                for partition, end in (await self._reader.end_offsets(list(resumed))).items():
                    self._reader.seek(partition, end)
            self._reader.resume(*resumed)
        if not self.is_leaving:
            self.own(frozenset(each.partition for each in assigned))
        self.is_member = True
        if not self.has_joined:
            self.has_joined = True
            self._ready()

    async def is_held(self, topic: str) -> bool:
        return await is_in_touch(self.member, topic) and self.is_member

    def own(self, partitions: frozenset[int]) -> None:
        self._worker.own(partitions)
        self._bus.broadcast(self._worker.heartbeat())

    def pause_the_rest(self) -> None:
        wanted = self._worker.partitions_to_read
        assert self.member
        others = self._reader.assignment() - self._reader.paused() - self.member.assignment()
        self._reader.pause(*(each for each in others if each.partition not in wanted))


async def run_outbox(
    app: App,
    settings: Settings,
    key: Key,
    stop: asyncio.Event,
    ready: Callable[[], None],
    forecaster: Forecaster,
) -> None:
    """Work until `stop` is set. Then finish what was leased, so that nothing is left in doubt."""
    topic = settings.topic("outbox")
    async with AsyncExitStack() as stack:
        bus = await stack.enter_async_context(open_bus(settings, [key], hears=False))
        worker = Worker(app, key, bus, settings.vault())
        worker.forecaster = forecaster
        bus.on_order, bus.introduction = worker.receive, worker.introduction
        for frame in worker.introduction():
            bus.broadcast(frame)
        stack.callback(asyncio.create_task(_keep_beating(worker, bus)).cancel)
        if app.task_handlers:
            client = await stack.enter_async_context(
                connect(settings.model_copy(update={"key": None}))
            )
            worker.task_orders.handlers = Handlers(client)
        reader = await stack.enter_async_context(follow(settings, topic, bus.partitions))
        share = _Share(worker, bus, reader, ready)
        # Workers with other tool versions form another group, so each version sees every order.
        group = f"{settings.namespace}.workers.{worker.version}"
        share.member = clients.async_member(settings, group, max_poll_interval_ms=POLL_INTERVAL_MS)
        share.member.subscribe([topic], listener=share)
        stack.push_async_callback(share.member.stop)
        await share.member.start()

        stack.callback(asyncio.create_task(deliver(reader, worker.receive)).cancel)
        with vitals.asking("it has had no share of the orders", partial(share.is_held, topic)):
            while not stop.is_set():
                await _poll(share.member)
                if share.has_joined:
                    share.pause_the_rest()
        share.is_leaving = True
        if worker.task_orders.handlers:
            worker.task_orders.handlers.abandon()
        share.own(frozenset())
        await share.member.stop()
        while not worker.is_idle:  # noqa: ASYNC110
            await asyncio.sleep(0.02)


async def _keep_beating(worker: Worker, bus: Router) -> None:
    while True:
        await asyncio.sleep(HEARTBEAT_S)
        bus.broadcast(worker.heartbeat())


async def _poll(member: AIOKafkaConsumer) -> None:
    """Show the group that this worker is alive. To die of an error would leave writes in doubt."""
    try:
        async with asyncio.timeout(1):  # a rebalance would hold it, and SIGTERM with it
            await member.getmany(timeout_ms=_TICK_S * 1000)
    except TimeoutError:
        pass
    except GroupAuthorizationFailedError as error:
        raise RemitError(f"Cannot join the workers' group: {error}") from None
    except KafkaError as error:
        log.warning("The workers' group: %s", error)
        await asyncio.sleep(1)
