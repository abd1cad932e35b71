"""`context.now` and `context.local`, as unknowns.

A proof holds for any offset from UTC, and any month and day. Only an example keeps to the calendar.
"""

from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import cache
from itertools import groupby

from remit.apps.prove.extensions import DAY_MS, milliseconds
from remit.apps.prove.fields import YEAR_9999_MS
from remit.apps.prove.solver import Problem
from remit.apps.prove.terms import Term, all_of, any_of, implies, literal, same, within
from remit.apps.prove.values import Member, Record, Scalar
from remit.policy.contracts.times import LOCAL, WEEKDAYS

_EXAMPLE_DAYS = 730
_THURSDAY = WEEKDAYS.index("thu")  # 1970-01-01


def now_in(problem: Problem) -> Scalar:
    problem.know(within(0, now := problem.unknown("Int"), YEAR_9999_MS - DAY_MS))
    tomorrow_ms = milliseconds(datetime.combine(date.today(), time())) + DAY_MS
    problem.wish(f"(>= {now} {tomorrow_ms})", f"(< {now} {tomorrow_ms + 7 * DAY_MS})")
    return Scalar("datetime", now)


def local_in(problem: Problem, now: Scalar, zone: tzinfo) -> Record:
    month, day, offset = (problem.unknown("Int") for _ in range(3))
    problem.know(same(offset, "0") if zone is UTC else within(-DAY_MS, offset, DAY_MS))

    def divided(term: Term, by: int) -> tuple[Term, Term]:
        whole, rest = problem.unknown("Int"), problem.unknown("Int")
        problem.know(all_of(same(term, f"(+ (* {by} {whole}) {rest})"), within(0, rest, by - 1)))
        return whole, rest

    def wish_for_a_real_day() -> None:
        real = (
            all_of(
                within(first, days, last),
                same(month, str(its_month)),
                same(day, f"(- {days} {day_0})"),
                same(offset, literal(offset_ms)),
            )
            for first, last, its_month, day_0, offset_ms in _stretches(zone, date.today())
        )
        problem.wish(any_of(*real), rank=0)

    def member(name: str) -> Scalar:
        if name == "weekday":
            weekday, word = divided(f"(+ {days} {_THURSDAY})", 7)[1], problem.unknown("String")
            for number, each in enumerate(WEEKDAYS):
                problem.know(implies(same(weekday, str(number)), same(word, literal(each))))
            return Scalar("String", word)
        if name == "date":
            return Scalar("datetime", f"(* {days} {DAY_MS})")
        if name in ("month", "day"):
            problem.know(all_of(within(1, month, 12), within(1, day, 31)))
            wish_for_a_real_day()
        return Scalar("Long", {"month": month, "day": day, "hour": hour, "minute": minute}[name])

    minutes, _ = divided(f"(+ {now.term} {offset})", 60_000)
    hours, minute = divided(minutes, 60)
    days, hour = divided(hours, 24)
    if zone is not UTC:
        wish_for_a_real_day()
    return Record(LOCAL["attributes"], lambda name: Member(member(name)))


@cache
def _stretches(zone: tzinfo, today: date) -> list[tuple[int, int, int, int, int]]:
    """Runs of days with one month and one offset: first, last, month, its day 0, and the offset."""

    def number(day: date) -> int:
        return (day - date(1970, 1, 1)).days

    def terms(day: date) -> tuple[int, int, set[int]]:
        offsets = (datetime.combine(day, at, zone).utcoffset() for at in (time.min, time.max))
        in_ms = {it // timedelta(milliseconds=1) for it in offsets if it is not None}
        return day.month, number(day) - day.day, in_ms

    days = (today + timedelta(ahead) for ahead in range(_EXAMPLE_DAYS))
    runs = ((key, list(map(number, run))) for key, run in groupby(days, terms))
    return [(run[0], run[-1], m, zero, min(ms)) for (m, zero, ms), run in runs if len(ms) == 1]
