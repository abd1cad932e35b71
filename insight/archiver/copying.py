"""Copying one partition into the archive: its sealed decisions, and the commands that they answer.

A decision is archived only once a seal is known to cover it. A decider seals only what it has
committed, so the archive never holds an aborted record, nor any of the uncommitted tail.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import cache, partial
from itertools import chain
from typing import Any

from remit.kernel.partition.checkpoints import checkpoint_of
from remit.kernel.partition.ledger import BrokenLedger, Position
from remit.kernel.partition.merkle import root_of
from remit.policy.control.state import Control
from remit.schemas.codec import decode_decided
from remit.schemas.envelopes import Decision, Record
from remit.schemas.errors import Refusal
from remit.storage.archive import Segment, Segments, row_of
from remit.storage.seals import Seal
from remit.streams import log
from remit.streams.settings import Settings

SEGMENT_BYTES = 2 << 20  # before compression. Reading one old decision costs reading its segment.

# Such a command holds what should have been encrypted, and no erasure could reach it.
_HELD_PLAIN_TEXT = (Refusal.NOT_ENCRYPTED, Refusal.SECRET_IN_THE_CLEAR)
# So may these: a client cannot know a personal value under a misspelt name, or of another type.
_FITTED_NO_SCHEMA = (Refusal.INVALID_ARGUMENTS, Refusal.UNKNOWN_TOOL)


class _Draft:
    def __init__(self, start: int) -> None:
        self.start, self.size = start, 0
        self.rows: list[dict[str, Any]] = []
        self.withheld: list[int] = []
        self.withheld_commands: list[int] = []

    def add(self, record: Record, decision: Decision | None = None) -> None:
        self.rows.append(row_of(record, decision))
        self.size += len(record.value) + len(record.command or b"") + 200

    def write(self, segments: Segments, **more: Any) -> Segment:
        return segments.write(self.start, self.rows, withheld=tuple(self.withheld), **more)


def copy_events(
    settings: Settings, events: Segments, seals: Sequence[Seal], due_ms: int
) -> Iterator[Segment]:
    """Full segments, and then a short one if its first decision is no later than `due_ms`.

    `seals` are those that the caller trusts. It gives each segment once it is in the archive.
    """
    number, last = events.partition, events.last()
    at, draft = Position(), _Draft(last.end if last else 0)
    if last:
        at = Position(last.decisions, last.newest_ms, -1, last.next_command, last.peaks)
    roots = {seal.size: seal.root for seal in seals if seal.size > at.index}
    if not roots:
        return
    sealed, first_ms, unproven = max(roots), 0, list[Segment]()
    ends = log.ends(settings, "events", [number])
    has_personal = cache(partial(_has_personal_fields, settings))
    with closing(log.read(settings, "events", {number: draft.start}, ends)) as batches:
        for record in chain.from_iterable(batches):
            decision = decode_decided(record.value, Decision)
            checkpoint = checkpoint_of(decision)  # a restored topic may hold some
            first = checkpoint.first if checkpoint else decision.index
            if first != at.index or record.key != decision.session.encode():
                raise _unsealed(record)
            at.advance(decision, record.value, checkpoint)
            first_ms = first_ms if draft.rows else decision.now_ms
            draft.add(_as_archived(record, decision, draft, has_personal), decision)
            if draft.size >= SEGMENT_BYTES or (at.index == sealed and first_ms <= due_ms):
                unproven.append(_written(draft, events, at))
                draft = _Draft(record.offset + 1)
            if at.index in roots:
                if root_of(at.peaks).hex() != roots[at.index]:
                    raise _unsealed(record)
                while unproven:
                    if not events.publish(unproven[0]):
                        return
                    yield unproven.pop(0)
            if at.index == sealed:
                return
    raise BrokenLedger(f"Partition {number} is shorter than its seal. Run: remit verify")


def _has_personal_fields(settings: Settings) -> bool:
    control, keyring = Control(), settings.keyring()
    for record in log.everything(settings, "control"):
        control = control.after(record, keyring)
    return any(spec.has_personal for spec in control.versions.specs)


def _as_archived(
    record: Record, decision: Decision, draft: _Draft, has_personal: Callable[[], bool]
) -> Record:
    refusal = decision.refusal
    if not (refusal in _HELD_PLAIN_TEXT or (refusal in _FITTED_NO_SCHEMA and has_personal())):
        return record
    draft.withheld.append(record.offset)
    if decision.command_offset is not None:
        draft.withheld_commands.append(decision.command_offset)
    return without_command(record, "events")


def without_command(record: Record, topic: str) -> Record:
    if topic == "events":
        return record._replace(command=None)
    return record._replace(value=b"", signature=None)


def _written(draft: _Draft, events: Segments, at: Position) -> Segment:
    return draft.write(
        events,
        decisions=at.index,
        newest_ms=at.now_ms,
        next_command=at.next_command,
        peaks=at.peaks,
        withheld_commands=tuple(draft.withheld_commands),
    )


def _unsealed(record: Record) -> BrokenLedger:
    return BrokenLedger(
        f"Partition {record.partition} is not what was sealed, at or before offset "
        f"{record.offset}, so it is not archived. Run: remit verify"
    )


def copy_commands(settings: Settings, commands: Segments, events: Segments) -> Iterator[Segment]:
    """Those that archived decisions answer."""
    number, last = commands.partition, commands.last()
    draft, answered, withheld = _Draft(last.end if last else 0), 0, set[int]()
    for start in reversed(events.starts()):
        if (segment := events.at(start)).next_command <= draft.start:
            break
        answered = max(answered, segment.next_command)
        withheld.update(segment.withheld_commands)
    if answered and answered > log.ends(settings, "commands", [number])[number]:
        raise log.LostRecords(f"Partition {number} of the commands topic lacks answered commands.")
    batches = log.read(settings, "commands", {number: draft.start}, {number: answered})
    with closing(batches):
        for record in chain.from_iterable(batches):
            if record.offset in withheld:
                draft.withheld.append(record.offset)
                record = without_command(record, "commands")
            draft.add(record)
            if draft.size >= SEGMENT_BYTES or record.offset + 1 == answered:
                if not commands.publish(segment := draft.write(commands)):
                    return
                yield segment
                draft = _Draft(segment.end)
