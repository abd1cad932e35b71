"""An app whose tools answer from a recording. None of the real tools' functions is ever called."""

import copy
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, cast

from remit.apps.app import App
from remit.apps.domains import DomainTool
from remit.apps.operation import Operation
from remit.apps.signatures import Callback
from remit.apps.tools import Tool
from remit.apps.verifiers import Claim, Verdict
from remit.insight.evals.given import Recorded, public
from remit.kernel.tools import Options, Refused
from remit.schemas.control import NOTIFY, UNDO_SUFFIX
from remit.schemas.hashing import Json, canonical

_OF_THE_RECEIVER = ("confirm_within", "poll_every", "rate")


class Recording:
    """Which recorded call answers each operation."""

    def __init__(self, results: Sequence[Recorded]) -> None:
        self._results, self._used = results, set[int]()
        self.answers: dict[str, Recorded] = {}  # by the operation's key
        self.misses: list[str] = []  # reads
        self.unknown_writes: list[str] = []

    def match(self, key: str, tool: Tool[..., Any], arguments: dict[str, Json]) -> None:
        """A read must agree with each recorded argument. A write takes the nearest call.

        Calls that are equally near answer in their order, and then the last one does again.
        """
        misfits = {
            at: sum(arguments.get(name) != value for name, value in it.arguments.items())
            for at, it in enumerate(self._results)
            if it.tool == tool.name
        }
        least = 0 if tool.safety == "read" else min(misfits.values(), default=0)
        if nearest := [at for at, count in misfits.items() if count == least]:
            self._used.add(at := next((at for at in nearest if at not in self._used), nearest[-1]))
            self.answers[key] = self._results[at]
        elif tool.name == NOTIFY or tool.name.endswith(UNDO_SUFFIX):
            self.answers[key] = Recorded(tool.name)
        elif not isinstance(tool, DomainTool):
            missed = self.misses if tool.safety == "read" else self.unknown_writes
            missed.append(f"{tool.name} {canonical(public(arguments)).decode()}")

    async def result(self, op: Operation) -> Json:
        recorded = self._answer(op)
        if recorded.refused is not None:
            raise Refused(recorded.refused)
        op.notes.changes = list(recorded.notes)
        return recorded.result

    async def facts(self, op: Operation) -> Json:
        recorded = self._answer(op)
        if recorded.facts is None:
            raise Refused(recorded.refused or "The case has no facts for this call.")
        return recorded.facts

    def _answer(self, op: Operation) -> Recorded:
        if op.key not in self.answers:
            raise Refused("The case has no result for this call.")
        return self.answers[op.key]


class _StandIn(Callback):
    """It keeps the real function's types, so policy and the model see the same tool."""

    def __init__(self, real: Callback, answer: Callable[[Operation], Awaitable[Json]]) -> None:
        vars(self).update(vars(real))
        self.function = answer

    def __call__(self, op: Operation, args: dict[str, Any]) -> Awaitable[Any]:
        return self.function(op)


def standing_in(app: App, recording: Recording, *, verify: bool) -> App:
    """A domain's tools stay, since they change nothing but the log."""
    other = copy.copy(app)
    other.declared_tools = {
        name: tool if isinstance(tool, DomainTool) else _answered(tool, recording)
        for name, tool in app.declared_tools.items()
    }
    other.retired_tools = []
    if not verify:
        other.verifiers = {
            agent: it._replace(function=_unchecked) for agent, it in app.verifiers.items()
        }
    return other


def _answered(real: Tool[..., Any], recording: Recording) -> Tool[..., Any]:
    tool = copy.copy(real)
    kept = {name: it for name, it in real.options.items() if name not in _OF_THE_RECEIVER}
    tool.options, tool.poller, tool.endpoints = cast(Options, kept), None, []
    tool.run = _StandIn(real.run, recording.result)
    tool.prober = real.prober and _StandIn(real.prober, recording.result)
    tool.fact_finder = real.fact_finder and _StandIn(real.fact_finder, recording.facts)
    tool.undoer = real.undoer and _answered(real.undoer, recording)
    return tool


async def _unchecked(claim: Claim) -> Verdict:
    return Verdict(True)
