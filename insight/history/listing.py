"""Choosing runs from the index, and adding them up by agent and period."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Self

from remit.insight.history.store import Store
from remit.insight.runs import Outcome, Run
from remit.schemas.errors import RemitError

DAY_MS = 86_400_000
_FIRST_MONDAY_MS = 4 * DAY_MS
_COLUMNS = {"agent": "agent", "task": "task", "outcome": "outcome", "session": "name"}


@dataclass(frozen=True, slots=True)
class Cohort:
    """Runs that meet every term: `agent`, `task`, `outcome`, `session`, `imported` or a label.

    A value may hold `*`. With no terms, it is every run.
    """

    terms: Mapping[str, str] = field(default_factory=dict)
    since_ms: int | None = None
    until_ms: int | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """From words such as `model=gpt-4o,since=2026-03-01`. A time with no zone is in UTC."""
        terms = {}
        for term in filter(str.strip, text.split(",")):
            name, equals, value = term.partition("=")
            if not (equals and name.strip()):
                raise RemitError(f"{term!r} is not NAME=VALUE, as in model=gpt-4o,agent=support.")
            if name.strip() in terms:
                raise RemitError(
                    f"{name.strip()} is given twice, and a run must meet every term. "
                    "For several values, use *, as in model=gpt-*."
                )
            terms[name.strip()] = value.strip()
        since, until = (_time_ms(terms.pop(name, None)) for name in ("since", "until"))
        return cls(terms, since, until)

    def sql(self) -> tuple[str, list[object]]:
        tests, values = ["1"], list[object]()
        for name, value in self.terms.items():
            pattern = value.replace("[", "[[]").replace("?", "[?]")
            if name == "imported":
                tests.append("imported" if _is_yes(value) else "NOT imported")
            elif name in _COLUMNS:
                tests.append(f"{_COLUMNS[name]} GLOB ?")
                values.append(pattern)
            else:
                tests.append(
                    "EXISTS (SELECT 1 FROM json_each(labels) WHERE key = ? AND value GLOB ?)"
                )
                values += [name, pattern]
        for test, bound in (("time_ms >= ?", self.since_ms), ("time_ms < ?", self.until_ms)):
            if bound is not None:
                tests.append(test)
                values.append(bound)
        return f"WHERE {' AND '.join(tests)} ORDER BY time_ms DESC", values


def _is_yes(text: str) -> bool:
    if text.lower() not in ("yes", "true", "1", "no", "false", "0"):
        raise RemitError(f"imported={text} is neither yes nor no. Write imported=yes.")
    return text.lower() in ("yes", "true", "1")


def _time_ms(text: str | None) -> int | None:
    if text is None:
        return None
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise RemitError(f"{text!r} is not a time. Write it as 2026-03-01T14:00.") from None
    return round(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1000)


@dataclass(frozen=True, slots=True)
class Listed:
    """A run without its steps. Unless it is `imported`, its `name` is its session's."""

    id: str
    name: str
    agent: str
    task: str
    time_ms: int | None
    labels: dict[str, str]
    steps: int
    outcome: Outcome
    cost: float | None
    imported: bool


@dataclass(frozen=True, slots=True)
class AgentPeriod:
    """One agent's governed runs that began in one period. A share is None with nothing to count."""

    agent: str
    period_start_ms: int
    runs: int
    writes: int
    """Writes that policy let through or held, and reads that it held."""
    unattended: int
    judged: int
    """Runs on which the app's verifier gave a verdict."""
    passed: int
    cost: float
    tokens: int

    @property
    def unattended_share(self) -> float | None:
        return self.unattended / self.writes if self.writes else None

    @property
    def verified_success(self) -> float | None:
        return self.passed / self.judged if self.judged else None


def listed(store: Store, cohort: Cohort, limit: int, skip: int) -> list[Listed]:
    clauses, values = cohort.sql()
    columns = ", ".join(Listed.__dataclass_fields__)
    rows = store.db.execute(
        f"SELECT {columns} FROM runs {clauses} LIMIT ? OFFSET ?", (*values, limit, skip)
    )
    return [
        Listed(run, name, agent, task, time_ms, json.loads(labels), steps, outcome, cost, bool(i))
        for run, name, agent, task, time_ms, labels, steps, outcome, cost, i in rows
    ]


def choices_for(store: Store, cohort: Cohort) -> str:
    """What its terms could be, for a cohort that is empty."""

    def some(column: str, source: str, *values: str) -> str:
        query = f"SELECT {column} FROM {source} GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 12"
        return ", ".join(sorted(it for (it,) in store.db.execute(query, values) if it))

    labels, hints = "runs, json_each(labels)", []
    for name in sorted(cohort.terms.keys() - {"imported"}):
        if name in _COLUMNS:
            known = some(_COLUMNS[name], "runs")
        elif not (known := some("value", f"{labels} WHERE key = ?", name)):
            return f"Labels: {some('key', labels) or 'none'}."
        hints.append(f"The {name} may be: {known or 'nothing yet'}.")
    return " ".join(hints)


def one_run(store: Store, name: str) -> Run:
    found = store.runs("WHERE id = ?1 OR name = ?1 LIMIT 6", [name])
    if not found and len(name) >= 6:
        found = store.runs("WHERE id > ?1 AND id < ?1 || 'g' LIMIT 6", [name])
    if len(found) > 1:
        choices = ", ".join(f"{run.id[:12]} ({run.task or run.name})" for run in found[:5])
        raise RemitError(f"{name!r} names several runs. Give an id, such as {choices}.")
    if not found:
        newest = ", ".join(run.name or run.id[:12] for run in listed(store, Cohort(), 3, 0))
        raise RemitError(f"No run has the name or id {name!r}. The newest: {newest or 'none yet'}.")
    return found[0]


def first_run_ms(store: Store) -> int | None:
    query = "SELECT time_ms FROM runs WHERE time_ms NOT NULL AND NOT imported ORDER BY 1 LIMIT 1"
    return next((time_ms for (time_ms,) in store.db.execute(query)), None)


def period_start(time_ms: int, period_ms: int) -> int:
    return time_ms - (time_ms - _FIRST_MONDAY_MS) % period_ms


def agent_periods(store: Store, period_ms: int, since_ms: int) -> list[AgentPeriod]:
    rows = store.db.execute(
        "SELECT agent, time_ms - (time_ms - ?) % ?, count(*), sum(writes), sum(unattended), "
        "count(verified), coalesce(sum(verified), 0), total(cost), CAST(total(tokens) AS INT) "
        "FROM runs WHERE time_ms >= ? AND NOT imported GROUP BY 1, 2 ORDER BY 1, 2",
        (_FIRST_MONDAY_MS, period_ms, since_ms),
    )
    return [AgentPeriod(*row) for row in rows]
