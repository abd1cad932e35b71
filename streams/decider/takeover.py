"""A new owner's first work: replay what is committed, and roll the aborted tail forward."""

from collections.abc import Callable, Container
from contextlib import aclosing

from remit.kernel.partition.ledger import Ledger
from remit.kernel.partition.tail import tail_of
from remit.schemas.envelopes import Record
from remit.streams.decider.ports import CommittedStore, PartitionLog, Shortened
from remit.streams.decider.transaction import Transaction


class Stopping(Exception):
    """The owner was told to stop before it had taken over."""


async def replay(log: PartitionLog, ledger: Ledger, is_stopping: Callable[[], bool]) -> None:
    store = log.store
    if log.end < store.log_offset:
        raise Shortened(
            f"Partition {ledger.number} of the events topic is shorter than this decider has seen "
            "it. Kafka has lost committed decisions, so writes could be sent again."
        )
    async with aclosing(log.read(store.log_offset, log.end, committed=True)) as batches:
        async for records in batches:
            if is_stopping():
                raise Stopping
            restore(records, ledger, store, log.pardoned)


def restore(
    committed: list[Record], ledger: Ledger, store: CommittedStore, pardoned: Container[bytes]
) -> None:
    for record in committed:
        ledger.restore(record, pardoned)
    if committed:
        size = sum(len(record.value) for record in committed)
        store.committed(ledger.position, committed[-1].offset + 1, size)
        store.shed()  # a process may be replaying many partitions at once


async def roll_forward(
    log: PartitionLog, ledger: Ledger, transaction: Transaction, is_stopping: Callable[[], bool]
) -> None:
    """The last owner may have acted on these, so they are committed before anything is decided."""
    aborted: list[Record] = []
    async with aclosing(log.read(log.store.log_offset, log.end, committed=False)) as batches:
        async for records in batches:
            if is_stopping():
                raise Stopping
            aborted += records
    if tail := tail_of(aborted, ledger.position.index, ledger.keyring):
        for record in tail:
            ledger.restore(record)
        await transaction.append(tail, counts=True)
        await transaction.commit()
