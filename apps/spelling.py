"""What pydantic knows about a type, and its plain JSON Schema does not tell.

A decider has only the schema. So the schema is given the hints that it can hold. For the rest
(validators, aliases, default factories), a worker writes back out the values that it has read.
"""

from collections.abc import Callable, Iterator
from typing import Any

import pydantic
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import SchemaSerializer, SchemaValidator, core_schema

from remit.apps.dataclass_fields import Node, ignore_if_not_init, keep_init_vars
from remit.apps.round_trips import take_tuple_keys
from remit.policy.contracts.hints import IS_DECIMAL, OTHER_NAMES
from remit.schemas.hashing import Json

_EMPTY: tuple[Any, ...] = (list, dict, set, frozenset, tuple)  # as default factories
_NOT_SCHEMAS = frozenset({"metadata", "default", "config", "expected", "members", "function"})
_FIELDS = frozenset({"model-fields", "typed-dict", "dataclass-args"})
_OPAQUE = frozenset({"function-plain", "is-instance", "json-or-python", "lax-or-strict", "any"})
_SCALARS = frozenset({"str", "int", "float", "bool", "none", "literal", "enum"})
_CONTAINERS = frozenset({"list", "set", "frozenset", "tuple", "dict", "nullable", "union"})
_PLAIN = (
    _SCALARS
    | _CONTAINERS
    | _FIELDS
    | {"model", "dataclass", "model-field", "typed-dict-field", "dataclass-field"}
    | {"any", "decimal", "default", "definitions", "definition-ref"}
)
_CHANGES_VALUES = (
    "to_lower",
    "to_upper",
    "strip_whitespace",
    "custom_init",
    "post_init",
    "init_only",
    "missing",
    "on_error",
    "str_to_lower",
    "str_to_upper",
    "str_strip_whitespace",
    "validate_by_name",
    "populate_by_name",
)


class Hinted(GenerateJsonSchema):
    """Says which strings are decimals, and which fields are empty by default."""

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> JsonSchemaValue:
        found = super().decimal_schema(schema)
        found.get("anyOf", [found])[-1][IS_DECIMAL] = True
        return found

    def union_schema(self, schema: core_schema.UnionSchema) -> JsonSchemaValue:
        """Unmarked, `float | str` is spelt just as a Decimal is."""
        found = super().union_schema(schema)
        choices = found.get("anyOf", [])
        if {"type": "string"} in choices and any(it.get("type") == "number" for it in choices):
            choices[choices.index({"type": "string"})] = {"type": "string", IS_DECIMAL: False}
        return found

    def get_default_value(self, schema: core_schema.WithDefaultSchema) -> Any:
        factory: Any = schema.get("default_factory")
        return factory() if factory in _EMPTY else super().get_default_value(schema)


def schema_of_notes(adapter: pydantic.TypeAdapter[Any]) -> Json:
    """A tool may leave a note under a field's own name, where policy knows it by its alias."""
    schema = adapter.json_schema(schema_generator=Hinted)
    by_name = adapter.json_schema(by_alias=False)
    models = zip(schema.get("$defs", {}).values(), by_name.get("$defs", {}).values(), strict=True)
    for aliased, named in [(schema, by_name), *models]:
        names = zip(named.get("properties", ()), aliased.get("properties", ()), strict=True)
        if others := {name: alias for name, alias in names if name not in aliased["properties"]}:
            aliased[OTHER_NAMES] = others
    return schema


def may_respell(adapter: pydantic.TypeAdapter[Any]) -> bool:
    """Whether reading a value can change it in a way that the schema does not tell of."""
    return not all(map(_is_plain, _nodes(adapter.core_schema)))


def _is_plain(node: Node) -> bool:
    settings = node | (node.get("config") or {})
    if node["type"] == "union":  # the schema cannot say which model a value would become
        return all(each["type"] in _SCALARS | _CONTAINERS for each in _nodes(node))
    if node["type"] == "dict" and node.get("keys_schema", {}).get("type") == "int":
        return False
    return (
        node["type"] in _PLAIN
        and not any(map(settings.get, _CHANGES_VALUES))
        and node.get("default_factory", list) in _EMPTY
        and not isinstance(node.get("validation_alias"), list)
    )


class Speller:
    """Reads JSON as a type, and writes the result under the names that its schema uses.

    It passes over the type's own serializers, which could hide what a field really holds.
    """

    def __init__(self, adapter: pydantic.TypeAdapter[Any]) -> None:
        schema = adapter.core_schema
        keeping = _rebuilt(schema, keep_init_vars)
        self._reader = _reader_of(keeping)
        self._writer = SchemaSerializer(_rebuilt(keeping, _showing_all), _use_prebuilt=False)
        has_init_vars = any(node.get("init_only") for node in _nodes(schema))
        self._tools_reader = _reader_of(schema) if has_init_vars else None

    def read(self, data: bytes) -> Any:
        return self._reader.validate_json(data)

    def for_the_tool(self, value: Any, data: bytes) -> Any:
        """`value`, which was read from `data`, in the tool's own classes."""
        return self._tools_reader.validate_json(data) if self._tools_reader else value

    def whole(self, value: Any) -> Json:
        return self._written(value)

    def brief(self, value: Any) -> Json:
        """Without the defaults that nobody gave, since a model remembers which those were."""
        given = self._written(value, exclude_unset=True)
        return joined(given, self._written(value, exclude_defaults=True))

    def _written(self, value: Any, **leaving_out: Any) -> Json:
        return self._writer.to_python(
            value, mode="json", by_alias=True, round_trip=True, warnings=False, fallback=str,
            **leaving_out,
        )  # fmt: skip


