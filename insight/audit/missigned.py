"""Finding the decisions signed under a wrong root secret (marks), and which may be pardoned."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from remit.insight.audit import pardon_rules
from remit.insight.audit.faults import Fault, Flaw
from remit.insight.audit.sources import Source
from remit.kernel.evolve import evolve, replay, stamp_of
from remit.kernel.partition.pardons import pardons_in, require_a_deciders
from remit.kernel.state.session import Session
from remit.kernel.timing import CLOCK_SKEW_MS
from remit.schemas.codec import decode, events_of, unpack
from remit.schemas.envelopes import Decision, Record
from remit.schemas.errors import RefusalError
from remit.schemas.hashing import sha256
from remit.schemas.keys import Keyring
from remit.schemas.model import Event
from remit.schemas.pardons import Mark

Marked = dict[tuple[int, int], tuple[Record, Decision]]  # by partition and offset


@dataclass(slots=True)
class Survey:
    """`effects` says what the marks did, in words, and `objections` which may not be pardoned."""

    marks: list[Mark] = field(default_factory=list)
    effects: Counter[str] = field(default_factory=Counter)
    objections: list[Fault] = field(default_factory=list)

    def object(self, record: Record, decision: Decision | None, why: str) -> None:
        session = record.key.decode(errors="replace")[:256]
        index = decision.index if decision else None
        fault = Fault(Flaw.NOT_HARMLESS, why, record.partition, index, record.offset, session)
        self.objections.append(fault)


def survey_marks(source: Source, keyring: Keyring, now_ms: int) -> Survey:
    """Those that have no pardon yet."""
    survey, control = Survey(), list(source.records("control", 0))
    pardoned = {mark.hash for each in pardons_in(control, keyring) for mark in each.marks}
    marked: Marked = {}
    for number in range(source.partitions):
        tail: list[tuple[Record, Decision]] = []
        cut_over = 1
        for record in source.records("events", number):
            try:
                cut_over = require_a_deciders(record, keyring, pardoned, cut_over)
                tail.clear()
            except RefusalError:
                if decision := _noted(record, survey):
                    marked[number, record.offset] = record, decision
                    tail.append((record, decision))
        if tail:
            _check_tail(tail, source, control[-1].offset if control else -1, now_ms, survey)
    _check_events(marked, source, survey)
    return survey


def _noted(record: Record, survey: Survey) -> Decision | None:
    try:
        decision = decode(record.value, Decision)
        for message in decision.events:
            unpack(message, Event)
    except RefusalError:
        survey.object(record, None, "it is no decision that such a decider writes")
        return None
    survey.marks.append(Mark(decision.session, decision.sequence, sha256(record.value)))
    survey.effects.update(_effects(decision))
    if why := pardon_rules.objection_to(decision):
        survey.object(record, decision, why)
    return decision


def _effects(decision: Decision) -> Iterator[str]:
    if decision.refusal and not decision.events:
        yield "commands refused"
    for event in events_of(decision):
        yield f"{type(event).__name__} in {decision.session}"


def _check_tail(
    tail: list[tuple[Record, Decision]], source: Source, control: int, now_ms: int, survey: Survey
) -> None:
    """No true decision follows these, so they would set the next decider's clock and place."""
    commands = source.records("commands", tail[0][0].partition)
    last_command = max((each.offset for each in commands), default=-1)
    for record, decision in tail:
        is_ahead = (
            decision.now_ms > now_ms + CLOCK_SKEW_MS
            or decision.control_offset > control
            or (decision.command_offset is not None and decision.command_offset > last_command)
        )
        if is_ahead:
            survey.object(record, decision, "it names a time or an offset that is yet to come")


def _check_events(marked: Marked, source: Source, survey: Survey) -> None:
    """Replay each session in which a mark has events, and judge those as they come."""
    eventful = [decision for _, decision in marked.values() if decision.events]
    sessions = {decision.session: Session(decision.session) for decision in eventful}
    keys = {getattr(event, "key", "") for decision in eventful for event in events_of(decision)}
    taken: set[pardon_rules.Step] = set()
    needed: list[tuple[pardon_rules.Step, Record, Decision]] = []
    for record, decision in _decisions(source) if eventful else ():
        events, session = events_of(decision), sessions.get(decision.session)
        for event in events:
            if getattr(event, "key", None) in keys:
                taken.update(pardon_rules.steps_in(event, decision.session))
        if session is None:
            continue
        if (record.partition, record.offset) not in marked:
            replay(session, decision, record.value, events)
            continue
        try:
            needed += [(step, record, decision) for step in _judged(session, decision, events)]
        except RefusalError as why:
            survey.object(record, decision, why.detail)
            del sessions[decision.session]  # what follows would be judged on a false state
    for step, record, decision in needed:
        if step not in taken:
            survey.object(record, decision, "it moves a limit, and no other session bears it out")


def _judged(
    session: Session, decision: Decision, events: list[Event]
) -> Iterator[pardon_rules.Step]:
    session.stamp = stamp_of(decision)
    for event in events:
        with suppress(AssertionError):  # it names a row that the session lacks
            if pardon_rules.follows(event, session, decision.now_ms, events):
                yield from filter(None, [pardon_rules.rests_on(event, session)])
                evolve(session, event)
                continue
        why = f"it holds {type(event).__name__}, which no timer could have led to there"
        raise RefusalError(Flaw.NOT_HARMLESS, why)


def _decisions(source: Source) -> Iterator[tuple[Record, Decision]]:
    for number in range(source.partitions):
        for record in source.records("events", number):
            with suppress(RefusalError):  # already objected to
                events_of(decision := decode(record.value, Decision))
                yield record, decision
