"""An app's tools and notes, and the Cedar schema and entities that follow from them."""

import json
from collections.abc import Iterable

from remit.policy.contracts import BUILT_IN_GROUPS, UNDOS, Contract
from remit.policy.shapes import Shape, shape_of
from remit.schemas.control import NOTIFY, ToolSpec
from remit.schemas.hashing import Json

_STRING, _LONG, _BOOLEAN = {"type": "String"}, {"type": "Long"}, {"type": "Boolean"}
_NOTHING = shape_of({})

# The part of the context that is the same for every tool.
_COMMON = {
    "approvals": {"type": "Set", "element": _STRING},
    "safety": _STRING,
    "surface": _STRING,
    "cost": _LONG,
    "spent": _LONG,
    "repeats": _LONG,
    "untrusted": _BOOLEAN,
    "edited": _BOOLEAN,
    "org": _STRING,
    "user": _STRING,
}


class Manifest:
    def __init__(self, tools: Iterable[ToolSpec] = (), notes_schema: str = "{}") -> None:
        self.tools = {spec.name: Contract(spec) for spec in tools}
        self.notes = shape_of(json.loads(notes_schema))
        self._governed = [tool for name, tool in self.tools.items() if name != NOTIFY]

    def cedar_schema(self) -> Json:
        used = {group for tool in self._governed for group in tool.groups}
        actions: dict[str, Json] = {group: {} for group in sorted(used)}
        for group in sorted(BUILT_IN_GROUPS - used):  # or a rule about it would not validate
            actions[group] = {"appliesTo": self._applies_to(group == UNDOS, _NOTHING, _NOTHING)}
        for tool in self._governed:
            actions[tool.spec.name] = {
                "memberOf": [{"id": group} for group in tool.groups],
                "appliesTo": self._applies_to(tool.is_undo, tool.args, tool.facts),
            }
        return {"": {"entityTypes": {"Agent": {}, "Human": {}, "Session": {}}, "actions": actions}}

    def _applies_to(self, is_undo: bool, args: Shape, facts: Shape) -> Json:
        own = {"args": args.type, "facts": facts.type, "session": self.notes.type}
        return {
            "principalTypes": ["Human" if is_undo else "Agent"],
            "resourceTypes": ["Session"],
            "context": {"type": "Record", "attributes": _COMMON | own},
        }

    def cedar_entities(self) -> Json:
        return [
            {
                "uid": {"type": "Action", "id": tool.spec.name},
                "attrs": {},
                "parents": [{"type": "Action", "id": group} for group in tool.groups],
            }
            for tool in self._governed
        ]
