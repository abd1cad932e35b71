"""Moments and time zones, and how policy is shown them."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

from remit.schemas.errors import Refusal, RefusalError
from remit.schemas.hashing import Json

DATETIME = {"type": "Extension", "name": "datetime"}
WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
LOCAL = {
    "type": "Record",
    "attributes": {"date": DATETIME, "weekday": {"type": "String"}}
    | {name: {"type": "Long"} for name in ("month", "day", "hour", "minute")},
}

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def zone_named(name: str, refusal: Refusal = Refusal.INVALID_POLICY) -> tzinfo:
    try:
        return UTC if name == "UTC" else ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        why = f"{name[:80]!r} is not a time zone; give an IANA name, such as America/New_York"
        raise RefusalError(refusal, why) from None


def moment_at(time_ms: int, zone: tzinfo = UTC) -> datetime:
    return (_EPOCH + timedelta(milliseconds=time_ms)).astimezone(zone)


def dated(text: str) -> Json:
    """A value of the type `DATETIME`, from a date or a time in ISO 8601."""
    return {"__extn": {"fn": "datetime", "arg": text}}


def dated_at(time_ms: int) -> Json:
    return dated(moment_at(time_ms).isoformat(timespec="milliseconds"))


@lru_cache(maxsize=1)  # the decisions of one turn share their time
def clock_at(now_ms: int, zone: tzinfo) -> Mapping[str, Json]:
    """`context.now` and `context.local`."""
    at = moment_at(now_ms, zone)
    day = {"date": dated(at.date().isoformat()), "weekday": WEEKDAYS[at.weekday()]}
    local = day | {"month": at.month, "day": at.day, "hour": at.hour, "minute": at.minute}
    return {"now": dated_at(now_ms), "local": local}


def in_cedars_syntax(text: str) -> str | None:
    """A date stands for its midnight in UTC. A time with no zone is no one moment: None."""
    try:
        moment = datetime.fromisoformat(text.upper())
        if len(text) == len("2026-01-01") and not moment.tzinfo:
            return moment.date().isoformat()
        utc = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else None
    except (ValueError, OverflowError):
        return None
    return utc.isoformat(timespec="milliseconds") + "Z" if utc else None
