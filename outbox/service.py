"""The outbox role: a worker, fed from Kafka."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition

from remit.kernel.app import App
from remit.outbox.worker import Worker
from remit.schemas.keys import Key
from remit.streams import clients
from remit.streams.bus import KafkaPublisher, follow, record_of
from remit.streams.settings import Settings

log = logging.getLogger("remit.worker")

_TICK_S = 0.25


class _Share(ConsumerRebalanceListener):  # type: ignore[misc]
    """This worker's share of the partitions.

    The group only divides them; a second consumer does the reading. So a worker can go on reading
    a partition that it has lost, until the claims that it made there have been answered. It keeps
    no offsets: on gaining a partition it greets the decider, which orders all waiting work again.
    """

    def __init__(self, worker: Worker, reader: AIOKafkaConsumer) -> None:
        self._worker, self._reader = worker, reader
        self.member: AIOKafkaConsumer | None = None
        self.is_leaving = False
        self.joined = asyncio.Event()

    async def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        self._worker.own(frozenset())

    async def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        assert self.member
        self.member.pause(*assigned)
        if resumed := self._reader.paused() & set(assigned):
            for partition, end in (await self._reader.end_offsets(list(resumed))).items():
                self._reader.seek(partition, end)
            self._reader.resume(*resumed)
        if not self.is_leaving:
            self._worker.own(frozenset(each.partition for each in assigned))
        self.joined.set()

    def pause_the_rest(self) -> None:
        wanted = self._worker.partitions_to_read
        assert self.member
        others = self._reader.assignment() - self._reader.paused() - self.member.assignment()
        self._reader.pause(*(each for each in others if each.partition not in wanted))


async def run_outbox(
    app: App, settings: Settings, key: Key, stop: asyncio.Event, ready: Callable[[], None]
) -> None:
    """Work until `stop` is set. Then finish what was claimed, so that nothing is left in doubt."""
    topic = settings.topic("outbox")
    async with AsyncExitStack() as stack:
        publisher = await stack.enter_async_context(KafkaPublisher(settings))
        worker = Worker(app, key, publisher, settings.vault())
        reader = await stack.enter_async_context(follow(settings, topic, publisher.partitions))
        share = _Share(worker, reader)
        # Workers with other tool versions form another group, so each version sees every order.
        group = f"{settings.namespace}.workers.{worker.version}"
        share.member = clients.async_member(settings, group)
        share.member.subscribe([topic], listener=share)
        stack.push_async_callback(share.member.stop)
        await share.member.start()

        async with asyncio.TaskGroup() as tasks:
            reading = tasks.create_task(_read(reader, worker))
            await share.joined.wait()
            ready()
            while not stop.is_set():
                await share.member.getmany(timeout_ms=_TICK_S * 1000)  # shows that it is alive
                share.pause_the_rest()
            share.is_leaving = True
            worker.own(frozenset())
            await share.member.stop()
            while not worker.is_idle:  # noqa: ASYNC110
                await asyncio.sleep(0.02)
            reading.cancel()


async def _read(reader: AIOKafkaConsumer, worker: Worker) -> None:
    while True:
        for messages in (await reader.getmany(timeout_ms=1000)).values():
            for message in messages:
                worker.receive(record_of(message))
