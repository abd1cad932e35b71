"""What to search for."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from datetime import UTC, date, datetime, timedelta
from typing import get_args

from remit.projections.search.terms import field_term, words_of
from remit.schemas.errors import RemitError
from remit.schemas.operations import Status

OUTCOMES: tuple[str, ...] = get_args(Status)
MAX_TERMS = 32

_PIECE = re.compile(r'(?:[^\s"]|"[^"]*"?)+')
_FIELD = re.compile(r"([^\W\d][\w.]*)=(.*)", re.DOTALL)
_MONTH = re.compile(r"([0-9]{4})-(0[1-9]|1[0-2])")

When = datetime | date | str | None


@dataclass(frozen=True)
class Query:
    """Operations that meet every term. `text` holds words, "quoted words" and FIELD=VALUE.

    `since` counts and `until` does not. `month` is `2026-11`, `last` or `this`. A date, or a time
    with no zone, is in UTC.
    """

    text: str = ""
    _: KW_ONLY
    where: Mapping[str, object] = field(default_factory=dict)
    tool: str | None = None
    agent: str | None = None
    approver: str | None = None
    outcome: str | None = None
    session: str | None = None
    since: When = None
    until: When = None
    month: str | None = None

    def __post_init__(self) -> None:
        if self.outcome and self.outcome not in OUTCOMES:
            raise RemitError(f"{self.outcome!r} is no outcome. Choose from {', '.join(OUTCOMES)}.")
        if sum(len(ways[0]) for _, ways in self.pieces()) > MAX_TERMS:
            raise RemitError(f"A search may have {MAX_TERMS} words and fields.")
        since, until = self.period()
        if since and until and since >= until:
            raise RemitError("The search ends before it begins. `until` itself does not count.")

    def pieces(
        self, names_of: Callable[[str], list[str]] = lambda name: [name]
    ) -> Iterator[tuple[str, list[list[str]]]]:
        """Each as it was given, with the ways to meet it. A way is some terms, all needed."""

        def ways(name: str, value: str) -> list[list[str]]:
            return [[field_term(it, value)] for it in names_of(name.removeprefix("args."))]

        for piece in _PIECE.findall(self.text):
            if named := _FIELD.fullmatch(piece):
                yield piece, ways(named[1], named[2].replace('"', ""))
            elif words := words_of(piece):
                yield piece, [words]
            else:
                raise RemitError(f"{piece!r} has no letter or digit to search for.")
        for name, value in self.where.items():
            yield f"{name}={value}", ways(name, str(value))

    def period(self) -> tuple[datetime | None, datetime | None]:
        if not self.month:
            return _moment(self.since), _moment(self.until)
        if self.since or self.until:
            raise RemitError("Give a month, or else since and until.")
        first = _first_of(self.month)
        return first, (first + timedelta(days=31)).replace(day=1)

    def __str__(self) -> str:
        names = ("tool", "agent", "approver", "outcome", "session")
        parts = [piece for piece, _ in self.pieces()]
        parts += [f"{name} {value}" for name in names if (value := getattr(self, name))]
        bounds = zip(("from", "before"), self.period(), strict=True)
        parts += [f"{word} {at.astimezone(UTC):%Y-%m-%d %H:%M} UTC" for word, at in bounds if at]
        return ", ".join(parts) or "anything"


def _moment(when: When) -> datetime | None:
    if not when:
        return None
    try:
        moment = when if isinstance(when, datetime) else datetime.fromisoformat(str(when))
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        why = f"{when!r} is not a time. Write it as 2026-11-01 or 2026-11-01T14:00+01:00."
        raise RemitError(why) from None


def _first_of(month: str) -> datetime:
    this = datetime.now(UTC).replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    if month in ("this", "last"):
        return this if month == "this" else (this - timedelta(days=1)).replace(day=1)
    if (named := _MONTH.fullmatch(month)) and 1970 <= int(named[1]) < 9999:
        return this.replace(int(named[1]), int(named[2]))
    raise RemitError(f"{month!r} is not a month. Write it as 2026-11, last or this.")
