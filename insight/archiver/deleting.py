"""Deleting expired sessions from the archive, by writing its segments again without them.

It goes from the newest segment to the oldest. So whenever it is stopped, and whatever a reader has
read meanwhile, a session is either whole, or some of its beginning and then its remnant.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import pairwise

from msgspec.structs import replace

from remit.insight.archiver.copying import without_command
from remit.insight.archiver.expiry import Expired
from remit.kernel.partition.attestations import attested
from remit.kernel.partition.checkpoints import checkpoint_of, subtrees_over
from remit.kernel.partition.ledger import BrokenLedger, Position
from remit.kernel.partition.merkle import leaf_hash
from remit.kernel.partition.ports import wall_clock
from remit.schemas.codec import decode_decided, encode, pack
from remit.schemas.envelopes import Decision, Record
from remit.schemas.errors import RemitError
from remit.schemas.keys import DECIDER, Keyring, Purpose
from remit.schemas.retention import CHECKPOINT, HistoryDeleted, Remnant
from remit.storage.archive import Segment, Segments, row_of
from remit.storage.legal_holds import LegalHolds

_REMNANT_BYTES = 400_000  # so that a checkpoint fits in a Kafka record, if it is ever restored

_Stored = tuple[Record, Decision]
_Sign = Callable[[Record], Record]


def delete(
    events: Segments,
    commands: Segments,
    old: Sequence[Segment],
    expired: Expired,
    holds: LegalHolds,
    keyring: Keyring,
) -> Iterator[int]:
    """Yields how many decisions each segment has lost. `keyring` is the one now in force."""
    standing = holds.all()

    def remnant_of(session: str) -> Remnant | None:
        return None if any(it.covers(session) for it in standing) else expired.remnant(session)

    def sign(record: Record) -> Record:
        """A partition's secret never goes back, so the signature is under that of its day."""
        key = expired.secret_at(record.offset).for_decisions
        signature = key.sign(Purpose.DECISION, keyring.namespace, record.value)
        return next(attested([record._replace(signature=signature)], keyring))

    def require_same_holds() -> None:
        if holds.all() != standing:
            raise RemitError("A legal hold has changed, so the deletion begins again.")

    for before, segment in reversed(list(pairwise([None, *old]))):
        assert segment
        stored = [(it, decode_decided(it.value, Decision)) for it in events.records(segment)]
        remnant = cache(remnant_of)
        if doomed := [decision for _, decision in stored if remnant(decision.session)]:
            left = list(_rewritten(stored, remnant, sign))
            _require_same_root(left, before, segment)
            require_same_holds()
            # First, since only these decisions say which commands were theirs.
            _blank(commands, {it.command_offset for it in doomed if it.command_offset is not None})
            require_same_holds()
            events.revise(segment, [row_of(*each) for each in left])
        yield len(doomed)


def _require_same_root(left: list[_Stored], before: Segment | None, segment: Segment) -> None:
    """What is to stay must still lead to the sealed Merkle tree."""
    at = Position(before.decisions, peaks=before.peaks) if before else Position()
    for record, decision in left:
        at.advance(decision, record.value, checkpoint_of(decision))
    if (at.index, at.peaks) != (segment.decisions, segment.peaks):
        raise BrokenLedger(f"Nothing is deleted from {segment.file}: it is not what was sealed.")


def _rewritten(
    stored: list[_Stored], remnant_of: Callable[[str], Remnant | None], sign: _Sign
) -> Iterator[_Stored]:
    run, remnants, size = list[_Stored](), list[Remnant](), 0
    for record, decision in stored:
        remnant = remnant_of(decision.session)
        if run and (remnant is None or size > _REMNANT_BYTES):
            yield _checkpoint(run, remnants, sign)
            run, remnants, size = [], [], 0
        if remnant is None:
            yield record, decision
            continue
        run.append((record, decision))
        if decision.sequence == remnant.sequence:
            remnants.append(remnant)
            size += 500 + sum(len(it.key) + len(it.body) + 100 for it in remnant.states)
    if run:
        yield _checkpoint(run, remnants, sign)


def _checkpoint(run: list[_Stored], remnants: list[Remnant], sign: _Sign) -> _Stored:
    (_, first), (record, last) = run[0], run[-1]
    subtrees = subtrees_over(first.index, [leaf_hash(each.value) for each, _ in run])
    event = HistoryDeleted(first.index, subtrees, tuple(remnants), wall_clock())
    answered = [it.command_offset for _, it in run if it.command_offset is not None]
    decision = replace(
        last,  # for its place, its time, and the rules that were in force
        session=f"{CHECKPOINT}{last.partition}/{last.index}",
        sequence=1,
        previous_hash=bytes(32),
        command_id="",
        command_type="",
        command_offset=max(answered, default=None),
        command_digest=bytes(32),
        command_expires_ms=0,
        actor=DECIDER,
        on_behalf_of=None,
        grant="",
        source_ms=last.now_ms,
        causation=None,
        correlation=None,
        outcome="accepted",
        refusal=None,
        detail=None,
        duplicate_of=None,
        events=(pack(event),),
        outgoing=(),
    )
    key, where = decision.session.encode(), (record.offset, record.appended_ms)
    return sign(Record(record.partition, key, encode(decision), None, *where)), decision


def _blank(commands: Segments, offsets: set[int]) -> None:
    """An empty record keeps each one's place, since decisions name commands by their offsets."""
    for segment in list(commands.between(min(offsets), max(offsets) + 1)) if offsets else ():
        records = commands.records(segment)
        if doomed := {it.offset for it in records if it.offset in offsets and it.value}:
            left = [without_command(r, "commands") if r.offset in doomed else r for r in records]
            withheld = (*segment.withheld, max(doomed))  # Kafka may still hold the last of them
            commands.revise(segment, list(map(row_of, left)), withheld=withheld)
