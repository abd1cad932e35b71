"""Money: a decimal field whose schema names its currency, counted exactly in its smallest unit."""

import re
from decimal import Decimal

from remit.policy.contracts.normal_form import Misfit, digits, number_in
from remit.schemas.hashing import MAX_INTEGER, Json

_CODE = re.compile(r"[A-Z]{3}")
# ISO 4217. Every other currency has two places.
_PLACES = {
    0: "BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF",
    3: "BHD IQD JOD KWD LYD OMR TND",
    4: "CLF UYW",
}


def is_code(code: object) -> bool:
    return isinstance(code, str) and bool(_CODE.fullmatch(code))


def places_of(code: str) -> int:
    return next((places for places, codes in _PLACES.items() if code in codes), 2)


def minor_units(amount: Json | Decimal, code: str) -> int:
    """Nothing is rounded: a part of a cent is a `Misfit`."""
    number, places = amount if isinstance(amount, Decimal) else number_in(amount), places_of(code)
    if number is not None and number.is_finite() and 0 <= number <= MAX_INTEGER // 10**places:
        whole, _, fraction = digits(number, places).partition(".")
        if len(fraction) == places and (whole + fraction).isdigit():
            return int(whole + fraction)
    raise Misfit(f"an amount of {code} has at most {places} decimal places, and is not negative")
