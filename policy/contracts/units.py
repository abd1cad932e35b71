"""What a stored number counts, so that a human reads and types it in one and the same unit."""

import json
import re
from collections.abc import Iterable
from typing import NamedTuple

from remit.policy.contracts.currencies import is_code, minor_units, places_of
from remit.policy.contracts.json_schema import Reading
from remit.policy.contracts.normal_form import Misfit
from remit.schemas.control import ToolSpec
from remit.schemas.errors import RemitError
from remit.schemas.hashing import Json

_AMOUNT = re.compile(r"(-?(?:\d{1,15}|\d{1,3}(?:,\d{3}){1,4}))(?:\.(\d{1,15}))?", re.ASCII)


class Unit(NamedTuple):
    """The stored number counts parts called `part`, and 10 ** `places` of them make a whole."""

    part: str = ""
    places: int = 0
    currency: str = ""

    def show(self, count: int) -> str:
        return f"{self.write(count)} {self.currency}".rstrip()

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


def unit_of(field: str, currency: str = "") -> Unit:
    """Of a whole-number argument or fact, or of money as Remit counts it."""
    if currency:
        return Unit("", places_of(currency), currency)
    return Unit("cents", 2) if field.endswith("cents") else PLAIN


def title_of(field: str) -> str:
    """A field's name for a human, less the unit, since its value is not written in that."""
    spaced = field.removesuffix(unit_of(field).part).replace("_", " ").strip()
    return spaced[:1].upper() + spaced[1:] or "Amount"


def money_text(amount: Json, currency: str) -> str:
    """As in `1,250.00 USD`, or empty for what is no amount of that currency."""
    try:
        return unit_of("", currency).show(minor_units(amount, currency))
    except Misfit:
        return ""


def declared_currency(tool: ToolSpec, path: str) -> str:
    """Of a field that is always in the same one."""
    name = path.removeprefix("facts.")
    schema = tool.args_schema if name == path else tool.facts_schema
    field = Reading(json.loads(schema or "{}")).members.get(name)
    return str(field.currency) if field and is_code(field.currency) else ""


def cost_unit(tools: Iterable[ToolSpec]) -> Unit | None:
    """That of a budget's money. It is None if the tools' costs differ in unit."""
    units = {unit_of(it.cost, declared_currency(it, it.cost)) for it in tools if it.cost}
    return None if len(units) > 1 else next(iter(units), PLAIN)
