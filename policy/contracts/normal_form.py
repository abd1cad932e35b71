"""One value for all the ways of spelling it that a JSON Schema can tell of."""

from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal, InvalidOperation
from typing import NamedTuple

from remit.policy.contracts.json_schema import Reading
from remit.schemas.hashing import Json, canonical

_MAX_EXPONENT = 400  # past that, a number is not written out in full


class Misfit(ValueError):
    """A value is not of the shape that its schema promised."""


class _Style(NamedTuple):
    respells: bool = False
    with_nulls: bool = False
    in_utc: bool = False


def completed(value: Json, reading: Reading, *, with_nulls: bool = False) -> Json:
    """The value with its defaults at every depth. Those that are null are there `with_nulls`."""
    return _visit(value, reading, _Style(with_nulls=with_nulls), ())


def normal(value: Json, reading: Reading, *, in_utc: bool = False) -> Json:
    """What is fingerprinted, counted and judged.

    Defaults are filled in, sets sorted and decimals written at their shortest. A null is left out
    where null is the default. A time keeps its zone, which the tool sees, unless `in_utc`.
    """
    return _visit(value, reading, _Style(respells=True, in_utc=in_utc), ())


def number_in(value: Json) -> Decimal | None:
    """A float counts as the digits that JSON shows for it."""
    if type(value) in (int, float, str):
        with suppress(InvalidOperation):
            number = Decimal(str(value))
            return number if number.is_finite() else None
    return None


def digits(number: Decimal, places: int = 0) -> str:
    """Exactly, with no more zeros than it takes to have that many places."""
    if abs(number.adjusted()) > _MAX_EXPONENT and number:
        return str(number)
    whole, _, fraction = f"{number or Decimal(0):f}".partition(".")
    return f"{whole}.{fraction.rstrip('0').ljust(places, '0')}".rstrip(".")


def _visit(value: Json, reading: Reading, style: _Style, filling: tuple[int, ...]) -> Json:
    if not reading.schema:
        return value
    if type(value) is dict:
        return _object(value, reading, style, filling)
    if type(value) is list:
        places = dict(enumerate(reading.places))
        items = [
            _visit(item, places.get(number, reading.items), style, filling)
            for number, item in enumerate(value)
        ]
        return sorted(items, key=canonical) if style.respells and reading.is_set else items
    if style.respells and "decimal" in reading.kinds and "string" not in reading.kinds:
        number = number_in(value)
        return value if number is None else digits(number)
    if style.in_utc and type(value) is str and "date-time" in reading.formats:
        return _in_utc(value)
    return value


def _in_utc(text: str) -> str:
    """As pydantic writes it. A time with no zone is no one moment, and stays as it is."""
    with suppress(ValueError, OverflowError):
        if (moment := datetime.fromisoformat(text.upper())).tzinfo:
            return moment.astimezone(UTC).isoformat().replace("+00:00", "Z")
    return text


def _object(value: Json, reading: Reading, style: _Style, filling: tuple[int, ...]) -> Json:
    """`filling` names the defaults that this is inside, so that a recursive one ends."""
    result, defaults = {}, reading.defaults
    for key, member in value.items():
        if (name := reading.other_names.get(key, key)) != key and value.get(name, member) != member:
            raise Misfit(f"{name} is also given as {key}")
        if not (style.respells and member is None and defaults.get(name, True) is None):
            own = reading.members.get(name) or reading.other_members
            result[name] = _visit(member, own, style, filling)
    for name, default in defaults.items():
        is_wanted = default is not None or style.with_nulls
        if is_wanted and name not in result and id(default) not in filling:
            inside = (*filling, id(default))
            result[name] = _visit(default, reading.members[name], style, inside)
    return result
