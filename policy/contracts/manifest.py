"""An app's tools and notes, and the Cedar schema and entities that follow from them."""

import json
from collections.abc import Callable, Iterable
from functools import cached_property

from remit.policy.contracts.cedar_types import BOOLEAN, LONG, STRING, shape_of
from remit.policy.contracts.cedar_types_v1 import first_type_of
from remit.policy.contracts.contract import Contract
from remit.policy.contracts.groups import BUILT_IN_GROUPS, UNDOS
from remit.policy.contracts.past import shape_of_past
from remit.policy.contracts.times import DATETIME, LOCAL, zone_named
from remit.policy.contracts.units import Unit, cost_unit
from remit.schemas.control import NOTIFY, Applied, ToolSpec
from remit.schemas.hashing import Json

_NOTHING = shape_of({}).type

# The part of the context that is the same for every tool.
_COMMON = {
    "approvals": {"type": "Set", "element": STRING},
    "safety": STRING,
    "surface": STRING,
    "cost": LONG,
    "spent": LONG,
    "repeats": LONG,
    "untrusted": BOOLEAN,
    "edited": BOOLEAN,
    "org": STRING,
    "user": STRING,
}
_SINCE_THE_SWITCH = {
    "user_verified": BOOLEAN,
    "approved_without_passkey": BOOLEAN,
    "tool_version": STRING,
    "now": DATETIME,
    "local": LOCAL,
    "past": _NOTHING,
    "forecast": {
        "type": "Record",
        "attributes": {"success": LONG, "confidence": LONG, "entities": LONG},
    },
}


class Manifest:
    tools: dict[str, Contract]

    def __init__(
        self,
        tools: Iterable[ToolSpec] = (),
        notes_schema: str = "{}",
        time_zone: str = "UTC",
        before: "Manifest | None" = None,
    ) -> None:
        """A tool that is as it was `before` is not compiled again."""
        compiled = {tool.spec: tool for tool in before.tools.values()} if before else {}
        self.zone = zone_named(time_zone)
        self.tools = {spec.name: compiled.get(spec) or Contract(spec) for spec in tools}
        self._notes_schema = json.loads(notes_schema)
        self.notes = shape_of(self._notes_schema)
        self.governed = [tool for name, tool in self.tools.items() if name != NOTIFY]
        self.past = {name: shape_of_past(it, self.tools) for name, it in self.tools.items()}

    @cached_property
    def cost_unit(self) -> Unit | None:
        return cost_unit(tool.spec for tool in self.governed)

    @property
    def currency(self) -> str:
        """That of every cost and budget, if they have one."""
        return self.cost_unit.currency if self.cost_unit else ""

    @classmethod
    def of(cls, app: Applied, before: "Manifest | None" = None) -> "Manifest":
        return cls(app.tools, app.notes_schema, app.time_zone, before)

    def types_of(self, tool: Contract) -> Json:
        """The Cedar type of a call's context."""
        past = {"past": shape.type} if (shape := self.past.get(tool.spec.name)) else {}
        return _context(tool.args.type, tool.facts.type, self.notes.type, _SINCE_THE_SWITCH | past)

    def first_types_of(self, tool: Contract, unknown: Json = STRING) -> Json:
        """The same, as it was before the switch."""
        schemas = (tool.schema, tool.facts_schema, self._notes_schema)
        args, facts, notes = (first_type_of(schema, unknown) for schema in schemas)
        return _context(args, facts, notes, {})

    def cedar_schema(self) -> Json:
        return self._schema(self.types_of, self.notes.type, _SINCE_THE_SWITCH, ["Agent", "Human"])

    def cedar_schema_of_tools(self) -> Json:
        """Without the stand-ins, which take no arguments, for groups that have no member."""
        schema = self.cedar_schema()
        schema[""]["actions"] |= {group: {} for group in BUILT_IN_GROUPS}
        return schema

    def first_cedar_schema(self) -> Json:
        return self._schema(self.first_types_of, first_type_of(self._notes_schema), {}, ["Human"])

    def _schema(
        self, types_of: Callable[[Contract], Json], notes: Json, more: Json, undoers: list[str]
    ) -> Json:
        used = {group for tool in self.governed for group in tool.groups}
        actions: dict[str, Json] = {group: {} for group in sorted(used)}
        for group in sorted(BUILT_IN_GROUPS - used):  # or a rule about it would not validate
            context = _context(_NOTHING, _NOTHING, notes, more)
            actions[group] = {
                "appliesTo": _applies_to(undoers if group == UNDOS else ["Agent"], context)
            }
        for tool in self.governed:
            actions[tool.spec.name] = {
                "memberOf": [{"id": group} for group in tool.groups],
                "appliesTo": _applies_to(undoers if tool.is_undo else ["Agent"], types_of(tool)),
            }
        return {"": {"entityTypes": {"Agent": {}, "Human": {}, "Session": {}}, "actions": actions}}

    def cedar_entities(self) -> Json:
        return [
            {
                "uid": {"type": "Action", "id": tool.spec.name},
                "attrs": {},
                "parents": [{"type": "Action", "id": group} for group in tool.groups],
            }
            for tool in self.governed
        ]


def _context(args: Json, facts: Json, notes: Json, more: Json) -> Json:
    own = {"args": args, "facts": facts, "session": notes}
    return {"type": "Record", "attributes": _COMMON | more | own}


def _applies_to(principals: list[str], context: Json) -> Json:
    return {"principalTypes": principals, "resourceTypes": ["Session"], "context": context}
