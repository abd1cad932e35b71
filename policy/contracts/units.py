"""What a stored number counts, so that a human reads and types it in one and the same unit."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from remit.schemas.control import ToolSpec
from remit.schemas.errors import RemitError

_AMOUNT = re.compile(r"(-?(?:\d{1,15}|\d{1,3}(?:,\d{3}){1,4}))(?:\.(\d{1,15}))?", re.ASCII)


class Unit(NamedTuple):
    """The stored number counts parts called `part`, and 10 ** `places` of them make a whole."""

    part: str = ""
    places: int = 0

    def write(self, count: int) -> str:
        whole, parts = divmod(abs(count), 10**self.places)
        return f"{'-' * (count < 0)}{whole:,}" + f".{parts:0{self.places}}" * bool(self.places)

    def read(self, text: str) -> int:
        """The reverse of `write`. Nothing is rounded, and 450,00 or 450.000 is not guessed at."""
        found = _AMOUNT.fullmatch(text.strip())
        if not found or len(found[2] or "") > self.places:
            like = "an amount such as 1,250." + "0" * self.places
            raise RemitError(f"{text[:20]!r} is not {like if self.places else 'a whole number'}.")
        return int(found[1].replace(",", "") + (found[2] or "").ljust(self.places, "0"))


PLAIN = Unit()


def unit_of(field: str) -> Unit:
    """Of a whole-number argument or fact. All that Remit knows of units is here."""
    return Unit("cents", 2) if field.endswith("cents") else PLAIN


def title_of(field: str) -> str:
    """A field's name for a human, less the unit, since its value is not written in that."""
    spaced = field.removesuffix(unit_of(field).part).replace("_", " ").strip()
    return spaced[:1].upper() + spaced[1:] or "Amount"


def money_field(tools: Iterable[ToolSpec]) -> str:
    """A field in the unit of a budget's money, or none if the tools' costs differ in unit."""
    fields = {unit_of(tool.cost): tool.cost for tool in tools if tool.cost}
    return fields.popitem()[1] if len(fields) == 1 else ""
