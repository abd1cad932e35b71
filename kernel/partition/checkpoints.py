"""A checkpoint is one decision in the place of a run of deleted ones, at the index of the last.

It keeps the hashes of the Merkle subtrees that cover the run, so old seals still hold. For each
session that ended in the run it keeps a remnant, from which the session can still refuse a rerun.
"""

from collections.abc import Iterator, Sequence
from functools import reduce

import msgspec

from remit.kernel.partition.merkle import HASH_BYTES, grown
from remit.kernel.state.session import KINDS, Changes
from remit.schemas.codec import unpack
from remit.schemas.envelopes import Decision
from remit.schemas.errors import Refusal, RefusalError, require
from remit.schemas.retention import HistoryDeleted, Remnant


def checkpoint_of(decision: Decision) -> HistoryDeleted | None:
    """By its event, which no rule gives. A command can name any session, and be refused there."""
    is_one = decision.events and decision.events[0].type == "remit.HistoryDeleted"
    return unpack(decision.events[0], HistoryDeleted) if is_one else None


def comes_next(decision: Decision, checkpoint: HistoryDeleted | None, index: int) -> bool:
    """A reader may have read some of a run before it was deleted."""
    return (checkpoint.first if checkpoint else decision.index) <= index <= decision.index


def _cover(start: int, end: int) -> Iterator[tuple[int, int]]:
    """The start and height of the fewest full subtrees that hold just these leaves."""
    while start < end:
        height = (end - start).bit_length() - 1
        height = min(height, (start & -start).bit_length() - 1) if start else height
        yield start, height
        start += 1 << height


def subtrees_over(first: int, leaves: Sequence[bytes]) -> bytes:
    def root(start: int, height: int) -> bytes:
        own = enumerate(leaves[start - first : start - first + 2**height])
        return reduce(lambda peaks, leaf: grown(peaks, *leaf), own, b"")

    return b"".join(root(*span) for span in _cover(first, first + len(leaves)))


def subtrees_of(checkpoint: HistoryDeleted, last: int) -> Iterator[tuple[int, int, bytes]]:
    """The start, height and hash of each."""
    spans, hashes = list(_cover(checkpoint.first, last + 1)), checkpoint.subtrees
    is_whole = spans and len(hashes) == HASH_BYTES * len(spans)
    require(is_whole, Refusal.UNPARSEABLE, "its hashes do not cover the deleted decisions")
    for number, (start, height) in enumerate(spans):
        yield start, height, hashes[number * HASH_BYTES :][:HASH_BYTES]


def peaks_after(checkpoint: HistoryDeleted, last: int, peaks: bytes, size: int) -> bytes:
    """From the peaks of `size` leaves, which may end inside the run."""
    for start, height, subtree in subtrees_of(checkpoint, last):
        if start + (1 << height) > size:
            peaks = grown(peaks[: start.bit_count() * HASH_BYTES], start >> height, subtree)
    return peaks


def rows_of(remnant: Remnant) -> Changes:
    try:
        return {
            (row.kind, row.key): msgspec.msgpack.decode(row.body, type=KINDS[row.kind])
            for row in remnant.rows
        }
    except (KeyError, msgspec.DecodeError):
        why = f"this release cannot read what is left of {remnant.session}"
        raise RefusalError(Refusal.UNPARSEABLE, why) from None
