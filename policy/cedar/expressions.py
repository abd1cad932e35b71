"""Walking Cedar's JSON: what a parsed rule reads, which tools it is about, and typed values."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal, InvalidOperation

from remit.policy.contracts.cedar_types import Path
from remit.policy.contracts.contract import Contract
from remit.schemas.hashing import Json

CONTEXT = {"Var": "context"}


def path_of(node: Json) -> Path | None:
    """`("args", "cents")` for `context.args.cents`, and None for any other kind of expression."""
    match node:
        case {".": {"left": left, "attr": str(name)}} if (above := path_of(left)) is not None:
            return (*above, name)
    return () if node == CONTEXT else None


def paths_in(node: Json) -> Iterator[Path]:
    """Each part of the context that is read, or tested for with `has`."""
    match node:
        case {"left": left, "attr": str(name)} if (above := path_of(left)) is not None:
            yield (*above, name)
        case dict() if node == CONTEXT:
            yield ()
        case dict() | list():
            for child in node.values() if isinstance(node, dict) else node:
                yield from paths_in(child)


def reads_resource(rule: Json) -> bool:
    """Whether it can tell one session from another."""
    return rule["resource"]["op"] != "All" or _mentions(rule["conditions"], {"Var": "resource"})


def _mentions(node: Json, wanted: Json) -> bool:
    children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    return node == wanted or any(_mentions(child, wanted) for child in children)


def decimals_in(node: Json) -> Iterator[Decimal]:
    match node:
        case {"decimal": [{"Value": str(text)}]}:
            with suppress(InvalidOperation):  # Cedar's validator complains of it
                if (number := Decimal(text)).is_finite():
                    yield number
        case dict() | list():
            for child in node.values() if isinstance(node, dict) else node:
                yield from decimals_in(child)


def whole_numbers_in(node: Json) -> Iterator[int]:
    match node:
        case {"Value": int(number)}:
            yield number
        case dict() | list():
            for child in node.values() if isinstance(node, dict) else node:
                yield from whole_numbers_in(child)


def converted(value: Json, kind: str, convert: Callable[[str], Json]) -> Json:
    """A copy, with `convert` applied to the text of each value of a `kind` such as decimal."""
    if type(value) is list:
        return [converted(item, kind, convert) for item in value]
    if type(value) is not dict:
        return value
    if extension := value.get("__extn"):
        return convert(extension["arg"]) if extension["fn"] == kind else value
    return {name: converted(member, kind, convert) for name, member in value.items()}


def is_about(rule: Json, tool: Contract) -> bool:
    scope = rule["action"]
    named = {each["id"] for each in scope.get("entities", [scope.get("entity")]) if each}
    return scope["op"] == "All" or not named.isdisjoint((tool.spec.name, *tool.groups))
