"""One batch of one partition through one view: stored rows in, changes out. Pure."""

import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from pathlib import Path
from typing import Any

import msgspec

from remit.projections.projection import Projection, Step, checkpoint_in
from remit.schemas.retention import HistoryDeleted

DIGEST_BYTES = 16


class Stop(msgspec.Struct, frozen=True):
    """Why a view goes no further in one partition. It never quotes a payload."""

    partition: int
    offset: int
    why: str
    session: str | None = None
    sequence: int | None = None

    def __str__(self) -> str:
        where = f" (decision {self.sequence} of {self.session})" if self.session else ""
        return f"partition {self.partition}, offset {self.offset}{where}: {self.why}"


class Place(msgspec.Struct, frozen=True):
    """How far a view has read one partition.

    `digest` is the XOR of its rows' hashes, so a batch updates it from the rows that it changes.
    """

    offset: int = 0
    index: int = 0  # of the next decision
    digest: int = 0
    stop: Stop | None = None
    has_gaps: bool = False  # it has met a checkpoint, so some sessions lack their beginning


@dataclass(slots=True)
class Changes:
    place: Place
    sequences: dict[str, int] = field(default_factory=dict)
    written: dict[str, bytes] = field(default_factory=dict)
    removed: list[str] = field(default_factory=list)
    entered: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)


class FoldFailed(Exception):
    """Raised by a view that can say more of a failure than its type, and quote no payload."""


class Unavailable(OSError):
    """The blob store does not answer. That is no fault of a fold's: the batch is tried again."""


def advance(
    view: Projection[Any],
    place: Place,
    steps: Sequence[Step],
    end: int | Stop,
    stored: Mapping[str, bytes],
    sequences: Mapping[str, int],
) -> Changes:
    """Fold the steps, and stand at `end`. A step that cannot be folded leaves no trace."""
    rows = {key: view.load(row) for key, row in stored.items()}
    entries = {key: view.entries(key, row) for key, row in rows.items()}
    seen, index, fold = dict(sequences), place.index, view.fold
    has_gaps = place.has_gaps
    for count, step in enumerate(steps):
        decision, why = step.decision, None
        due = seen.get(decision.session, 0) + 1
        if (checkpoint := checkpoint_in(step)) and checkpoint.first <= index <= decision.index:
            rows |= {key: view.load(row) for key, row in _kept(view, checkpoint)}
            index, has_gaps = decision.index + 1, True
            continue
        if has_gaps and decision.sequence > due and decision.index == index:
            index += 1  # such as a rerun of a deleted session, which was refused
            continue
        if decision.sequence != due:
            why = f"the session's decision {due} should come next. Run: remit verify"
        elif decision.index != index:
            why = f"the partition's decision {index} should come next. Run: remit verify"
        else:
            try:
                fold(rows, step)
            except Unavailable:
                raise
            except Exception as error:
                why = str(error) if isinstance(error, FoldFailed) else f"the fold {raised(error)}"
        if why:
            stop = Stop(decision.partition, step.offset, why, decision.session, decision.sequence)
            return advance(view, place, steps[:count], stop, stored, sequences)
        seen[decision.session], index = due, index + 1

    changes, digest = Changes(place, seen), place.digest
    for key, row in rows.items():
        before, after = stored.get(key), view.dump(row)
        if before != after:
            changes.written[key] = after
            digest ^= row_hash(view, key, after) ^ (row_hash(view, key, before) if before else 0)
            old, new = entries.get(key, ()), view.entries(key, row)
            if old != new:
                changes.entered += [each for each in new if each not in old]
                changes.left += [each for each in old if each not in new]
    for key in stored.keys() - rows.keys():
        changes.removed.append(key)
        changes.left += entries[key]
        digest ^= row_hash(view, key, stored[key])
    if isinstance(end, Stop):
        changes.place = Place(end.offset, index, digest, end, has_gaps)
    else:
        changes.place = Place(end, index, digest, None, has_gaps)
    return changes


def keys_read(view: Projection[Any], steps: Sequence[Step]) -> set[str]:
    """The rows that `advance` must be given."""
    checkpoints = (checkpoint for step in steps if (checkpoint := checkpoint_in(step)))
    return view.keys(steps) | {key for each in checkpoints for key, _ in _kept(view, each)}


def _kept(view: Projection[Any], checkpoint: HistoryDeleted) -> list[tuple[str, bytes]]:
    states = (state for remnant in checkpoint.remnants for state in remnant.states)
    own = view.name, view.version
    return [(state.key, state.body) for state in states if (state.view, state.version) == own]


def row_hash(view: Projection[Any], key: str, stored: bytes) -> int:
    if (row := view.digested(stored)) is None:
        return 0
    return int.from_bytes(blake2b(key.encode() + b"\xff" + row, digest_size=DIGEST_BYTES).digest())


def raised(error: Exception) -> str:
    """An exception's text may quote a payload, so only its type and place are kept."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"raised {type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"
