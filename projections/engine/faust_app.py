"""Faust, made safe for a ledger. All use of its private hooks is here, hence the exact pin.

As shipped it reads aborted records, resumes from offsets kept apart from the state, and spends
some 80 microseconds on each record. Here it reads committed ones, from where Redis says, and a
partition's share of a fetch travels as one message.
"""

import asyncio
import dataclasses
import logging
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import faust
from faust.app.base import BootStrategy
from faust.transport.drivers import aiokafka as driver

from remit.projections.engine.feeder import Chunk
from remit.streams.kafka import clients
from remit.streams.link.kafka_bus import fetched, is_in_touch
from remit.streams.settings import Settings

Starts = Callable[[list[int]], Awaitable[dict[int, int]]]

_faust_log = logging.getLogger("faust")  # or each subclass would chatter under Remit's name

_FETCH_RECORDS = 2000
# Between fetches under load. In a larger batch, more of a row's changes share one write.
_PAUSE_EACH_S, _LEAST_PAUSE_S, _MOST_PAUSE_S = 0.002, 0.05, 0.4


class _Thread(driver.AIOKafkaConsumerThread):
    app: Any
    logger = _faust_log

    def _create_worker_consumer(self, transport: Any) -> Any:
        settings: Settings = self.app.remit
        self.app.member = clients.async_member(settings, self.app.conf.id)
        return self.app.member

    async def seek_to_committed(self) -> Any:
        assigned = self.assignment()
        starts = await self.app.starts([each.partition for each in assigned])
        offsets = {each: starts[each.partition] for each in assigned}
        await self.seek_wait(offsets)
        return offsets

    async def _fetch_records(
        self, consumer: Any, active_partitions: Any, timeout: Any = None, max_records: Any = None
    ) -> Any:
        await asyncio.sleep(self.app.pause_s)
        fetched = await super()._fetch_records(consumer, active_partitions, timeout, _FETCH_RECORDS)
        count = sum(map(len, fetched.values()))
        pause_s = min(max(count * _PAUSE_EACH_S, _LEAST_PAUSE_S), _MOST_PAUSE_S)
        self.app.pause_s = pause_s if 0 < count < _FETCH_RECORDS else 0
        ends = {each.partition: consumer.last_stable_offset(each) for each in consumer.assignment()}
        self.app.ends = {number: end for number, end in ends.items() if end is not None}
        return {where: [_bundled(messages)] for where, messages in fetched.items() if messages}

    # A rebalance crosses to the main loop and back. If the projector stops meanwhile, Faust would
    # wait for ever, or close the consumer from the wrong loop and so never leave its group.

    async def on_partitions_revoked(self, revoked: Any) -> None:
        if not self.app.should_stop:
            await self.wait(super().on_partitions_revoked(revoked))

    async def on_partitions_assigned(self, assigned: Any, generation_id: int = 0) -> None:
        if not self.app.should_stop:
            await self.wait(super().on_partitions_assigned(assigned, generation_id))

    def close(self) -> None:
        """The thread stops its own consumer."""

    def verify_event_path(self, now: float, tp: Any) -> None:
        """Faust would complain that no offset is ever committed to Kafka."""


def _bundled(messages: list[Any]) -> Any:
    first, last = messages[0], messages[-1]
    chunk = Chunk(first.partition, first.offset, last.offset + 1, list(map(fetched, messages)))
    return dataclasses.replace(last, key=None, value=chunk, headers=())


class _Consumer(driver.Consumer):
    logger = _faust_log

    def _new_consumer_thread(self) -> Any:
        thread_loop = self.app.thread_loop  # type: ignore[attr-defined]
        return _Thread(self, loop=self.loop, thread_loop=thread_loop, beacon=self.beacon)


class _Transport(driver.Transport):
    Consumer = _Consumer


class _Boot(BootStrategy):
    enable_kafka_producer = False
    enable_sensors = False

    def kafka_consumer(self) -> Any:
        return [self.app.consumer]  # with no leader election or replies, which need topics


class FaustApp(faust.App):
    """`ends` says where each assigned partition ended at the last fetch."""

    BootStrategy = _Boot
    logger = _faust_log

    def __init__(
        self, settings: Settings, starts: Starts, take: Callable[[Chunk], Awaitable[None]]
    ) -> None:
        super().__init__(
            f"{settings.namespace}.projectors",
            loop=asyncio.get_running_loop(),
            web_enabled=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            stream_recovery_delay=0,
            stream_wait_empty=False,
            stream_buffer_maxsize=4,
            broker_commit_interval=3600,
            datadir=Path(),
        )
        self.remit, self.starts = settings, starts
        self.ends: dict[int, int] = {}
        self.pause_s = 0.0
        self.member: Any = None
        # The consumer's thread would close a loop of its own while answers are on their way to it.
        self.thread_loop = asyncio.new_event_loop()
        events = self.topic(settings.topic("events"), acks=False, value_serializer="raw")

        @self.agent(events, name="views")
        async def fold(stream: Any) -> None:
            async for chunk in stream:
                await take(chunk)

    async def is_fed(self) -> bool:
        asked = is_in_touch(self.member, self.remit.topic("events"))
        await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(asked, self.thread_loop))
        return not self.rebalancing

    async def on_shutdown(self) -> None:
        if not self.thread_loop.is_running():
            self.thread_loop.close()

    def _new_transport(self) -> Any:
        return _Transport(self.conf.broker_consumer, self)

    def _create_directories(self) -> None:
        """There are no tables to keep."""
