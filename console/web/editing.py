"""Values as a form's fields, and back. The tool's schema says what each field takes."""

import re
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple

from remit.policy.contracts.contract import Contract
from remit.policy.contracts.edits import Notation, notation_of, read_as
from remit.policy.contracts.json_schema import Reading
from remit.policy.contracts.units import title_of, unit_of
from remit.schemas.hashing import Json
from remit.storage.secret_fields import HIDDEN, has_secrets
from remit.text.display import literal

Form = Mapping[str, str]

# A browser would change a NUL or a CR, and the rest would reorder the text around them.
_UNFIT_FOR_A_FIELD = re.compile(r"[\0\r\u202a-\u202e\u2066-\u2069]")


@dataclass(frozen=True, slots=True)
class Field:
    """`text` is the value as the form first shows it. `choices` are by their text."""

    path: tuple[str, ...]
    description: str
    notation: Notation
    choices: Mapping[str, Json]
    is_required: bool
    text: str
    line_end: str

    @property
    def name(self) -> str:
        return literal(self.path).encode().hex()  # a key may hold anything, and a form's may not

    @property
    def label(self) -> str:
        return " \N{RIGHTWARDS ARROW} ".join(map(title_of, self.path))

    def typed(self, form: Form) -> str:
        return form.get(self.name, self.text).replace("\r\n", "\n")

    def value_of(self, text: str) -> Json:
        if text in self.choices:
            return self.choices[text]
        return read_as(self.label, self.notation, text.replace("\n", self.line_end))


def argument_fields(tool: Contract, args: Json) -> list[Field]:
    """With an empty one for each argument that the agent left out."""
    return list(_members((), tool.reading, args)) if isinstance(args, dict) else []


def result_fields(tool: Contract) -> list[Field]:
    reading = tool.results.reading
    return list(_fields(("result",), reading, {} if reading.is_record else None, is_required=False))


def _members(path: tuple[str, ...], reading: Reading, values: Json) -> Iterator[Field]:
    for name in reading.members | values:
        member = reading.members.get(name, reading.other_members)
        yield from _fields((*path, name), member, values.get(name), reading.requires(name))


def _fields(
    path: tuple[str, ...], reading: Reading, value: Json, is_required: bool
) -> Iterator[Field]:
    if isinstance(value, dict) and reading.is_record:
        yield from _members(path, reading, value)
        return
    if has_secrets(reading.schema) or HIDDEN in literal(value):
        return  # what was typed there would be logged in the clear
    notation, line_end = notation_of(reading, value, unit_of(path[-1])), "\n"
    text = "" if value is None else notation.write(value)
    if "\r" in text and text.count("\r") == text.count("\r\n") == text.count("\n"):
        text, line_end = text.replace("\r\n", "\n"), "\r\n"
    if _UNFIT_FOR_A_FIELD.search(text):
        notation, line_end = Notation("json"), "\n"
        text = _UNFIT_FOR_A_FIELD.sub(lambda it: f"\\u{ord(it[0]):04x}", literal(value))
    choices = {"" if it is None else notation.write(it): it for it in reading.choices}
    description = reading.schema.get("description", "") if isinstance(reading.schema, dict) else ""
    yield Field(path, description, notation, choices, is_required, text, line_end)


def filled(values: Json, fields: list[Field], form: Form) -> Json:
    """A field left as it was shown keeps its exact value."""
    result = deepcopy(values)
    for field in fields:
        if (text := field.typed(form)) == field.text:
            continue
        *outer, name = field.path
        within = result
        for step in outer:
            within = within.setdefault(step, {})
        can_be_empty = field.notation.kind == "text" or field.notation.is_nullable
        if text or can_be_empty or field.is_required:
            within[name] = field.value_of(text)
        else:
            del within[name]
    return result


class Change(NamedTuple):
    field: Field
    before: str
    after: str


def changes(tool: Contract, before: Json, after: Json) -> list[Change]:
    """Written from the values that would be sent, and not from what was typed."""
    after, found = tool.completed(after), []
    for field in argument_fields(tool, before):
        old, new = _at(before, field.path), _at(after, field.path)
        if literal(old) != literal(new):
            found.append(Change(field, _written(field, old), _written(field, new)))
    return found


def _at(values: Json, path: tuple[str, ...]) -> Json:
    for step in path:
        values = values.get(step)
    return values


def _written(field: Field, value: Json) -> str:
    return "" if value is None else field.notation.write(value)
