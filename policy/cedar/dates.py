"""Showing Cedar a date. In a call's context, each is still spelt as the tool gets it.

Before the switch, a date was a String. A policy from then is given that same String, so each of
its rules means just what it did.
"""

from remit.policy.cedar.expressions import converted
from remit.policy.contracts.cedar_types import STRING
from remit.policy.contracts.times import DATETIME, dated, in_cedars_syntax
from remit.schemas.hashing import Json


def as_datetimes(context: Json) -> Json:
    """What is no one moment equals no datetime, and a rule that asks which is later fails."""
    return converted(context, "datetime", _datetime)


def as_strings(context: Json) -> Json:
    return converted(context, "datetime", str)


def with_string_dates(kind: Json) -> Json:
    """The type of what `as_strings` gives."""
    if not isinstance(kind, dict):
        return kind
    if DATETIME.items() <= kind.items():
        return {key: value for key, value in kind.items() if key == "required"} | STRING
    return {key: with_string_dates(value) for key, value in kind.items()}


def _datetime(text: str) -> Json:
    return dated(exact) if (exact := in_cedars_syntax(text)) else {"json": text}
