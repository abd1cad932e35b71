"""A decision in the making, and the tables that say which rule answers what."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

from remit.kernel.drafting import bounds
from remit.kernel.drafting.opened import Opened
from remit.kernel.evolve import evolve
from remit.kernel.state.rows import Op, Task
from remit.kernel.state.session import R, Row, Session, Stamp
from remit.kernel.state.task_rows import HandlerRun, Verifying
from remit.kernel.tools import DomainTools
from remit.policy.contracts.contract import Contract
from remit.policy.control.grants import Grant
from remit.policy.control.state import Control
from remit.schemas.codec import pack
from remit.schemas.envelopes import Command, Order, Payload
from remit.schemas.errors import Refusal, RefusalError
from remit.schemas.hashing import Json
from remit.schemas.keys import Keyring
from remit.schemas.model import Event, Intent, Model
from remit.schemas.orders import BaseOrder, Declined, Hint, OpOrder, TaskOrder
from remit.schemas.partitions import Wake

I = TypeVar("I", bound=Intent)  # noqa: E741


class Request(NamedTuple):
    """A command whose signature and grant have been checked."""

    command: Command
    intent: Intent
    by: Grant


class Offered(NamedTuple):
    """The next lease id that a worker has offered ahead."""

    worker: str
    lease_id: str
    until_ms: int


class Rules(NamedTuple):
    """Everything outside the session that a decision may depend on."""

    namespace: str
    control: Control
    opened: Opened
    offers: Mapping[str, Offered] = {}  # by tool version
    domain_tools: DomainTools = MappingProxyType({})  # likewise
    lacks_worker: Callable[[str], bool] = lambda _: False  # for a tool version, if that is known
    keyring: Keyring | None = None  # only for commands about keys
    must_defer: bool = False  # the decision was too large, and this is its second try


class Draft:
    """Each event is applied as it is emitted, so a rule sees what the rules before it did."""

    def __init__(self, session: Session, request: Request, now_ms: int, rules: Rules) -> None:
        self.session = session
        self.command, self.by = request.command, request.by
        self.now_ms = now_ms
        session.stamp = Stamp(now_ms, self.command.source_ms, self.by.key_id, rules.control.offset)
        self.rules, self.control, self.opened = rules, rules.control, rules.opened
        self.events: list[Event] = []
        self.orders: list[Order] = []
        self.outgoing: list[tuple[str, Intent]] = []
        self.refusal: RefusalError | None = None
        self.is_timer = isinstance(request.intent, Wake)
        self.size = 0  # of the events and outgoing commands, in bytes
        self.work = 0  # in the units of `bounds`

    @property
    def has_room(self) -> bool:
        """Whether a rule with many things to do may do one more in this decision."""
        if self.rules.must_defer:
            return False
        if not self.control.has_switched:  # there is no way yet to record what is left
            return self.size <= bounds.MAX_DECISION_BYTES
        return self.size < bounds.STEP_BYTES and self.work < bounds.STEP_WORK

    def emit(self, event: Event) -> None:
        self.control.require_readable(event)
        self.size += bounds.size_of(event)
        self.events.append(event)
        evolve(self.session, event)

    def send(self, session: str, intent: Intent) -> None:
        self.control.require_readable(intent)
        self.size += bounds.size_of((session, intent))
        self.outgoing.append((session, intent))

    def reissue_at(self, work: Op | HandlerRun | Verifying, due_ms: int) -> int:
        """When to order the work again. A timer that fired early, for a new worker, stays set."""
        is_early = self.is_timer and work.tries and (work.due_ms or 0) > self.now_ms
        return min(due_ms, work.due_ms or due_ms) if is_early else due_ms

    def op(self, key: str) -> Op:
        op = self.session.find(Op, key)
        if op is None:
            raise RefusalError(Refusal.UNKNOWN_OPERATION, f"this session has no operation {key}")
        return op

    def tool(self, op: Op) -> Contract:
        return self.control.versions[op.tool_version]

    def wrap(self, value: Json) -> Payload:
        """Wrap a value under the session's key, so that it is erased with the session."""
        return self.opened.wrap(value, self.session.head.key_id)

    def say(self, text: str) -> Payload:
        """Wrap text that Remit wrote itself. It has no user's data, so it is not encrypted."""
        return self.opened.wrap(text, None)

    def order(
        self, kind: type[OpOrder | Declined], op: Op, deadline_ms: int, **fields: Any
    ) -> None:
        self.orders.append(order_for(self.session, kind, op, self.now_ms, deadline_ms, fields))

    def brief(self, kind: type[TaskOrder], task: Task, brief: Model, deadline_ms: int) -> None:
        """An order about a whole task."""
        about = {"agent": task.agent, "task": task.name, "key_id": self.session.head.key_id}
        self._issue(kind, deadline_ms, brief=pack(brief), **about)

    def decline(self, lease_id: str) -> None:
        """Tell a worker that it will get no lease under this id."""
        self._issue(Declined, self.now_ms, claim=lease_id)

    def _issue(self, kind: type[BaseOrder], deadline_ms: int, **fields: Any) -> None:
        fields |= {"session": self.session.name, "issued_ms": self.now_ms}
        self.orders.append(Order(kind=kind.wire_kind(), deadline_ms=deadline_ms, **fields))


def order_for(
    session: Session,
    kind: type[OpOrder | Declined],
    op: Op,
    now_ms: int,
    deadline_ms: int,
    fields: dict[str, Any],
) -> Order:
    if kind is not Hint:
        undone = session.get(Op, op.undoes).result if op.undoes else None
        given = {"args": op.args, "facts": op.facts, "undone_result": undone}
        fields |= {name: bounds.bare(payload) for name, payload in given.items() if payload}
    return Order(
        kind=kind.wire_kind(),
        session=session.name,
        issued_ms=now_ms,
        deadline_ms=deadline_ms,
        key=op.key,
        agent=op.agent,
        task=op.task,
        name=op.name,
        tool=op.tool,
        tool_version=op.tool_version,
        undoes=op.undoes,
        key_id=op.args.key_id,
        correlation=op.correlation,
        **fields,
    )


Rule = Callable[[Draft, Any], None]

ANSWERS: dict[type[Intent], Rule] = {}
TIMERS: dict[type[Row], Rule] = {}


def answers(kind: type[I]) -> Callable[[Callable[[Draft, I], None]], Callable[[Draft, I], None]]:
    def register(rule: Callable[[Draft, I], None]) -> Callable[[Draft, I], None]:
        ANSWERS[kind] = rule
        return rule

    return register


def wakes(kind: type[R]) -> Callable[[Callable[[Draft, R], None]], Callable[[Draft, R], None]]:
    def register(rule: Callable[[Draft, R], None]) -> Callable[[Draft, R], None]:
        TIMERS[kind] = rule
        return rule

    return register
