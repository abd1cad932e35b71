"""How large a decision may be, and how much work may go into it.

The kernel reads no clock, so it counts work instead. A unit is roughly a microsecond.
"""

import msgspec
from msgspec.structs import replace

from remit.schemas.envelopes import Payload

# Kafka's producer takes 1,000,000 bytes for a record with its key and headers, and closes a batch
# at that size too. A broker takes 1,048,588 for a batch.
MAX_DECISION_BYTES = 960_000  # of events, outgoing commands and the command itself
MAX_ORDER_BYTES = 720_000  # the rest is for signatures, of up to 230 bytes each
MAX_WORKER_KEYS = 1_000

# A rule with many things to do stops at either of these, and leaves the rest to a timer.
STEP_BYTES = 256 * 1024
STEP_WORK = 100_000

# Past either of these, a partition appends what it has before it decides more.
TURN_BYTES = 8 << 20
TURN_WORK = 1_000_000

ROW_WORK = 20  # to read a row
ITEM_WORK = 400  # to end or judge one task or operation, apart from its payloads and Cedar
BLOB_WORK = 10_000  # to fetch a blob, after which the decision starts again

_WRAPPING_BYTES = 64


def size_of(record: object) -> int:
    """No less than it takes as a stored message, and far quicker to find than by writing Avro."""
    return len(msgspec.msgpack.encode(record)) + _WRAPPING_BYTES


def work_to_open(*payloads: Payload | None) -> int:
    return sum(each.size // 10 + BLOB_WORK * (each.inline is None) for each in payloads if each)


def bare(payload: Payload) -> Payload:
    """Without its list of redactions, which no worker reads and which may fill a command."""
    return replace(payload, redactions=()) if payload.redactions else payload