def reader_of_output(adapter: pydantic.TypeAdapter[Any]) -> SchemaValidator:
    """Reads a type under whichever name it is written, as well as those that it accepts."""
    schema = _rebuilt(_rebuilt(adapter.core_schema, _taking_any_name), _taking_json_or_its_value)
    return SchemaValidator(schema, _use_prebuilt=False)


def _reader_of(schema: Any) -> SchemaValidator:
    return SchemaValidator(_rebuilt(schema, _taking_schema_names), _use_prebuilt=False)


def _taking_schema_names(node: Node) -> None:
    """A schema names a field that has only an `AliasPath` by the field's own name."""
    _as_list(node)
    ignore_if_not_init(node)
    take_tuple_keys(node)
    for name, field in _fields(node):
        if isinstance(field.get("validation_alias"), list):
            field["validation_alias"] = [[_schema_name(name, field)], *_aliases(name, field)]


def _taking_json_or_its_value(node: Node) -> None:
    """Outside a model, a tool may return a `pydantic.Json` as text, or already parsed."""
    if node["type"] == "json":
        text = {name: it for name, it in node.items() if name != "ref"}
        choices = [text, node.pop("schema", core_schema.any_schema())]
        node |= {"type": "union", "choices": choices, "mode": "left_to_right"}


def _taking_parsed_json(node: Node) -> None:
    if node["type"] == "json":
        node |= {"type": "chain", "steps": [node.pop("schema", core_schema.any_schema())]}


def _taking_any_name(node: Node) -> None:
    take_tuple_keys(node)
    if node["type"] == "model":  # it holds, and so writes, a `pydantic.Json` as parsed
        node["schema"] = _rebuilt(node["schema"], _taking_parsed_json)
    if node["type"] in ("model", "dataclass") and _forbids_what_it_computes(node):
        node["config"] = node["config"] | {"extra_fields_behavior": "ignore"}
    taken = {field.get("serialization_alias", name) for name, field in _fields(node)}
    for name, field in _fields(node):
        paths: list[list[str | int]] = [*_aliases(name, field), [name]]
        others = (path for path in paths if path[0] not in taken)
        field["validation_alias"] = [[field.get("serialization_alias", name)], *others]


def _forbids_what_it_computes(node: Node) -> bool:
    decorators = getattr(node["cls"], "__pydantic_decorators__", None)
    forbids = node.get("config", {}).get("extra_fields_behavior") == "forbid"
    return bool(forbids and decorators and decorators.computed_fields)


def _showing_all(node: Node) -> None:
    _as_list(node)
    node.pop("computed_fields", None)
    if config := node.get("config"):  # write times and bytes as they are read
        kept = {name: it for name, it in config.items() if not name.startswith("ser_json_")}
        node["config"] = kept | {"ser_json_bytes": config.get("val_json_bytes", "utf8")}
    for name, field in _fields(node):
        field["serialization_alias"] = _schema_name(name, field)
        field["serialization_exclude"] = False
        field.pop("serialization_exclude_if", None)
        field.pop("init_only", None)
    if node.get("config", {}).get("validate_by_alias") is False:
        for name, field in _fields(node) or _fields(node["schema"]):
            field["serialization_alias"] = name
    if node.get("default_factory") in _EMPTY:
        node["default"] = node.pop("default_factory")()
    elif node.pop("default_factory", None):
        node.pop("default", None)
    if function := node.get("serialization", {}).get("function"):
        if getattr(function, "__name__", "").startswith("_serialize_secret"):
            node["serialization"] = core_schema.plain_serializer_function_ser_schema(_revealed)
        elif node["type"] not in _OPAQUE and not _is_pydantics(function):
            del node["serialization"]


def _as_list(node: Node) -> None:
    """An `Iterable` would be read lazily, and could be gone through only once."""
    if node["type"] == "generator":
        node["type"] = "list"


def _is_pydantics(function: Any) -> bool:
    return str(getattr(function, "__module__", "")).partition(".")[0] == "pydantic"


def _revealed(secret: Any) -> Any:
    return secret.get_secret_value() if hasattr(secret, "get_secret_value") else secret


def _aliases(name: str, field: Node) -> list[list[str | int]]:
    alias: Any = field.get("validation_alias", name)
    if isinstance(alias, str):
        return [[alias]]
    return list(alias) if isinstance(alias[0], list) else [alias]


def _schema_name(name: str, field: Node) -> str:
    return next((str(path[0]) for path in _aliases(name, field) if len(path) == 1), name)


def _fields(node: Node) -> list[tuple[str, Node]]:
    fields = node["fields"] if node["type"] in _FIELDS else {}
    return list(fields.items()) if isinstance(fields, dict) else [(f["name"], f) for f in fields]


def _is_node(part: Any) -> bool:
    return isinstance(part, dict) and isinstance(part.get("type"), str)


def _nodes(schema: Any) -> Iterator[Node]:
    found: list[Node] = []
    _rebuilt(schema, found.append)
    return iter(found)


def _rebuilt(part: Any, change: Callable[[Node], None]) -> Any:
    """A copy of a core schema, with `change` made to each of its nodes."""
    if type(part) in (list, tuple):
        return type(part)(_rebuilt(each, change) for each in part)
    if not isinstance(part, dict):
        return part
    kept = _NOT_SCHEMAS | {"serialization"} if _is_node(part) else ()
    copy = {key: each if key in kept else _rebuilt(each, change) for key, each in part.items()}
    if _is_node(copy):
        change(copy)
    return copy


def joined(a: Json, b: Json) -> Json:
    """`a`, and at every depth the members that only `b` has."""
    if isinstance(a, dict) and isinstance(b, dict):
        return b | {key: joined(each, b.get(key)) for key, each in a.items()}
    if isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
        return list(map(joined, a, b))
    return a
