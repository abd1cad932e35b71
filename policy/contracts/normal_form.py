"""One value for all the ways of spelling it that a JSON Schema can tell of."""

from contextlib import suppress
from decimal import Decimal, InvalidOperation

from remit.policy.contracts.json_schema import Reading
from remit.schemas.hashing import Json, canonical

_MAX_EXPONENT = 400  # past that, a number is not written out in full


class Misfit(ValueError):
    """A value is not of the shape that its schema promised."""


def completed(value: Json, reading: Reading) -> Json:
    """The value with its defaults, at every depth. A default of null is left out."""
    return _visit(value, reading, False, ())


def normal(value: Json, reading: Reading) -> Json:
    """What is fingerprinted, counted and judged.

    Defaults are filled in, sets sorted and decimals written at their shortest. A null is left out
    where null is the default.
    """
    return _visit(value, reading, True, ())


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


def _visit(value: Json, reading: Reading, respell: bool, filling: tuple[int, ...]) -> Json:
    if not reading.schema:
        return value
    if type(value) is dict:
        return _object(value, reading, respell, filling)
    if type(value) is list:
        places = dict(enumerate(reading.places))
        items = [
            _visit(item, places.get(number, reading.items), respell, filling)
            for number, item in enumerate(value)
        ]
        return sorted(items, key=canonical) if respell and reading.is_set else items
    if respell and "decimal" in reading.kinds and "string" not in reading.kinds:
        number = number_in(value)
        return value if number is None else digits(number)
    return value


def _object(value: Json, reading: Reading, respell: bool, filling: tuple[int, ...]) -> Json:
    """`filling` names the defaults that this is inside, so that a recursive one ends."""
    result, defaults = {}, reading.defaults
    for key, member in value.items():
        if (name := reading.other_names.get(key, key)) != key and name in value:
            raise Misfit(f"{name} is also given as {key}")
        if not (respell and member is None and defaults.get(name, True) is None):
            own = reading.members.get(name) or reading.other_members
            result[name] = _visit(member, own, respell, filling)
    for name, default in defaults.items():
        if name not in result and default is not None and id(default) not in filling:
            inside = (*filling, id(default))
            result[name] = _visit(default, reading.members[name], respell, inside)
    return result
