"""Bringing a decider's files up to date while it waits for the group to miss a dead member.

That wait is most of a takeover. A file is only a cache of what is committed, so filling it needs no
fence, and does no harm if its partition then goes to another decider.
"""

import logging
from collections.abc import Callable, Generator, Iterator
from contextlib import closing

from remit.kernel.partition.ledger import Ledger
from remit.policy.control.root_secrets import InForce
from remit.streams import log
from remit.streams.decider import takeover
from remit.streams.decider.snapshots import Snapshots
from remit.streams.decider.sqlite_store import SqliteStore, file_of
from remit.streams.kafka import clients
from remit.streams.kafka.topics import Layout
from remit.streams.pardons import PardonedHashes
from remit.streams.settings import Settings

_log = logging.getLogger("remit.decider")


def warming_up(
    settings: Settings, layout: Layout, in_force: Callable[[], InForce]
) -> Generator[bool, None, None]:
    """It yields True after each step. Close it before an owner opens any of the files."""
    try:
        secret = in_force()
        for number in range(layout.partitions):
            yield from _catch_up(settings, layout.events_id, number, secret)
    except Exception as error:  # the partition's owner will meet it too, and knows what to do
        _log.info("Warming up ends early: %s", type(error).__name__)


def _catch_up(settings: Settings, events_id: str, number: int, secret: InForce) -> Iterator[bool]:
    path = file_of(settings.home, events_id, number)
    with closing(SqliteStore(path)) as store:
        if store.path != path:  # another decider on this disk has it open
            return
        yield from Snapshots(settings, events_id, number, lambda: secret).loading_into(store)
        yield True
        with closing(clients.consumer(settings)) as consumer:
            committed_end = log.end_of(consumer, settings.topic("events"), number)
        ledger = Ledger(number, settings.keyring(), store, store.position)
        pardoned = PardonedHashes(settings)
        batches = log.read(settings, "events", {number: store.log_offset}, {number: committed_end})
        with closing(batches):
            for records in batches:
                takeover.restore(records, ledger, store, pardoned)
                yield True
