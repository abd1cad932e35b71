"""Rules marked `@wait`: a `forbid` that makes a call wait, where another would deny it.

Only Cedar can say when such a rule stops applying, so it is asked about later times, with all
else in the context as it is now. The answer only sets a timer: the call is judged afresh then.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from datetime import tzinfo

from remit.policy.cedar.answers import EVALUATION_ERROR, Answer, Judgement, Rule, Wait
from remit.policy.cedar.dates import as_datetimes
from remit.policy.cedar.expressions import paths_in, whole_numbers_in
from remit.policy.contracts.times import clock_at, moment_at
from remit.schemas.errors import Refusal, require
from remit.schemas.hashing import Json

MINUTE_MS, HOUR_MS, DAY_MS = 60_000, 3_600_000, 86_400_000
LOOK_AHEAD_MS = 7 * DAY_MS
MAX_SEARCH_WORK = 200_000

_DURATION = re.compile(r"([1-9][0-9]{0,3})([mhd])")
_UNITS_MS = {"m": MINUTE_MS, "h": HOUR_MS, "d": DAY_MS}

Ask = Callable[[dict[str, Json]], Answer]  # given what to replace in the context


def waits_among(statements: dict[str, Json]) -> dict[str, Json]:
    return {n: rule for n, rule in statements.items() if "wait" in rule.get("annotations", {})}


def longest_wait_ms(name: str, rule: Json) -> int:
    why = f"@wait goes on a forbid, and {name} is a permit; forbid the times to wait out"
    require(rule["effect"] == "forbid", Refusal.INVALID_POLICY, why)
    found = _DURATION.fullmatch(rule["annotations"]["wait"] or "7d")
    why = f'in {name}, @wait takes the longest wait, such as "90m", "12h" or "30d"'
    require(found, Refusal.INVALID_POLICY, why)
    assert found
    return int(found[1]) * _UNITS_MS[found[2]]


def reads_clock(rule: Json) -> bool:
    return any(path[:1] in ((), ("now",), ("local",)) for path in paths_in(rule))


class Waits:
    def __init__(self, statements: dict[str, Json], zone: tzinfo) -> None:
        paths = set(paths_in(statements))
        self._zone = zone
        self._reads_now = not paths.isdisjoint({(), ("now",)})
        self._minutes = {0}  # past the hour, at which `context.local` may change the answer
        if not paths.isdisjoint({(), ("local",), ("local", "minute")}):
            self._minutes |= {(n + d) % 60 for n in whole_numbers_in(statements) for d in (0, 1)}

    def judged(self, go: Judgement, ask: Ask, now_ms: int) -> Judgement:
        """For a call that every other rule permits. Each question is as much work as that was."""
        answer, asked, work = ask({}), 1, go.work
        if answer.allowed:
            return go
        if (rule := answer.rules[0]).name == EVALUATION_ERROR:
            return Judgement("deny", rule.name, rule.reason, work=go.work + work)

        def is_lifted(time_ms: int) -> bool:
            nonlocal asked
            asked += 1
            return ask(as_datetimes(dict(clock_at(time_ms, self._zone)))).allowed

        until_ms, reached_ms = None, now_ms
        may_lift = all(it.reads_clock for it in answer.rules)
        for time_ms in self._times_after(now_ms) if may_lift else ():
            if is_lifted(time_ms):
                between = range(reached_ms + 1, time_ms) if self._reads_now else range(0)
                until_ms = time_ms - len(between) + bisect_left(between, True, key=is_lifted)
                break
            reached_ms = time_ms
            if asked * work > MAX_SEARCH_WORK:
                break
        longest_ms = max(it.longest_wait_ms for it in answer.rules)
        wait = Wait(until_ms, until_ms or max(reached_ms, now_ms + HOUR_MS), longest_ms)
        reason = self._reason(rule, until_ms)
        return Judgement("hold", rule.name, reason, work=go.work + asked * work, wait=wait)

    def _times_after(self, now_ms: int) -> Iterator[int]:
        """The first instant of each stretch in which `context.local` gives one answer.

        With `context.now`, also the last: a wait may end at 16:30 on a day that closes at 17:00.
        """
        minute_ms = now_ms - now_ms % MINUTE_MS
        while minute_ms < now_ms + LOOK_AHEAD_MS:
            minute = moment_at(minute_ms, self._zone).minute
            minute_ms += min((it - minute - 1) % 60 + 1 for it in self._minutes) * MINUTE_MS
            yield from (minute_ms - 1, minute_ms) if self._reads_now else (minute_ms,)

    def _reason(self, rule: Rule, until_ms: int | None) -> str:
        until = "the rule no longer applies"
        if until_ms:
            until = f"{moment_at(until_ms, self._zone):%a %Y-%m-%d %H:%M %Z}"
        return f"{rule.reason} It waits until {until}.".lstrip()
