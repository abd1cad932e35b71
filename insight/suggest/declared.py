"""Reading a tool's manifest entry for what a suggestion has to bound."""

import json
from collections.abc import Iterator

from remit.insight.suggest.bounds import Declared
from remit.insight.suggest.conditions import Path, fields_of
from remit.policy.contracts.contract import Contract
from remit.policy.contracts.manifest import Manifest
from remit.schemas.hashing import Json

UNDECLARED = "args.*"


def declared_by(tool: Contract, manifest: Manifest) -> Declared:
    types = {"args": tool.args.type, "facts": tool.facts.type, "session": manifest.notes.type}
    paths = (path for part, type_ in types.items() for path, _ in _attributes(type_, (part,)))
    nodes = _nodes([tool.schema, json.loads(tool.spec.facts_schema or "{}")])
    members = (each for node in nodes for each in _members(node))
    return Declared(frozenset(paths), frozenset(it for it in members if type(it) is int))


def takes_undeclared(tool: Contract) -> bool:
    """Whether the tool can be given arguments that its schema does not name, nor Cedar see."""
    if tool.schema.get("additionalProperties") is not False:
        return True
    return any(map(_is_open, _nodes(tool.schema)))


def _is_open(node: Json) -> bool:
    """An object with a title is taken for a model, which drops extras unless it says otherwise."""
    takes_extras = node.get("additionalProperties", "title" not in node) is not False
    return "properties" in node and (takes_extras or "patternProperties" in node)


def is_comparable(context: Json, tool: Contract) -> bool:
    """Whether a call of another version has the fields of this one, with the same types."""
    types = {"args": tool.args.type, "facts": tool.facts.type}
    declared = dict(it for part, type_ in types.items() for it in _attributes(type_, (part,)))
    given = fields_of({part: context[part] for part in types})
    kinds = {
        "String": "str",
        "Long": "int",
        "Boolean": "bool",
        "decimal": "Decimal",
        "datetime": "Date",
    }
    return all(path in declared for path in given if len(path) > 1) and all(
        kinds.get(type_.get("name", type_["type"])) in (None, type(given[path]).__name__)
        if path in given
        else not (type_.get("required") and path[:-1] in given)
        for path, type_ in declared.items()
    )


def _attributes(record: Json, under: Path) -> Iterator[tuple[Path, Json]]:
    for name, type_ in record.get("attributes", {}).items():
        yield (*under, name), type_
        yield from _attributes(type_, (*under, name))


def _members(node: Json) -> list[Json]:
    return node["enum"] if isinstance(node.get("enum"), list) else [node.get("const")]


def _nodes(schema: Json) -> Iterator[Json]:
    if isinstance(schema, dict):
        yield schema
        schema = list(schema.values())
    if isinstance(schema, list):
        for child in schema:
            yield from _nodes(child)
