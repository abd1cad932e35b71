"""The promises about an operation, stated apart from the kernel that is meant to keep them."""

import msgspec

from remit.insight.audit.faults import Flaw, expect
from remit.policy.control.state import Control
from remit.schemas import operations as e
from remit.schemas.control import NOTIFY
from remit.schemas.envelopes import Decision
from remit.schemas.keys import is_same_actor
from remit.schemas.model import Event
from remit.schemas.settlements import Accepted, Bounced, Confirmed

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
    Accepted,
    Confirmed,
    Bounced,
)


class Life(msgspec.Struct, array_like=True):
    agent: str | None  # unless it is an undo that a human asked for
    tool: str
    is_read: bool
    proposers: tuple[str | None, ...]
    attempts: int = 0
    is_authorised: bool = False
    is_in_flight: bool = False
    is_executed: bool = False
    has_ended: bool = False
    is_accepted: bool = False
    is_confirmed: bool = False
    has_bounced: bool = False


def born(event: e.Proposed) -> Life:
    agent = None if event.proposer.startswith("human:") else event.agent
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
        case Accepted():
            life.is_accepted = True
        case Confirmed() | Bounced():
            _settled(life, event, decision)
        case e.Executed():
            _executed(life, event)
    life.has_ended |= isinstance(event, ENDINGS)


def _leased(life: Life, event: e.AttemptGranted, control: Control | None) -> None:
    what = f"attempt {event.attempt} of {event.key} was leased"
    expect(not life.is_executed, Flaw.SECOND_COMMIT, f"{what} after its receipt")
    is_received = life.is_accepted or life.is_confirmed
    expect(not is_received, Flaw.SECOND_COMMIT, f"{what} after the receiver had the write")
    expect(life.is_authorised and not life.has_ended, Flaw.NO_AUTHORITY, f"{what} with no permit")
    is_next = event.attempt == life.attempts + 1 and not life.is_in_flight
    expect(is_next, Flaw.NO_AUTHORITY, f"{what} out of turn")
    is_halted = control and life.tool != NOTIFY and control.is_halted(life.agent, life.tool)
    expect(not is_halted, Flaw.NO_AUTHORITY, f"{what} during a halt")
    life.attempts, life.is_in_flight = event.attempt, True


def _settled(life: Life, event: Confirmed | Bounced, decision: Decision) -> None:
    sender = "human:" if event.source == "human" else "system:"
    expect(decision.actor.startswith(sender), Flaw.NO_AUTHORITY, f"{decision.actor} settled it")
    expect(life.attempts > 0, Flaw.NO_CLAIM, f"{event.key} was settled, and never sent")
    life.is_confirmed |= isinstance(event, Confirmed)
    life.has_bounced |= isinstance(event, Bounced)


def _executed(life: Life, event: e.Executed) -> None:
    is_early = life.is_accepted and not life.is_confirmed
    expect(not is_early, Flaw.NO_AUTHORITY, f"{event.key} has a receipt, and no confirmation")
    expect(not life.has_bounced, Flaw.SECOND_COMMIT, f"{event.key} has a receipt after its bounce")
    expect(not life.is_executed, Flaw.SECOND_COMMIT, f"{event.key} has a second receipt")
    if life.is_read or event.evidence == "kernel":  # neither writes to the outside
        expect(life.is_authorised, Flaw.NO_AUTHORITY, f"{event.key} ran with no permit")
    else:
        was_leased = 0 < event.attempt <= life.attempts
        expect(was_leased, Flaw.NO_CLAIM, f"attempt {event.attempt} of {event.key} has no lease")
    life.is_executed = True
