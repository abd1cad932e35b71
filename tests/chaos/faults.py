"""Each fault strikes at once and heals later, so several are often at work together."""

import asyncio
import os
import signal
from contextlib import suppress

import redis
from confluent_kafka import KafkaException

from remit.streams import log
from remit.streams.kafka import clients
from tests.chaos.rewinding import publish_again
from tests.chaos.stage import PARTITIONS
from tests.chaos.terms import LONGEST_FREEZE_S
from tests.cluster import eventually


async def kill(stage, child, luck):
    child.kill()
    await asyncio.sleep(2 * luck)
    await come_back(stage, child)


async def freeze(stage, child, luck):
    os.kill(pid := child.pid, signal.SIGSTOP)
    try:
        # Half of them outlast the session time-out.
        await asyncio.sleep(min(2 * luck, 1) * LONGEST_FREEZE_S)
    finally:
        os.kill(pid, signal.SIGCONT)
    await asyncio.sleep(2)  # so that no write is frozen twice, which `settle` does not cover


async def leave_and_join(stage, child, luck):
    await asyncio.to_thread(child.stop)
    await come_back(stage, child)


async def delete_files(stage, child, luck):
    """From under both deciders. One is then killed, and has only the log to start from."""
    for file in (stage.settings.home / "decider").iterdir():
        file.unlink(missing_ok=True)
    await kill(stage, child, luck)


async def lose_broker(stage, kafka, luck):
    broker = kafka.brokers[int(luck * len(kafka.brokers))]
    broker.kill()
    await asyncio.sleep(5)
    await asyncio.to_thread(broker.start)
    # Two replicas must hold each write, so a second loss before then would stop everything.
    await eventually(lambda: asyncio.to_thread(is_replicated, stage.settings), 300)


def is_replicated(settings):
    with suppress(KafkaException):
        topics = clients.admin(settings).list_topics(timeout=30).topics.values()
        return all(len(each.isrs) == 3 for topic in topics for each in topic.partitions.values())


async def flush_redis(stage, _, luck):
    with redis.Redis.from_url(stage.settings.redis_url) as server:
        server.flushall()


async def rewind(stage, _, luck):
    """No reader keeps offsets in Kafka, so what a rewind would deliver is published again."""

    def again(topic):
        ends = log.ends(stage.settings, topic, list(range(PARTITIONS)))
        for stops in (ends, {number: int(end * luck) for number, end in ends.items()}):
            starts = {number: max(0, stop - 50) for number, stop in stops.items()}
            batches = log.read(stage.settings, topic, starts, stops)
            publish_again(stage.settings, topic, [each for batch in batches for each in batch])

    def has_rewound():
        with suppress(KafkaException):  # a broker may be down as well
            again("commands")
            again("outbox")
            return True

    await eventually(lambda: asyncio.to_thread(has_rewound), 300)


async def come_back(stage, child):
    child.start()
    await eventually(lambda: "ready" in child.output(), 300)


# Each kind, what it does, and whom it may strike.
FAULTS = {
    "SIGKILL of a decider": (kill, ["decider"]),
    "SIGKILL of a worker": (kill, ["outbox"]),
    "SIGKILL of a client": (kill, ["client"]),
    "SIGSTOP of a decider": (freeze, ["decider"]),
    "SIGSTOP of a worker": (freeze, ["outbox"]),
    "SIGSTOP of a client": (freeze, ["client"]),
    "broker lost": (lose_broker, ["kafka"]),
    "rebalance": (leave_and_join, ["decider", "outbox"]),
    "Redis flushed": (flush_redis, []),
    "decider files deleted": (delete_files, ["decider"]),
    "offsets rewound": (rewind, []),
}
