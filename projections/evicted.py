"""What is kept of a session that has left Redis: where its decisions are in the log.

Folds are pure, so those decisions give back the very rows that were evicted.
"""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import msgspec

from remit.projections.operations import Operations
from remit.projections.projection import Projection, steps_of
from remit.projections.sessions import Sessions
from remit.schemas.envelopes import Record

EVICTED_VIEWS = (Operations.name, Sessions.name)  # the others keep their rows


class Stub(NamedTuple):
    partition: int
    offsets: Sequence[int]

    def packed(self) -> bytes:
        steps = [later - earlier for earlier, later in pairwise([0, *self.offsets])]
        return msgspec.msgpack.encode([self.partition, *steps])


def stub_of(packed: bytes) -> Stub:
    partition, *steps = msgspec.msgpack.decode(packed)
    return Stub(partition, list(accumulate(steps)))


def refolded(view: Projection[Any], records: Iterable[Record]) -> dict[str, Any]:
    rows: dict[str, Any] = {}
    for step in steps_of(records, view.wants)[0]:
        view.fold(rows, step)
    return rows
