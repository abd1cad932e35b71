"""All that a human needs to answer one item of the inbox."""

import re
from contextlib import suppress
from dataclasses import dataclass, field

from remit.console.web.editing import Field, argument_fields, result_fields
from remit.insight.provenance import Node, why
from remit.insight.provenance.story import story_of
from remit.kernel.partition.ports import wall_clock
from remit.kernel.state.task_rows import task_of
from remit.policy.budgets import METERS
from remit.policy.contracts.contract import Contract
from remit.policy.contracts.currencies import minor_units
from remit.policy.contracts.normal_form import Misfit
from remit.policy.contracts.units import PLAIN, Unit, unit_of
from remit.policy.control import seats
from remit.policy.control.grants import OPERATOR, Grant
from remit.policy.control.passkeys import passkeys_of
from remit.policy.control.state import Control
from remit.projections.opening import plain
from remit.projections.phrases import opened_or_why
from remit.projections.queries.views import InboxItem
from remit.schemas.control import UNDO_SUFFIX
from remit.schemas.envelopes import Decision, Payload
from remit.schemas.errors import RefusalError
from remit.schemas.hashing import Json
from remit.schemas.routing import Away
from remit.storage.vault import Vault
from remit.text.display import still_needed

_SEEN = ("operation", "query", "derived", "remark")
_FIGURE = re.compile(r"\d+(?:,\d{3})*")


@dataclass(frozen=True, slots=True)
class Card:
    """`op` and `stop` are the item's, with their payloads opened.

    `fields` are those of its form: the arguments to edit, or the result of a call in doubt.
    """

    item: InboxItem
    op: Json
    stop: Json
    tool: Contract | None
    is_undoable: bool
    fields: list[Field]
    money_unit: Unit
    control: Control

    @property
    def shown(self) -> str:
        """What an answer is an answer to. The decider refuses it if that has changed since."""
        op, key = self.item.operation, self.item.key
        return f"{key}:{op.binding if self.item.kind == 'pending' else op.attempt}" if op else key

    @property
    def cost(self) -> tuple[int, Unit, str] | None:
        """The amount that the tool declares as its cost, its unit, and the name of that field."""
        if not (self.tool and (path := self.tool.spec.cost)):
            return None
        name = path.removeprefix("facts.")
        source = self.op["args" if name == path else "facts"]
        amount = source.get(name) if isinstance(source, dict) else None
        if currency := self.tool.currencies.get(path):
            with suppress(Misfit):
                return minor_units(amount, currency), unit_of(name, currency), name
            return None
        return (amount, unit_of(name), name) if type(amount) is int else None

    @property
    def stop_reason(self) -> str:
        """The decider writes cents as they are stored. Beside a form, they must be as typed."""
        reason, unit = str(self.stop["reason"]), self.unit_of(self.stop["cause"])
        if unit == PLAIN or unit.currency:
            return reason
        return _FIGURE.sub(lambda figure: unit.write(int(figure[0].replace(",", ""))), reason)

    @property
    def currencies(self) -> dict[str, str]:
        return self.tool.currencies if self.tool else {}

    def unit_of(self, meter: str) -> Unit:
        return self.money_unit if meter == "money" else PLAIN

    @property
    def stand_ins(self) -> list[Away]:
        return [away for away, _ in seats.stand_ins(self._vacancy, self.control, wall_clock())]

    def seats_of(self, me: Grant) -> list[seats.Seat]:
        return seats.seats_of(me, self._vacancy, self.control, wall_clock())

    def can_sign(self, me: Grant) -> bool:
        return bool(passkeys_of(self.control.passkeys, me.actor))

    def roles_of(self, me: Grant) -> list[str]:
        """Those that it needs and this human may fill."""
        return list(dict.fromkeys(seat.role for seat in self.seats_of(me)))

    @property
    def _vacancy(self) -> seats.Vacancy:
        op = self.item.operation
        assert op
        declared = self.tool and self.tool.spec.approvers
        deputies = op.routing.deputies if op.routing else ()
        return seats.Vacancy(op.session, op.roles, deputies, bool(declared and declared.stand_ins))

    def barrier(self, me: Grant) -> str:
        """Why the decider would refuse this human's answer. It is advice, and guards nothing."""
        op = self.item.operation
        if not (op and self.item.kind == "pending"):
            return "" if me.has_role(OPERATOR) else "Only an operator can answer this."
        if not self.roles_of(me):
            return f"It needs {still_needed(self.op)}. You hold no role that may answer it now."
        if seats.is_among((op.proposer, op.on_behalf_of), me.actor):
            return "It was proposed by you or for you, so someone else must approve it."
        if any(seats.is_among([approval.by], me.actor) for approval in op.approvals):
            return "You have approved it. One human fills one role, so it needs someone else."
        named = op.routing and self.op["routing"]["excluded"]
        barred = [op.proposer, op.on_behalf_of, *(named if isinstance(named, list) else ())]
        try:
            given = [(it.by, it.lent_by) for it in op.approvals]
            seats.free_seat(me, self.seats_of(me), barred, given)
        except RefusalError as why:
            return f"You cannot approve it: {why.detail}."
        is_readable = isinstance(self.op["args"], dict)
        return "" if is_readable else "Its arguments cannot be read, so it cannot be approved here."


def card_of(item: InboxItem, control: Control, vault: Vault, *, brief: bool = False) -> Card:
    """A `brief` card is for a list, and fetches nothing from the blob store."""

    def opened(payload: Payload, vault: Vault) -> Json:
        is_skipped = brief and payload.inline is None
        return f"[{payload.size:,} bytes]" if is_skipped else opened_or_why(payload, vault)

    op, stop = plain(item.operation, vault, opened), plain(item.stop, vault, opened)
    tool = control.versions.get(op["tool_version"]) if op else None
    if tool:
        op["args"] = tool.completed(op["args"])
    is_undoable = bool(op) and op["tool"] + UNDO_SUFFIX in control.manifest.tools
    fields = _fields(item, op, tool) if tool and not brief else []
    money = control.manifest.cost_unit or PLAIN
    return Card(item, op, stop, tool, is_undoable, fields, money, control)


def _fields(item: InboxItem, op: Json, tool: Contract) -> list[Field]:
    if item.kind == "ambiguous":
        return result_fields(tool)
    return [] if op["undoes"] else argument_fields(tool, op["args"])


@dataclass(frozen=True, slots=True)
class Meter:
    name: str
    spent: int
    cap: int | None


@dataclass(frozen=True, slots=True)
class Background:
    """What only the session's log can say."""

    seen: list[Node] = field(default_factory=list)
    omitted: int = 0
    meters: list[Meter] = field(default_factory=list)
    deadline_ms: int | None = None


def background_of(item: InboxItem, decisions: list[Decision], vault: Vault) -> Background:
    about = item.operation or item.stop
    assert about
    story = story_of(decisions)
    task = task_of(story.session, about.agent, about.task)
    meters = [Meter(it, getattr(task.spent, it), getattr(task.budget, it)) for it in METERS]
    # For a stopped task, it is the task's last call that shows where it had got to.
    key = item.key if item.operation else task.last_op
    graph = why(decisions, key, vault) if key else None
    kinds = _SEEN if item.operation else (*_SEEN, "effect")
    seen = [node for node in graph.nodes if node.kind in kinds] if graph else []
    return Background(
        seen=sorted(seen, key=lambda node: node.sequence),
        omitted=graph.omitted if graph else 0,
        meters=[meter for meter in meters if meter.spent or meter.cap is not None],
        deadline_ms=task.deadline_ms,
    )
