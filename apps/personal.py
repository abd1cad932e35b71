"""Declaring that a field is a person's, so that it can be erased on its own."""

from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import GetJsonSchemaHandler
from pydantic_core import CoreSchema

from remit.schemas.errors import RemitError
from remit.schemas.hashing import Json
from remit.storage.personal_fields import MARK, marks_of


@dataclass(frozen=True)
class Personal:
    """`Annotated[str, Personal("vendor")]` is about whoever the field `vendor` names.

    With no field, the value is its own subject, as an email address may be.
    """

    subject: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.subject, str):
            raise RemitError('Give Personal the name of a field, as in Personal("vendor").')

    def __get_pydantic_json_schema__(self, core: CoreSchema, handler: GetJsonSchemaHandler) -> Json:
        if not _is_text(schema := handler(core)):
            raise RemitError(
                "Personal marks text, or a list of it, and not a secret. Declare a number as str. "
                "In a model, mark each field."
            )
        return schema | {MARK: self.subject}


def _is_text(schema: Json) -> bool:
    if "anyOf" in schema:
        return all(map(_is_text, schema["anyOf"]))
    if schema.get("type") == "array":
        return _is_text(schema.get("items", {}))
    return schema.get("type") in ("string", "null") and schema.get("format") != "password"


def checked_marks(tool: str, args: Json, *others: Json) -> bool:
    """Whether the schemas mark anything. Each mark must name a field that could hold a subject."""
    marks = [(field, schema) for schema in (args, *others) for field in marks_of(schema)]
    for field, schema in marks:
        if field and field not in (known := {*args.get("properties", ()), *_fields(schema)}):
            raise RemitError(
                f"{tool}: Personal({field!r}) names no field. "
                f"Choose from {', '.join(sorted(known))}."
            )
    return bool(marks)


def _fields(schema: Json) -> Iterator[str]:
    for model in (schema, *schema.get("$defs", {}).values()):
        yield from model.get("properties", ())
