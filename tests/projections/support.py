from itertools import islice

from redis import Redis

from benchmarks.synthetic_log import Scribe, begin, story
from remit.projections.checks import Folded
from remit.streams.kafka import clients, topics
from tests.bank import Bank, bank_app

ROLES = ("decider", "outbox", "projector")


def flush(settings):
    """What FLUSHALL does to one namespace."""
    with Redis.from_url(settings.redis_url) as redis:
        if keys := redis.keys(f"remit:{{{settings.namespace}}}:*"):
            redis.unlink(*keys)


async def digests(views, slot="active"):
    builds = {status.name: getattr(status, slot) for status in await views.status()}
    return {name: build.digest for name, build in builds.items() if build}


def fold(view, records, batch=1_000_000):
    """One partition, in memory."""
    return Folded(view, (records[at : at + batch] for at in range(0, len(records), batch)))


def rows(view, records):
    return {key: view.load(row) for key, row in fold(view, records).rows.items()}


def numbered(records):
    return [record._replace(offset=offset) for offset, record in enumerate(records)]


def ledger_app(*versions, fails_on=None):
    """Version 1 of `paid` counts a session's refunds, and version 2 adds up their cents."""
    app = bank_app(Bank())

    def counted(state: int | None, event) -> int:
        if event.session == fails_on:
            raise KeyError(event.data["args"])
        return (state or 0) + 1

    def summed(state: int | None, event) -> int:
        return (state or 0) + event.data["args"]["cents"]

    for version in versions:
        app.view(name="paid", version=version, types=["remit.Proposed"])(
            (counted, summed)[version - 1]
        )
    return app


class Log:
    """Writes the events topic as deciders would, with transactions that a test controls."""

    def __init__(self, settings):
        topics.create(settings)
        self.settings = settings
        self.scribes = [Scribe(number) for number in range(settings.partitions)]
        self.traffic = [scribe.traffic(writes=2, at_once=8) for scribe in self.scribes]
        self.producers = [
            clients.producer(settings, f"{settings.namespace}.{number}")
            for number in range(settings.partitions)
        ]
        for producer in self.producers:
            producer.init_transactions()

    def begin(self, partition, records):
        begin(self.producers[partition], self.settings, records)
        return self.producers[partition]

    def commit(self, partition, records):
        self.begin(partition, records).commit_transaction()

    def grow(self, partition, decisions):
        self.commit(partition, islice(self.traffic[partition], decisions))

    def abort(self, partition, decisions):
        self.begin(partition, islice(Scribe(partition).traffic(1), decisions)).abort_transaction()

    def session(self, partition, name, writes=2):
        scribe = self.scribes[partition]
        self.commit(partition, [scribe.record(name, events) for events in story(name, writes)])

    @property
    def decisions(self):
        return sum(scribe.index for scribe in self.scribes)


async def status(views, name):
    return next(status for status in await views.status() if status.name == name)


app = ledger_app(1, 2)
