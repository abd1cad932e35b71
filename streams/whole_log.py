"""Every decision that counts: those committed, and a tail that no owner has rolled forward yet.

Whatever must miss nothing that was acted on, such as an export or an erasure, reads through here.
"""

from collections.abc import Iterator, Mapping
from itertools import chain

from remit.kernel.partition.tail import claims_to_count, tail_of
from remit.schemas.envelopes import Record
from remit.schemas.errors import RemitError
from remit.streams import log
from remit.streams.kafka import topics
from remit.streams.settings import Settings


class UncommittedTail(RemitError):
    def __init__(self, partition: int) -> None:
        super().__init__(
            f"Partition {partition} ends in decisions that a decider answered, but stopped before "
            "it committed. Start a decider, which commits them, and run this again. Or set "
            "REMIT_ROOT_SECRET, with which they can be checked and included."
        )


def decisions(
    settings: Settings, starts: Mapping[int, int], ends: Mapping[int, int]
) -> Iterator[Record]:
    """In order for each partition. An open transaction is waited for, until Kafka aborts it."""
    rests = dict(starts)
    for record in chain.from_iterable(log.read(settings, "events", starts, ends)):
        rests[record.partition] = record.offset + 1
        yield record
    aborted = chain.from_iterable(log.read(settings, "events", rests, ends, committed=False))
    claimed = [record for record in aborted if claims_to_count(record)]
    for number in sorted({record.partition for record in claimed}):
        if settings.root_secret is None:
            raise UncommittedTail(number)
        yield from tail_of((it for it in claimed if it.partition == number), 0, settings.keyring())


def all_decisions(settings: Settings) -> Iterator[Record]:
    numbers = list(range(topics.describe(settings).partitions))
    return decisions(settings, dict.fromkeys(numbers, 0), log.ends(settings, "events", numbers))
