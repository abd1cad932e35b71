"""The promises about an operation, stated apart from the kernel that is meant to keep them."""

import msgspec

from remit.insight.audit.faults import Flaw, expect
from remit.policy.control.state import Control
from remit.schemas import operations as e
from remit.schemas.control import NOTIFY
from remit.schemas.envelopes import Decision
from remit.schemas.keys import is_same_actor
from remit.schemas.model import Event

ENDINGS = (e.Executed, e.Failed, e.Denied, e.Rejected, e.Expired, e.Withdrawn)
JUDGED = (
    *ENDINGS,
    e.Approved,
    e.Authorised,
    e.Held,
    e.Edited,
    e.AttemptGranted,
    e.AttemptFailed,
    e.BecameAmbiguous,
)


class Life(msgspec.Struct, array_like=True):
    agent: str | None  # an undo is a human's
    tool: str
    is_read: bool
    proposers: tuple[str | None, ...]
    attempts: int = 0
    is_authorised: bool = False
    is_in_flight: bool = False
    is_executed: bool = False
    has_ended: bool = False


def born(event: e.Proposed) -> Life:
    agent = None if event.undoes else event.agent
    return Life(agent, event.tool, event.safety == "read", (event.proposer, event.on_behalf_of))


def follow(life: Life, event: Event, decision: Decision, control: Control | None) -> None:
    match event:
        case e.Approved(by=by):
            is_human = by.startswith("human:") and by == decision.actor
            expect(is_human, Flaw.NO_AUTHORITY, "no human sent the approval")
            is_own = by in life.proposers
            if control and control.has_switched:  # until then, Mia and mia were two people
                is_own = any(is_same_actor(by, each) for each in life.proposers)
            expect(not is_own, Flaw.NO_AUTHORITY, f"{by} approved their own call")
        case e.Authorised():
            life.is_authorised = True
        case e.Held() | e.Edited():
            life.is_authorised = False
        case e.AttemptGranted():
            _leased(life, event, control)
        case e.AttemptFailed() | e.BecameAmbiguous():
            life.is_in_flight = False
        case e.Executed():
            _executed(life, event)
    life.has_ended |= isinstance(event, ENDINGS)


def _leased(life: Life, event: e.AttemptGranted, control: Control | None) -> None:
    what = f"attempt {event.attempt} of {event.key} was granted"
    expect(not life.is_executed, Flaw.SECOND_COMMIT, f"{what} after its receipt")
    expect(life.is_authorised and not life.has_ended, Flaw.NO_AUTHORITY, f"{what} with no permit")
    is_next = event.attempt == life.attempts + 1 and not life.is_in_flight
    expect(is_next, Flaw.NO_AUTHORITY, f"{what} out of turn")
    is_halted = control and life.tool != NOTIFY and control.is_halted(life.agent, life.tool)
    expect(not is_halted, Flaw.NO_AUTHORITY, f"{what} during a halt")
    life.attempts, life.is_in_flight = event.attempt, True


def _executed(life: Life, event: e.Executed) -> None:
    expect(not life.is_executed, Flaw.SECOND_COMMIT, f"{event.key} has a second receipt")
    if life.is_read or event.evidence == "kernel":  # neither writes to the outside
        expect(life.is_authorised, Flaw.NO_AUTHORITY, f"{event.key} ran with no permit")
    else:
        was_granted = 0 < event.attempt <= life.attempts
        expect(was_granted, Flaw.NO_CLAIM, f"attempt {event.attempt} of {event.key} has no claim")
    life.is_executed = True
