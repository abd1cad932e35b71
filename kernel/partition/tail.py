"""The tail: decisions that were appended, and so count, but whose transaction was then aborted.

An owner answers as soon as Kafka acknowledges an append, and commits a little later. Each append
carries a signed header that names the offset at which its owner expected it. An aborted record
counts only if it lies there: any other was written by an owner that had missed something.
"""

from collections.abc import Iterable

from remit.kernel.partition.ledger import BrokenLedger
from remit.kernel.partition.pardons import signing_keyring
from remit.schemas.codec import decode
from remit.schemas.envelopes import Decision, Record
from remit.schemas.keys import Keyring, Purpose


def placed(record: Record, offset: int, keyring: Keyring) -> Record:
    return record._replace(offset=offset, place=_place(record, offset, keyring))


def counts(record: Record, keyring: Keyring) -> bool:
    is_in_place = record.place == _place(record, record.offset, keyring)
    under = signing_keyring(record, keyring)
    return is_in_place and under.has_signed(Purpose.DECISION, record, under.for_decisions)


def claims_to_count(record: Record) -> bool:
    """As much as can be told without the root secret."""
    return (record.place or b"").startswith(b"%d " % record.offset)


def tail_of(uncommitted: Iterable[Record], index: int, keyring: Keyring) -> list[Record]:
    """The decisions from `index` on, once each: owners that crash in turn leave copies."""
    found: dict[int, Record] = {}
    for record in uncommitted:
        number = decode(record.value, Decision).index if counts(record, keyring) else -1
        if number >= index and found.setdefault(number, record).value != record.value:
            raise BrokenLedger(
                f"Partition {record.partition} has two different decisions numbered {number}, "
                f"at events offsets {found[number].offset} and {record.offset}. "
                "Kafka has let two owners write at once."
            )
    return [found[number] for number in sorted(found)]


def _place(record: Record, offset: int, keyring: Keyring) -> bytes:
    place = b"%d %d %s" % (record.partition, offset, record.signature or b"")
    key = signing_keyring(record, keyring).for_decisions
    return b"%d %s" % (offset, key.sign(Purpose.PLACE, keyring.namespace, place))
