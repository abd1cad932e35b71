"""Making the calls that a model asks for, and telling it how they went. Any adapter can use this.

Name each call by its place in a journalled reply, never by the id that the model gave it.
"""

import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from remit.agents.granted import reading_of
from remit.policy.contracts.json_schema import Reading
from remit.policy.contracts.normal_form import normal
from remit.schemas.errors import Refusal, RefusalError
from remit.schemas.hashing import Json, canonical
from remit.schemas.payloads import UNRECORDED
from remit.streams.client.journal import recalled
from remit.streams.client.outcomes import (
    Accepted,
    Ambiguous,
    Denied,
    Done,
    Failed,
    Outcome,
    Pending,
)
from remit.streams.client.run import Run
from remit.streams.client.step import Step
from remit.text.display import roles_needed

State = Literal["done", "open", "refused"]

_AGAIN = "This same call was made before, and was not sent again. "
_MODELS_FAULT = (
    Refusal.UNKNOWN_TOOL,
    Refusal.INVALID_ARGUMENTS,
    Refusal.BAD_PAYLOAD,
    Refusal.PAYLOAD_TOO_LARGE,
    Refusal.MALFORMED_COMMAND,
)


@dataclass(frozen=True)
class Told:
    """A call, and the `text` that the model is given. An open one has not ended yet."""

    step: str
    tool: str
    args: dict[str, Json]
    state: State
    text: str

    @property
    def news(self) -> str:
        return f"The pending call to {self.tool} has ended: {self.text}"


class Calls:
    """One conversation's calls. With `wait`, none is left open: a handler suspends instead."""

    def __init__(
        self, run: Run, reads: Collection[str], *, wait: bool, earlier: Iterable[Told] = ()
    ) -> None:
        self._run, self._reads, self._wait = run, reads, wait
        self.writes = list(earlier)

    async def make(
        self,
        step: str,
        tool: str,
        args: dict[str, Json],
        rests_on: Iterable[str] = (),
        confidence: float | None = None,
    ) -> Told:
        # A refused proposal leaves no operation, and after a deployment it might be accepted.
        if refusal := await recalled(self._run.channel, f"{step}/refused"):
            return Told(step, tool, args, "refused", refusal)
        name = step if tool in self._reads else await self._step_for(step, tool, args)
        if name != step:  # as it was first spelt
            args = next((each.args for each in self.writes if each.step == name), args)
        try:
            named = self._run.step(name, rests_on=rests_on, confidence=confidence)
            outcome = await self._outcome(named, tool, args)
        except RefusalError as why:
            if why.code not in _MODELS_FAULT:
                raise
            text = f"It was not tried: {why.detail.partition('; see: remit')[0]}"
            text = await self._run.record(f"{step}/refused", lambda: text)
            return Told(step, tool, args, "refused", text)
        again = _AGAIN if name != step else ""
        told = Told(name, tool, args, state_of(outcome), again + worded(outcome))
        if tool not in self._reads:
            self.writes = [*(each for each in self.writes if each.step != name), told]
        return told

    async def _step_for(self, step: str, tool: str, args: dict[str, Json]) -> str:
        """A model that repeats an open write, or the last that was done, gets that operation."""
        if name := await recalled(self._run.channel, f"{step}/is"):
            return str(name)
        reading = await reading_of(self._run, tool)
        meant, others = _meaning(reading, args), (it for it in self.writes if it.tool == tool)
        if not (meant and (same := [it for it in others if _meaning(reading, it.args) == meant])):
            return step
        last_done = [each for each in self.writes if each.state == "done"][-1:]
        name = same[-1].step if same[-1].state == "open" or same[-1] in last_done else step
        # Journalled, because by a later run the first call may have ended.
        return str(await self._run.record(f"{step}/is", lambda: name))

    async def _outcome(self, step: Step, tool: str, args: dict[str, Json]) -> Outcome[Any]:
        try:
            return await (
                step.until_done(tool, (), args) if self._wait else step.submit(tool, **args)
            )
        except (Denied, Failed) as outcome:
            return outcome


def _meaning(reading: Reading | None, args: Json) -> bytes | None:
    """One value for every spelling of the arguments, and none if they will be refused."""
    try:
        spelt = canonical(args)
        return canonical(normal(args, reading)) if reading else spelt
    except (RefusalError, ValueError):
        return None


def state_of(outcome: Outcome[Any]) -> State:
    if isinstance(outcome, Done):
        return "done"
    return "open" if isinstance(outcome, Pending | Ambiguous) else "refused"


def worded(outcome: Outcome[Any]) -> str:
    """The same in every run, so it says nothing of whether the step was skipped."""
    match outcome:
        case Done(result=result, edited=edited):
            text = "Done." if result is None else loss_of(result) or as_text(result)
            if edited is None:
                return text
            return f"A human changed the arguments to {as_text(edited)} first. Result: {text}"
        case Accepted(reason=reason):
            return f"Pending: {reason} Do not call it again. You will be told how it ends."
        case Pending(roles=roles, reason=reason, role_sets=sets):
            whom = f"approval by {roles_needed(roles, sets)}" if roles else "its turn"
            wait = f"Pending: it has not happened yet, and waits for {whom}. {reason}".rstrip()
            return f"{wait} Do not call it again. You will be told how it ends."
        case Ambiguous():
            return "Unknown: it may have happened. Do not try it again. A human will check."
        case Denied():
            return f"{str(outcome).rstrip('.')}. It did not happen, and this answer is final."
        case Failed():
            return f"{str(outcome).rstrip('.')}. It did not happen."


def tells_of_an_open_call(text: str) -> bool:
    """Whether it may be about a call that is open, or was. Only the journal can confirm it."""
    return text.startswith(("Pending: ", "Unknown: ", _AGAIN))


def loss_of(result: Json) -> str:
    """What to say in place of a result that a worker could not store."""
    if isinstance(result, dict) and result.keys() == {UNRECORDED}:
        return f"It happened, but its result is lost: {result[UNRECORDED]}."
    return ""


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
