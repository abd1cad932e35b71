"""What the index keeps of a run: hashed words to compare, and the names to cite."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple
from zlib import crc32

import msgspec

from remit.insight.runs import Outcome, Run, Status, Step

_WORD = re.compile(r"\w+(?:[.@:-]\w+)*")
_DIGIT = re.compile(r"\d")
_IDENTIFIER = re.compile(r"(?=\S*[\d@])\S{1,80}")
_MAX_WORDS = 256
_SHORT_VALUE_CHARS = 40


class Call(msgspec.Struct, array_like=True, frozen=True):
    tool: str
    status: Status
    writes: bool | None
    arguments: list[int]
    returned: int | None
    entities: list[tuple[str, str]]


class Sketch(msgspec.Struct, array_like=True, frozen=True):
    id: str
    name: str
    author: str
    time_ms: int | None
    outcome: Outcome
    finished: bool
    goal: list[int]
    calls: list[Call]
    claims: list[int]

    @property
    def traits(self) -> list[str]:
        """What bears on success whatever the task: who ran it, and how it ended."""
        ending = self.calls[-1].status if self.calls else "no call"
        return [f"author {self.author}"] + [f"ending {ending}"] * self.finished


class Conduct(NamedTuple):
    """What a run did, as sets. Each holds 0, so that two runs that did nothing are alike."""

    tools: set[int]
    arguments: set[int]
    results: set[int]
    claims: set[int]


def sketch(run: Run) -> Sketch:
    goal = _words(run.goal)
    # An answer's wording is the model's own. What it quotes or counts can be right or wrong.
    seen = _words(" ".join(step.result or "" for step in run.steps)) if run.answer else set()
    claims = {w for w in _words(run.answer or "") - goal if w in seen or _DIGIT.search(w)}
    return Sketch(
        run.id,
        run.name,
        f"{run.agent} {run.labels.get('model', '')}",
        run.time_ms,
        run.outcome,
        run.finished,
        _hashes(goal),
        [call_of(step) for step in run.steps],
        _hashes(claims),
    )


def call_of(step: Step) -> Call:
    values = [(name, leaf) for name, value in step.arguments.items() for leaf in _leaves(value)]
    return Call(
        step.tool,
        step.status,
        step.writes,
        _hashes(f"{step.tool} {name} {word}" for name, leaf in values for word in _gist(leaf)),
        None if step.returned is None else hashed(f"{step.tool} {step.returned}"),
        sorted({(name, leaf) for name, leaf in values if _names_something(name, leaf)})[:32],
    )


def conduct(run: Sketch, cut: int | None) -> Conduct:
    """The whole of a run, or only its first `cut` calls."""
    calls = run.calls[:cut]
    done = [call for call in calls if call.status == "ok"]
    counts = Counter(call.tool for call in done)
    return Conduct(
        {0} | {hashed(f"{tool} {nth}") for tool, count in counts.items() for nth in range(count)},
        {0}.union(*(call.arguments for call in done)),
        {0} | {call.returned or 0 for call in calls},
        {0, *run.claims} if cut is None else {0},
    )


def hashed(text: str) -> int:
    return crc32(text.encode(errors="replace"))


def _hashes(words: Iterable[str]) -> list[int]:
    return sorted({hashed(word) for word in words})[:_MAX_WORDS]


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif isinstance(value, float):
        yield f"{value:.15g}"
    elif value is not None:
        yield str(value)


def _gist(value: str) -> Iterable[str]:
    """A short value counts whole; of free text, only the figures."""
    if len(value) < _SHORT_VALUE_CHARS:
        return [value.lower()]
    return filter(_DIGIT.search, _words(value))


def _names_something(name: str, value: str) -> bool:
    if re.search(r"(^|_)ids?$|Ids?$", name):
        return len(value) <= 80
    is_number_or_date = re.fullmatch(r"[-+.:\dTZ]+", value)
    return bool(_IDENTIFIER.fullmatch(value)) and not is_number_or_date
