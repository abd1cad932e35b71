"""What the log holds that a release could forget or strand, counted in one pass."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

from remit.policy.control.lineage import limit_in
from remit.schemas import operations as e
from remit.schemas.codec import unpack
from remit.schemas.control import NOTIFY
from remit.schemas.domains import DomainAdvanced
from remit.schemas.edits import EditRefused
from remit.schemas.envelopes import Decision, Payload
from remit.schemas.errors import Refusal, suppress_refusal
from remit.schemas.hashing import Json
from remit.schemas.limits import LimitReleased, LimitReserved
from remit.schemas.model import Event
from remit.schemas.past import PastRecorded, Stake
from remit.schemas.settlements import Accepted, Bounced
from remit.schemas.upcasts import Upcast
from remit.schemas.waits import Deferred

_STANDINGS: dict[type[Event], str] = {
    e.Held: "pending",
    Deferred: "waiting",
    e.Authorised: "approved",
    e.AttemptFailed: "approved",
    e.AttemptGranted: "being sent",
    e.BecameAmbiguous: "in doubt",
    Accepted: "accepted",
}


@dataclass(slots=True)
class OpenOperation:
    tool: str
    version: str
    args: Payload
    standing: str = "proposed"

    @property
    def is_authorised(self) -> bool:
        return self.standing not in ("proposed", "pending", "waiting")


class Census:
    """It keeps totals, and a row for each open operation and each session with notes or state."""

    def __init__(self, decisions: Iterable[Decision], open: Callable[[Payload], Json]) -> None:
        self.calls = Counter[str]()  # by tool
        self.executed = Counter[str]()  # likewise
        self.counted = Counter[tuple[str, str]]()  # calls, by a limit's stored name and period
        self.app_events = Counter[str]()  # by type
        self.domains = defaultdict[str, set[str]](set)  # the sessions that have state in each
        self.open: dict[str, OpenOperation] = {}
        self.entered: dict[tuple[str, str], Stake] = {}  # by a past's session and the call's key
        self._notes: dict[str, Payload] = {}
        self.open_payload = open
        for decision in decisions:
            for message in decision.events:
                if message.type.startswith("remit."):  # one that is unknown raises
                    self._count(decision.session, unpack(message, Event))
                else:
                    self.app_events[message.type] += 1

    @cached_property
    def noted(self) -> Counter[str]:
        """How many sessions hold each note."""
        noted = Counter[str]()
        for notes in self._notes.values():
            with suppress_refusal(Refusal.PAYLOAD_ERASED):
                if isinstance(held := self.open_payload(notes), dict):  # or they are full
                    noted.update(held.keys())
        return noted

    def _count(self, session: str, event: Event) -> None:
        match event:
            case e.Proposed(tool=tool) if tool != NOTIFY:
                self.open[event.key] = OpenOperation(tool, event.tool_version, event.args)
                self.calls[tool] += 1
            case e.Executed():
                self.open.pop(event.key, None)
                self.executed[event.tool] += 1
            case Bounced(after_success=True):
                self.executed[event.tool] -= 1
            case e.Failed() | e.Denied() | e.Rejected() | e.Expired() | e.Withdrawn():
                self.open.pop(event.key, None)
            case LimitReserved(granted=True):
                self.counted[limit_in(session), event.hold.period] += 1
            case LimitReleased() if event.period:  # with none, it overtook its reservation
                self.counted[limit_in(session), event.period] -= 1
            case e.Edited() | EditRefused() if event.key in self.open:
                self.open[event.key].args = event.args
            case Upcast():
                upcast = self.open[event.key]
                upcast.version, upcast.args = event.tool_version, event.args
            case PastRecorded():
                self.entered[session, event.key] = event.stake
            case e.Noted():
                self._notes[session] = event.notes
            case DomainAdvanced():
                self.domains[event.domain].add(session)
            case _ if type(event) in _STANDINGS:
                if op := self.open.get(event.key):  # type: ignore[attr-defined]
                    op.standing = _STANDINGS[type(event)]
