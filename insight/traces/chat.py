"""A run from a list of messages in OpenAI's chat format."""

import re
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec

from remit.insight.runs import Outcome, Run, Step
from remit.insight.traces.values import arguments_of, text_of

# The format has no error flag, so a result that opens like an error counts as a refusal.
_ERROR = re.compile(r'\s*(\w*(error|exception)\s*:|\{\s*"error"\s*:\s*["{])', re.IGNORECASE)


class Function(msgspec.Struct):
    name: str
    arguments: Any = None


class Call(msgspec.Struct):
    function: Function
    id: str | None = None


class Message(msgspec.Struct):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: Any = None
    tool_calls: list[Call] | None = None
    tool_call_id: str | None = None
    function_call: Function | None = None

    @property
    def calls(self) -> list[Call]:
        return self.tool_calls or ([Call(self.function_call)] if self.function_call else [])

    @property
    def text(self) -> str:
        parts = self.content
        if isinstance(parts, list) and all(isinstance(p, dict) and "type" in p for p in parts):
            return "\n".join(str(part["text"]) for part in parts if "text" in part)
        return text_of(parts) or ""


class _Trace(msgspec.Struct):
    messages: list[Message]
    id: str | int = ""
    agent: str | None = None
    time: datetime | None = None
    cost: float | None = None
    tokens: int | None = None
    success: bool | None = None
    outcome: Outcome | None = None


def run_from_chat(record: dict[str, Any]) -> Run:
    trace = msgspec.convert(record, _Trace, strict=False)
    if not trace.messages:
        raise ValueError("`messages` is empty; a run needs at least one")
    time = trace.time and trace.time.replace(tzinfo=trace.time.tzinfo or UTC)
    return Run(
        id="",
        name=str(trace.id),
        agent=trace.agent or "",
        labels={
            key: str(value).removesuffix(".0") if isinstance(value, float) else str(value)
            for key, value in sorted(record.items())
            if key not in _Trace.__struct_fields__ and isinstance(value, str | int | float)
        },
        time_ms=round(time.timestamp() * 1000) if time else None,
        goal=goal_of(trace.messages),
        steps=steps_of(trace.messages),
        answer=answer_of(trace.messages),
        cost=trace.cost,
        tokens=trace.tokens,
        outcome=trace.outcome or outcome_of(trace.success),
        imported=True,
    ).named_by_content()


def outcome_of(success: bool | None) -> Outcome:
    return "unknown" if success is None else "success" if success else "failure"


def goal_of(messages: Iterable[Message]) -> str:
    """What the user said before the first call; later turns would leak how the run went."""
    said: list[str] = []
    for message in messages:
        if message.role == "user":
            said.append(message.text)
        if message.calls:
            break
    return "\n".join(said)


def answer_of(messages: Iterable[Message]) -> str | None:
    replies = [message for message in messages if message.role == "assistant"]
    return replies[-1].text if replies and not replies[-1].calls else None


def steps_of(messages: Iterable[Message]) -> tuple[Step, ...]:
    steps: list[Step] = []
    waiting: dict[str | None, list[int]] = {}
    for message in messages:
        # Ids get reused: a result answers the latest turn to use its id, in the order of calls.
        for call in message.calls:
            waiting[call.id] = []
        for call in message.calls:
            waiting[call.id].append(len(steps))
            arguments = arguments_of(call.function.arguments)
            steps.append(Step(call.function.name, arguments, status="unanswered"))
        if message.role in ("tool", "function") and waiting.get(message.tool_call_id):
            at, result = waiting[message.tool_call_id].pop(0), message.text
            refused = _ERROR.match(result)
            steps[at] = replace(steps[at], result=result, status="refused" if refused else "ok")
    return tuple(steps)
