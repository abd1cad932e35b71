"""Showing Cedar a number that its `decimal` cannot hold: a fifth place, or a size past 9e14.

Cedar can only compare decimals. So such a number is replaced by the next decimal below or above
it, provided that every comparison, with the policy's numbers and the call's others, comes out as
it would for the true value. Where both neighbours are taken, it is replaced by a record, which
equals no decimal, and which makes a rule that asks which is larger fail.
"""

from collections.abc import Iterator
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

from remit.policy.cedar.expressions import converted
from remit.policy.contracts.cedar_types import decimal
from remit.schemas.hashing import Json

_STEP = Decimal("0.0001")
_LEAST, _MOST = Decimal(f"{-(2**63)}e-4"), Decimal(f"{2**63 - 1}e-4")
_EXACT = Context(prec=28)  # whatever an app has made of the default context


def fitted(context: Json, literals: frozenset[Decimal]) -> Json:
    """`literals` are the decimals that the policy names."""
    numbers = set(_numbers_in(context))
    unheld = sorted(number for number in numbers if number not in _neighbours(number))
    if not unheld:
        return context
    taken, stand_ins = numbers | literals, dict[Decimal, Json]()
    for number in unheld:
        if free := [each for each in _neighbours(number) if each not in taken]:
            stand_ins[number] = decimal(f"{free[0]:f}")
        else:
            stand_ins[number] = {"digits": str(number)}
        taken.update(free[:1])
    return converted(context, "decimal", lambda text: stand_ins.get(Decimal(text), decimal(text)))


def _neighbours(number: Decimal) -> list[Decimal]:
    within = max(_LEAST, min(number, _MOST))
    return [within.quantize(_STEP, way, _EXACT) for way in (ROUND_FLOOR, ROUND_CEILING)]


def _numbers_in(value: Json) -> Iterator[Decimal]:
    if type(value) is dict and "__extn" in value:
        if value["__extn"]["fn"] == "decimal":
            yield Decimal(value["__extn"]["arg"])
    elif type(value) in (dict, list):
        for member in value.values() if type(value) is dict else value:
            if type(member) in (dict, list):
                yield from _numbers_in(member)
