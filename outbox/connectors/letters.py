"""A notice in words for a human, with the link to its card. Each value keeps to one line."""

import re
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import urlencode

from remit.outbox.connectors.channels import Notice
from remit.schemas.errors import RemitError
from remit.text.display import printable

_CONSOLE = re.compile(r"(https?://[\w.:\[\]-]+(?:/[\w.~%-]+)*?)(?:/console)?/?", re.ASCII)
_HEADLINES = {
    "pending": "{tool} needs approval",
    "ambiguous": "{tool} may or may not have happened",
    "escalated": "{tool} cannot go on without an operator",
    "duplicate": "{tool} took effect more than once",
    "overdue": "{tool} has not been confirmed in time",
    "bounced": "{tool} has bounced",
    "stopped": "Task {task} has stopped",
}
_OUTCOMES = {
    "expired": "{tool} expired unanswered",
    "failed": "{tool} failed",
    "permitted": "{tool} no longer needs approval",
}


class Letter(NamedTuple):
    headline: str
    rows: list[tuple[str, str]]
    link: str


def checked_console(url: str) -> str:
    if not (isinstance(url, str) and (found := _CONSOLE.fullmatch(url.strip()))):
        raise RemitError(
            "console is the address at which approvers reach Remit, such as "
            "https://remit.example.com, with no password or query."
        )
    return found[1]


def link_to(console: str, notice: Notice) -> str:
    """It holds no credential. Whoever follows it signs in, and then lands on the card."""
    page = "inbox/answered" if notice["kind"] in ("answered", "bounced") else "inbox"
    return f"{console}/console/{page}?{urlencode({'key': notice['key']})}"


def letter_of(notice: Notice, console: str) -> Letter:
    outcome, values = notice.get("outcome"), notice.get("values", {})
    headline = _HEADLINES.get(notice["kind"], "{tool} needs an operator")
    if outcome:
        headline = _OUTCOMES.get(outcome, "{tool} was {outcome}")
    headline = "Reminder: " * (bool(notice.get("reminder")) and not outcome) + headline
    rows = [
        *((field.removeprefix("facts."), value) for field, value in values.items()),
        ("Needs", notice.get("needs")),
        ("Standing in", _names(notice.get("stand_ins", ())) if not outcome else ""),
        ("Approved by", _names(notice.get("approved_by", ()))),
        ("By", _names(notice.get("by", ()))),
        ("Why", notice.get("reason") or notice.get("cause")),
        ("Rule", notice.get("rule") if outcome in (None, "denied") else ""),
        ("Agent", notice["agent"]),
        ("Session", notice["session"]),
        ("Expires", _moment(notice["expires_ms"]) if "expires_ms" in notice else ""),
    ]
    return Letter(
        printable(f"{headline.format_map(notice)} ({notice['key'][:8]})"),
        [(printable(name), printable(text)) for name, text in rows if text],
        link_to(console, notice),
    )


def _names(actors: list[str]) -> str:
    return " and ".join(actor.removeprefix("human:") for actor in actors)


def _moment(time_ms: int) -> str:
    return f"{datetime.fromtimestamp(time_ms / 1000, UTC):%Y-%m-%d %H:%M} UTC"
