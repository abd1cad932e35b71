"""Fields that a rule asks about, but that Cedar is not shown as the rule expects.

`context.args has force` validates even if the tool declares no `force`, and is then always false.
A call that does carry such a field would slip past the rule, so it is denied.
"""

from remit.policy.cedar.answers import EVALUATION_ERROR, Judgement
from remit.policy.cedar.expressions import is_about, paths_in
from remit.policy.contracts.cedar_types import Path, type_at
from remit.policy.contracts.contract import Contract
from remit.policy.contracts.manifest import Manifest
from remit.schemas.hashing import Json


class Unseen:
    def __init__(self, rules: list[tuple[str, Json]], manifest: Manifest) -> None:
        """Each rule comes after its name."""
        self._rules, self._manifest = rules, manifest
        self._found: dict[Contract, list[tuple[str, Path]]] = {}

    def denial(self, tool: Contract, values: Json) -> Judgement | None:
        """`values` holds the call's `args`, `facts` and `session`, as JSON."""
        if tool not in self._found:
            self._found[tool] = self._of(tool)
        if not (self._found[tool] and values):
            return None
        shapes = {"args": tool.args, "facts": tool.facts, "session": self._manifest.notes}
        values = {part: shape.normal(values[part]) for part, shape in shapes.items()}
        for rule, path in self._found[tool]:
            if _has(values, path):
                field = ".".join(path)
                why = f"{rule} reads {field}, which is not declared with the type that it expects."
                return Judgement("deny", EVALUATION_ERROR, why)
        return None

    def _of(self, tool: Contract) -> list[tuple[str, Path]]:
        """An operation may be of an earlier version of the tool, where a type was another."""
        own = self._manifest.types_of(tool)
        applied = self._manifest.types_of(self._manifest.tools.get(tool.spec.name, tool))
        return [
            (name, path)
            for name, rule in self._rules
            if is_about(rule, tool)
            for path in sorted(set(paths_in(rule["conditions"])))
            if len(path) > 1 and not _are_alike(type_at(own, path), type_at(applied, path))
        ]


def _are_alike(own: Json, applied: Json) -> bool:
    """A record's fields are looked at one by one, as rules read them."""
    return bool(own and applied) and (own == applied or own["type"] == applied["type"] == "Record")


def _has(value: Json, path: Path) -> bool:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value is not None
