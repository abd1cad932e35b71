"""What a JSON Schema says about one value, however the schema spells it.

References, `allOf`, `anyOf`, `oneOf`, lists of types, `enum` and `const` all come down to a list
of branches, each a plain schema, of which the value fits at least one.
"""

import json
from functools import cached_property, reduce
from urllib.parse import unquote

from remit.policy.contracts.hints import IS_DECIMAL, OTHER_NAMES
from remit.schemas.hashing import Json

Branch = dict[str, Json]

# A code, or {"field": NAME} for the field beside it that holds one. It is no hint: agents see it.
CURRENCY = "x-currency"

_MAX_BRANCHES = 256
_MAX_STEPS = 2_000
_ANY = frozenset({"null", "boolean", "integer", "number", "string", "array", "object"})
_KINDS = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
_DECIMAL_PATTERN = "^(?!^[-+.]*$)"  # how pydantic's pattern for a Decimal begins, if it has one
_OF_TEXT = frozenset({"format", "pattern", "minLength", "maxLength", "enum", "const", IS_DECIMAL})
_ANYTHING: Branch = {"type": _ANY}


class Reading:
    """Members and items are read when they are first asked for, as a schema may be recursive."""

    def __init__(self, schema: Json, within: "Reading | None" = None) -> None:
        self.schema = schema
        self._root: Json = within._root if within else schema
        # One for each distinct part of the schema, or a recursive one would branch without end.
        self._known: dict[frozenset[str], Reading] = within._known if within else {}
        self._steps = 0
        self.branches = self._spread(schema, frozenset())

    @cached_property
    def kinds(self) -> frozenset[str]:
        """The JSON types that it may have, with `decimal` for a string that holds a number."""
        kinds = frozenset(kind for branch in self.branches for kind in _kinds_of(branch))
        strings = (branch for branch in self.branches if "string" in branch["type"])
        if kinds - {"null"} == {"integer", "number", "string"} and all(
            map(_OF_TEXT.isdisjoint, strings)
        ):
            return kinds - {"string"} | {"decimal"}  # pydantic's Decimal: a number, or any string
        return kinds

    @property
    def formats(self) -> frozenset[str]:
        """Those that its strings may have, such as `uuid`. With none, it is `string`."""
        strings = (branch for branch in self.branches if "string" in branch["type"])
        return frozenset(str(branch.get("format", "string")) for branch in strings)

    @property
    def choices(self) -> list[Json]:
        """Every value that it may have, if the schema lists them."""
        listed = [_listed(branch) for branch in self.branches]
        return [value for values in listed for value in values] if all(listed) else []

    @property
    def currency(self) -> Json:
        return next((branch[CURRENCY] for branch in self.branches if CURRENCY in branch), "")

    @cached_property
    def default(self) -> tuple[Json, ...]:
        """Empty if it has none, since null is a default like any other."""
        defaults = [branch["default"] for branch in self.branches if "default" in branch]
        return tuple(defaults[:1]) if all(each == defaults[0] for each in defaults) else ()

    @cached_property
    def members(self) -> dict[str, "Reading"]:
        """Every member that some branch declares."""
        declared: dict[str, list[Json]] = {}
        for branch in self._objects:
            for name, schema in branch.get("properties", {}).items():
                declared.setdefault(name, []).append(schema)
        return {name: self._either(schemas) for name, schemas in declared.items()}

    @cached_property
    def defaults(self) -> dict[str, Json]:
        """Those that hold whichever branch the object takes."""
        found = {}
        for name, member in self.members.items():
            own = (branch.get("properties", {}).get(name, {}) for branch in self._objects)
            if member.default and all(self._either([each]).default for each in own):
                found[name] = member.default[0]
        return found

    @cached_property
    def other_names(self) -> dict[str, str]:
        return {k: v for branch in self._objects for k, v in branch.get(OTHER_NAMES, {}).items()}

    @property
    def is_record(self) -> bool:
        return bool(self._objects) and all("properties" in branch for branch in self._objects)

    def requires(self, name: str) -> bool:
        needed = (name in branch.get("required", ()) for branch in self._objects)
        return bool(self._objects) and all(needed)

    @cached_property
    def other_members(self) -> "Reading":
        return self._either([b.get("additionalProperties", {}) for b in self._objects])

    @cached_property
    def items(self) -> "Reading":
        return self._either([{} if "prefixItems" in b else b.get("items") for b in self._arrays])

    @cached_property
    def places(self) -> list["Reading"]:
        """The items of a tuple."""
        first = self._arrays[0].get("prefixItems", ()) if len(self._arrays) == 1 else ()
        return [self._either([each]) for each in first]

    @cached_property
    def is_set(self) -> bool:
        return all(b.get("uniqueItems") and "prefixItems" not in b for b in self._arrays or [{}])

    @cached_property
    def _objects(self) -> list[Branch]:
        return [branch for branch in self.branches if "object" in branch["type"]]

    @cached_property
    def _arrays(self) -> list[Branch]:
        return [branch for branch in self.branches if "array" in branch["type"]]

    def _either(self, schemas: list[Json]) -> "Reading":
        distinct = {json.dumps(schema, sort_keys=True): schema for schema in schemas}
        if (key := frozenset(distinct)) not in self._known:
            choices = [distinct[text] for text in sorted(key)]
            self._known[key] = Reading(choices[0] if len(key) == 1 else {"anyOf": choices}, self)
        return self._known[key]

    def _spread(self, schema: Json, followed: frozenset[str]) -> list[Branch]:
        """What is too tangled to follow may be anything."""
        self._steps += 1
        if not isinstance(schema, dict) or self._steps > _MAX_STEPS:
            return [] if schema is False else [_ANYTHING]
        terms = [[schema | {"type": _types_of(schema)}]]
        if isinstance(reference := schema.get("$ref"), str) and reference not in followed:
            terms.append(self._spread(_target(reference, self._root), followed | {reference}))
        terms += [self._spread(each, followed) for each in schema.get("allOf", ())]
        for choices in filter(None, (schema.get("anyOf"), schema.get("oneOf"))):
            terms.append([branch for each in choices for branch in self._spread(each, followed)])
        return reduce(_both, terms)


