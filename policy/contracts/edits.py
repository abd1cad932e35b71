"""What a human typed, as the value that they meant. The schema says how to read it."""

from dataclasses import dataclass
from typing import Literal

from remit.policy.contracts.json_schema import Reading
from remit.policy.contracts.units import PLAIN, Unit
from remit.schemas.errors import RefusalError, RemitError
from remit.schemas.hashing import Json, parse
from remit.text.display import literal

Kind = Literal["text", "whole", "json"]


@dataclass(frozen=True, slots=True)
class Notation:
    """How one value is written for a human to change, and read back."""

    kind: Kind
    unit: Unit = PLAIN
    is_nullable: bool = False

    def write(self, value: Json) -> str:
        if self.kind == "json":
            return literal(value)
        if value is None:
            return ""
        return self.unit.write(value) if self.kind == "whole" else str(value)

    def read(self, text: str) -> Json:
        if self.is_nullable and not text:
            return None
        if self.kind == "json":
            return _json_or_text(text)
        if self.kind == "text":
            return text
        return None if self.is_nullable and text == "null" else self.unit.read(text)


def notation_of(reading: Reading, value: Json = None, unit: Unit = PLAIN) -> Notation:
    """Where the schema allows several types, the present `value` chooses among them."""
    kinds, is_nullable = reading.kinds - {"null"}, "null" in reading.kinds
    if isinstance(value, str) or (value is None and kinds and kinds <= {"string", "decimal"}):
        return Notation("text", is_nullable=is_nullable)
    is_whole = type(value) is int and (unit != PLAIN or kinds == {"integer"})
    if is_whole or (value is None and kinds == {"integer"}):
        return Notation("whole", unit, is_nullable)
    return Notation("json", is_nullable=is_nullable)


def read_as(name: str, notation: Notation, text: str) -> Json:
    try:
        return notation.read(text)
    except RemitError as error:
        raise RemitError(f"{name}: {error}") from None


def _json_or_text(text: str) -> Json:
    """What is not JSON is left for the schema to refuse, which can say what it wanted."""
    try:
        return parse(text.encode())
    except (RefusalError, ValueError):
        return text
