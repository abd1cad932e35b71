"""Which event gives an operation which status. The kernel, the client and the views all use it."""

from collections.abc import Collection
from typing import NamedTuple

from remit.kernel.state.rows import UNSENT
from remit.schemas import operations as e
from remit.schemas.limits import ReservationRequested
from remit.schemas.model import Event
from remit.schemas.past import PastAsked
from remit.schemas.room import RoomAsked
from remit.schemas.settlements import Accepted, Bounced
from remit.schemas.stops import Parked
from remit.schemas.waits import Deferred


class Transition(NamedTuple):
    sources: Collection[e.Status]  # for the diagram and the tests: replay never checks them
    target: e.Status
    unless: e.Status | None = None  # an operation in this status stays in it


_JUDGED: set[e.Status] = {"proposed", "fetching", "pending", "waiting", "reserving", "approved"}

TRANSITIONS: dict[type[Event], Transition] = {
    e.FactsOrdered: Transition(_JUDGED, "fetching"),
    e.FactsFetched: Transition({"fetching", "approved"}, "proposed"),
    PastAsked: Transition(_JUDGED, "proposed"),
    Parked: Transition(_JUDGED, "proposed"),
    RoomAsked: Transition(_JUDGED, "reserving"),
    e.Held: Transition(UNSENT, "pending"),
    Deferred: Transition(UNSENT, "waiting"),
    e.Authorised: Transition(_JUDGED, "approved"),
    ReservationRequested: Transition({"approved"}, "reserving"),
    e.Dispatched: Transition({"reserving"}, "approved", unless="ambiguous"),
    e.AttemptGranted: Transition({"reserving", "approved", "ambiguous"}, "executing"),
    e.AttemptFailed: Transition({"executing", "ambiguous"}, "approved"),
    e.BecameAmbiguous: Transition({"executing"}, "ambiguous"),
    # Beyond these sources, late word from a worker or the receiver counts in any status.
    Accepted: Transition({"executing", "ambiguous"}, "accepted"),
    e.Executed: Transition(
        {"reserving", "approved", "executing", "ambiguous", "accepted"}, "executed"
    ),
    Bounced: Transition({"executing", "ambiguous", "accepted", "executed"}, "bounced"),
    e.Failed: Transition({*UNSENT, "executing", "ambiguous"}, "failed", unless="bounced"),
    e.Denied: Transition(UNSENT, "denied"),
    e.Rejected: Transition({"pending"}, "rejected"),
    e.Expired: Transition({"pending"}, "expired"),
    e.Withdrawn: Transition(UNSENT, "withdrawn"),
}


def status_after(status: e.Status, event: Event) -> e.Status:
    transition = TRANSITIONS.get(type(event))
    return transition.target if transition and status != transition.unless else status
