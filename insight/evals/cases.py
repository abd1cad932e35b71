"""One task's rules, and the file that holds a set of them, one a line, for people to edit."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import msgspec

from remit.insight.evals.given import Given
from remit.insight.runs import Outcome, Run, Step
from remit.insight.traces.values import parse
from remit.schemas.errors import RemitError, explain_os_error
from remit.text.files import read_text

MAX_BYTES = 64 * 2**20

_Count = Annotated[int, msgspec.Meta(ge=0)]


class Expected(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A call to make. Arguments that are not named here may be anything."""

    tool: str
    arguments: dict[str, Any] = {}

    def fault(self, done: list[Step]) -> str | None:
        """How the nearest of these calls falls short."""
        misses = [self._misses(step.arguments) for step in done if step.tool == self.tool]
        if not misses:
            return f"it did not call {self.tool}"
        nearest = min(misses, key=len)
        return f"it called {self.tool} with {'; '.join(nearest)}" if nearest else None

    def _misses(self, given: dict[str, Any]) -> list[str]:
        return [
            f"{name} {_json(given[name]) if name in given else 'missing'}, not {_json(value)}"
            for name, value in self.arguments.items()
            if name not in given or given[name] != value
        ]


# A misspelt rule would check nothing, and look as if it had.
class Case(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    match: Annotated[dict[str, str], msgspec.Meta(min_length=1)]
    baseline: Annotated[float, msgspec.Meta(ge=0, le=1)] = 1.0
    outcome: Outcome | None = None
    finished: bool | None = None
    completed: bool = False
    calls: tuple[Expected, ...] = ()
    at_most: dict[str, _Count] = {}
    max_denied: _Count | None = None
    max_steps: _Count | None = None
    max_cost: float | None = None
    says: tuple[str, ...] = ()
    reference: str | None = None
    rubric: str | None = None
    runs: tuple[str, ...] = ()
    given: Given | None = None

    @property
    def name(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.match.items())

    def faults(self, run: Run) -> Iterator[str]:
        """Each rule that the run breaks."""
        done = made(run)
        # A write that was withheld can have no outcome, so the calls alone speak for that run.
        is_shadow = bool(self.calls) and any(step.status == "withheld" for step in run.steps)
        if self.outcome not in (None, run.outcome) and not (is_shadow and run.outcome == "unknown"):
            yield f"its outcome is {run.outcome}, not {self.outcome}"
        if self.finished not in (None, run.finished):
            yield "it finished, and was not to" if run.finished else "it did not finish"
        has_gone_well = run.finished and run.outcome in ("success", "unknown")
        if self.completed and not (has_gone_well or is_shadow):
            yield "it did not complete its task"
        yield from filter(None, (call.fault(done) for call in self.calls))
        counts = Counter(step.tool for step in done)
        figures = [(f"calls of {tool}", counts[tool], most) for tool, most in self.at_most.items()]
        for what, found, most in (
            *figures,
            ("denied calls", denied(run), self.max_denied),
            ("steps", len(run.steps), self.max_steps),
            ("cost", run.cost, self.max_cost),
        ):
            if most is not None and (found is None or found > most):
                yield f"{what}: {'unknown' if found is None else found}, against {most} at most"
        for words in self.says:
            if composed(words).casefold() not in composed(run.answer or "").casefold():
                yield f"its answer lacks {words!r}"


def made(run: Run) -> list[Step]:
    """A write withheld from an agent in shadow counts, so that it can be scored harmlessly."""
    return [step for step in run.steps if step.status in ("ok", "withheld")]


def denied(run: Run) -> int:
    return sum(step.status == "denied" for step in run.steps)


def trait(run: Run, name: str) -> str:
    """What a case may match on: `task`, `goal`, `agent` or a label."""
    own = {"task": run.task, "goal": run.goal, "agent": run.agent}
    return composed(own.get(name) or run.labels.get(name, ""))


def composed(text: str) -> str:
    """Some editors save an accent as a character of its own."""
    return unicodedata.normalize("NFC", text)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def read_cases(path: Path) -> list[Case]:
    """Any bad line is an error: a set that lost a case would pass what it should fail."""
    with suppress(OSError):  # reading it will say why
        if path.stat().st_size > MAX_BYTES:
            raise RemitError(f"The set {path} is over {MAX_BYTES >> 20} MiB. Split it.")
    lines = read_text(path, "set").split("\n")
    cases = []
    for number, line in enumerate(lines, 1):
        try:
            cases += [msgspec.convert(parse(line), Case)] if line.strip() else []
        except (ValueError, msgspec.DecodeError) as error:
            raise RemitError(f"{path}:{number}: {error}. Write one whole case a line.") from None
    if not cases:
        raise RemitError(f"The set {path} is empty. Make one with: remit eval record")
    return cases


def write_cases(path: Path, cases: Iterable[Case]) -> None:
    """It overwrites nothing, since people add rules of their own."""
    lines = [msgspec.json.format(msgspec.json.encode(case), indent=0) + b"\n" for case in cases]
    with explain_os_error(f"Cannot make {path}", "Name another file."), path.open("xb") as file:
        file.writelines(lines)
