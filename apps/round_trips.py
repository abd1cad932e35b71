"""Values that pydantic writes as JSON and then cannot read back, and how each gets through."""

import dataclasses
import typing
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import pydantic
from pydantic_core import core_schema

from remit.apps.dataclass_fields import Node

_SPELT_ONE_WAY = frozenset({"str", "int", "float", "bool", "uuid", "date", "datetime", "enum"})


def refuses_its_own_dump(value: object) -> bool:
    """Whether it holds a model with a `pydantic.Json` field, or with computed ones it forbids."""
    if decorators := getattr(value, "__pydantic_decorators__", None):
        config = getattr(value, "model_config", None) or getattr(value, "__pydantic_config__", {})
        if decorators.computed_fields and config.get("extra") == "forbid":
            return True
        if _has_json_text(typing.cast(Any, type(value))):
            return True
    if decorators or dataclasses.is_dataclass(value):
        value = getattr(value, "__dict__", {})
    if not isinstance(value, dict | list | tuple | set | frozenset):
        return False
    return any(map(refuses_its_own_dump, value.values() if isinstance(value, dict) else value))


def is_json_text(hint: Any) -> bool:
    """Whether it is `pydantic.Json`, perhaps of some type, or optional."""
    if typing.get_origin(hint) is typing.Annotated:
        return any(map(is_json_text, typing.get_args(hint)))
    if len(choices := typing.get_args(hint)) == 2 and type(None) in choices:
        return any(map(is_json_text, choices))
    json: Any = pydantic.Json
    return hint is json or type(hint) is json


@lru_cache(maxsize=1024)
def _has_json_text(model: Any) -> bool:
    fields = getattr(model, "__pydantic_fields__", {}).values()
    return any(_holds_json_text(field.rebuild_annotation()) for field in fields)


def _holds_json_text(hint: Any) -> bool:
    return is_json_text(hint) or any(map(_holds_json_text, typing.get_args(hint)))


def with_excluded(dumped: Any, value: Any, dump: Callable[[Any], Any]) -> Any:
    """`dumped`, with each excluded field of `value` that would otherwise arrive changed."""
    if isinstance(value, list | tuple) and isinstance(dumped, list | tuple):
        if len(value) != len(dumped):
            return dumped
        return type(dumped)(with_excluded(*each, dump) for each in zip(dumped, value, strict=True))
    if isinstance(value, pydantic.RootModel):
        return with_excluded(dumped, value.root, dump)
    if not isinstance(dumped, dict):
        return dumped
    if isinstance(value, dict) and len(value) == len(dumped):
        members = zip(dumped.items(), value.values(), strict=True)
        return {name: with_excluded(each, own, dump) for (name, each), own in members}
    whole = dict(dumped)
    for name, field in _fields(value).items():
        own, written_as = getattr(value, name, field.default), field.serialization_alias or name
        if written_as in dumped:
            whole[written_as] = with_excluded(dumped[written_as], own, dump)
        elif (field.exclude or field.exclude_if) and _was_given(value, name, field):
            alias = field.validation_alias
            whole[alias if isinstance(alias, str) else name] = dump(own)
    return whole


def _was_given(model: Any, name: str, field: Any) -> bool:
    is_set = name in getattr(model, "model_fields_set", (name,))
    return is_set and getattr(model, name, field.default) != field.default


def _fields(value: object) -> dict[str, Any]:
    return getattr(type(value), "__pydantic_fields__", {})


def take_tuple_keys(node: Node) -> None:
    """pydantic writes the key `(1, 2)` as "1,2". A comma inside a member makes it too long."""
    keys = node.get("keys_schema", {}) if node["type"] == "dict" else {}
    if keys.get("type") == "tuple":
        kinds = {member["type"] for member in keys["items_schema"]}
        if kinds <= _SPELT_ONE_WAY and ("variadic_item_index" not in keys or "str" not in kinds):
            node["keys_schema"] = core_schema.no_info_before_validator_function(_split, keys)


def _split(key: object) -> object:
    return tuple(key.split(",")) if isinstance(key, str) else key
