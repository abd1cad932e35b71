"""Cedar's decimals, datetimes and durations. A moment or a span is a number of milliseconds."""

import re
from datetime import UTC, datetime, timedelta
from fractions import Fraction

from remit.apps.prove.terms import NotProved, Term, choice, literal
from remit.apps.prove.values import Scalar

DAY_MS = 86_400_000
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
CONSTRUCTORS = ("decimal", "datetime", "duration")

_UNITS_MS = {"d": DAY_MS, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}


def _whole(unit: str) -> str:
    """Cedar rounds towards zero, and SMT-LIB downwards."""
    size = _UNITS_MS[unit]
    return choice("(< {0} 0)", f"(- (div (- {{0}}) {size}))", f"(div {{0}} {size})")


# Each method's operands, its result, and its formula.
METHODS: dict[str, tuple[tuple[str, ...], str, Term]] = {
    "lessThan": (("decimal", "decimal"), "Boolean", "(< {0} {1})"),
    "lessThanOrEqual": (("decimal", "decimal"), "Boolean", "(<= {0} {1})"),
    "greaterThan": (("decimal", "decimal"), "Boolean", "(> {0} {1})"),
    "greaterThanOrEqual": (("decimal", "decimal"), "Boolean", "(>= {0} {1})"),
    "offset": (("datetime", "duration"), "datetime", "(+ {0} {1})"),
    "durationSince": (("datetime", "datetime"), "duration", "(- {0} {1})"),
    "toDate": (("datetime",), "datetime", f"(* {DAY_MS} (div {{0}} {DAY_MS}))"),
    "toTime": (("datetime",), "duration", f"(mod {{0}} {DAY_MS})"),
    "toMilliseconds": (("duration",), "Long", "{0}"),
    "toSeconds": (("duration",), "Long", _whole("s")),
    "toMinutes": (("duration",), "Long", _whole("m")),
    "toHours": (("duration",), "Long", _whole("h")),
    "toDays": (("duration",), "Long", _whole("d")),
}


def constructed(kind: str, text: str) -> Scalar:
    """From a literal, which Cedar's validator has passed."""
    try:
        if kind == "decimal":
            return Scalar(kind, literal(Fraction(text)))
        if kind == "datetime":
            return Scalar(kind, literal(milliseconds(datetime.fromisoformat(text))))
    except (ValueError, OverflowError):
        raise NotProved(f"the encoding cannot read that {kind}") from None
    size = sum(int(n) * _UNITS_MS[unit] for n, unit in re.findall(r"(\d+)(ms|[dhms])", text))
    return Scalar(kind, literal(-size if text.startswith("-") else size))


def milliseconds(moment: datetime) -> int:
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) // timedelta(milliseconds=1)