def _types_of(schema: Branch) -> frozenset[str]:
    named = schema.get("type", _ANY)
    types = frozenset([named] if isinstance(named, str) else named)
    if "number" in types:
        types |= {"integer"}
    if "const" in schema or "enum" in schema:
        values = [schema["const"]] if "const" in schema else schema["enum"]
        listed = {_KINDS[type(value)] for value in values}
        if not isinstance(named, str):
            types &= listed | ({"integer"} if "number" in listed else set())
    return types


def _listed(branch: Branch) -> list[Json]:
    if "const" in branch or "enum" in branch:
        return [branch["const"]] if "const" in branch else list(branch["enum"])
    only: dict[frozenset[str], list[Json]] = {
        frozenset({"boolean"}): [True, False],
        frozenset({"null"}): [None],
    }
    return only.get(branch["type"], [])


def _kinds_of(branch: Branch) -> frozenset[str]:
    types: frozenset[str] = branch["type"]
    if types == _ANY and "properties" in branch:
        return frozenset({"object"})
    holds_a_number = branch.get(IS_DECIMAL) or branch.get("format") == "decimal"
    if "string" in types and (
        holds_a_number or branch.get("pattern", "").startswith(_DECIMAL_PATTERN)
    ):
        return types - {"string"} | {"decimal"}
    return types


def _target(reference: str, root: Json) -> Json:
    """Where a JSON pointer leads. Any other reference may lead to anything."""
    start, *steps = unquote(reference).split("/")
    found = root if start == "#" else {}
    try:
        for step in steps:
            name = step.replace("~1", "/").replace("~0", "~")
            found = found[int(name) if isinstance(found, list) else name]
    except (LookupError, TypeError, ValueError):
        return {}
    return found


def _both(these: list[Branch], those: list[Branch]) -> list[Branch]:
    if len(these) * len(those) > _MAX_BRANCHES:
        return these
    return [_merged(a, b) for a in these for b in those if a["type"] & b["type"]]


def _merged(a: Branch, b: Branch) -> Branch:
    merged = b | a | {"type": a["type"] & b["type"]}
    if "required" in a and "required" in b:
        merged["required"] = [*a["required"], *b["required"]]
    if "items" in a and "items" in b:
        merged["items"] = {"allOf": [a["items"], b["items"]]}
    if "properties" in a and "properties" in b:
        ours, theirs = a["properties"], b["properties"]
        shared = {name: {"allOf": [ours[name], theirs[name]]} for name in ours if name in theirs}
        merged["properties"] = ours | theirs | shared
    return merged
