"""Following a value down through every branch of its JSON Schema, to find the marks on it."""

from collections.abc import Iterable, Iterator

from remit.schemas.hashing import Json

Node = dict[str, Json]


def branches_of(nodes: Iterable[Json], schema: Json) -> list[Node]:
    """The nodes, with all that they refer to or combine."""

    def branches(node: Json, followed: frozenset[str]) -> Iterator[Node]:
        if not isinstance(node, dict):
            return
        yield node
        if (ref := node.get("$ref")) and ref not in followed:
            yield from branches(target_of(ref, schema), followed | {ref})
        for word in ("anyOf", "oneOf", "allOf"):
            for branch in node.get(word, ()):
                yield from branches(branch, followed)

    return list({id(it): it for node in nodes for it in branches(node, frozenset())}.values())


def target_of(ref: str, schema: Json) -> Json:
    for part in ref.split("/")[1:]:
        schema = schema.get(part) if isinstance(schema, dict) else None
    return schema


def member_of(node: Node, name: str) -> Json:
    return node.get("properties", {}).get(name, node.get("additionalProperties"))


def item_of(node: Node, number: int) -> Json:
    first = node.get("prefixItems", ())
    return first[number] if number < len(first) else node.get("items")
