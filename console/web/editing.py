"""Arguments as a form's fields, and back."""

from collections.abc import Mapping
from typing import NamedTuple

from remit.policy.contracts.edits import is_text, json_or_text
from remit.schemas.hashing import Json
from remit.text.display import literal, printable


class Field(NamedTuple):
    name: str
    text: str
    is_text: bool


def fields_of(args: Json, schema: Json) -> list[Field]:
    """In the tool's own order, with an empty field for each argument that the agent left out."""
    if not isinstance(args, dict):
        return []
    properties, fields = schema.get("properties", {}), []
    for name in properties | args:
        as_text = is_text(name, args, properties)
        text = "" if name not in args else args[name] if as_text else literal(args[name])
        fields.append(Field(name, printable(text, lines=True), as_text))
    return fields


def edited(args: Json, fields: list[Field], form: Mapping[str, str]) -> Json:
    """A field left as it was shown keeps its exact value, whatever the browser made of it."""
    result = dict(args)
    for number, field in enumerate(fields):
        typed = form.get(f"field-{number}", field.text).replace("\r\n", "\n")
        if typed != field.text:
            result[field.name] = typed if field.is_text else json_or_text(typed)
    return result
