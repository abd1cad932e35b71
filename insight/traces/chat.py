"""A run from a list of messages in the format of OpenAI, Anthropic, Gemini or Bedrock."""

import re
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import msgspec

from remit.insight.runs import Outcome, Run, Step
from remit.insight.traces.messages import Message, messages_in
from remit.insight.traces.values import arguments_of

# Where a result has no error flag, one that opens like an error counts as a refusal.
_ERROR = re.compile(r'\s*(\w*(error|exception)\s*:|\{\s*"error"\s*:\s*["{])', re.IGNORECASE)


class _Trace(msgspec.Struct):
    id: str | int = ""
    agent: str | None = None
    time: datetime | None = None
    cost: float | None = None
    tokens: int | None = None
    success: bool | None = None
    outcome: Outcome | None = None


def run_from_chat(record: dict[str, Any]) -> Run:
    trace = msgspec.convert(record, _Trace, strict=False)
    messages = _conversation(record)
    if not messages:
        raise ValueError("`messages` is empty; a run needs at least one")
    time = trace.time and trace.time.replace(tzinfo=trace.time.tzinfo or UTC)
    return Run(
        id="",
        name=str(trace.id),
        agent=trace.agent or "",
        labels={
            key: str(value).removesuffix(".0") if isinstance(value, float) else str(value)
            for key, value in sorted(record.items())
            if key not in _Trace.__struct_fields__
            and (key != "input" or "messages" in record)
            and isinstance(value, str | int | float)
        },
        time_ms=round(time.timestamp() * 1000) if time else None,
        goal=goal_of(messages),
        steps=steps_of(messages, whole=True),
        answer=answer_of(messages),
        cost=trace.cost,
        tokens=trace.tokens,
        outcome=trace.outcome or outcome_of(trace.success),
        imported=True,
    ).named_by_content()


def _conversation(record: dict[str, Any]) -> list[Message]:
    """The request's messages, and the reply if the record keeps that apart from them."""
    asked: Any = next(
        (record[key] for key in ("messages", "contents", "input") if key in record), []
    )
    if isinstance(asked, str) and "messages" not in record:
        asked = [{"role": "user", "content": asked}]
    messages = messages_in(asked)
    match record["response"] if isinstance(record.get("response"), dict) else record:
        case {"choices": [{"message": last}, *_]} | {"candidates": [{"content": last}, *_]}:
            reply = messages_in([last])
        case {"role": "assistant"} as last:
            reply = messages_in([last])
        case {"output": [{"type": _} | {"role": _}, *_] as items}:
            reply = messages_in(items)
        case _:
            return messages
    return messages if messages[-len(reply) :] == reply else messages + reply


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


def steps_of(messages: Iterable[Message], *, whole: bool = False) -> tuple[Step, ...]:
    """In a `whole` conversation, a result that answers nothing shows that a call is missing."""
    steps: list[Step] = []
    waiting: dict[str | None, list[int]] = {}
    for message in messages:
        # Ids get reused: a result answers the latest turn to use its id, in the order of calls.
        for call in message.calls:
            waiting[call.id] = []
        for call in message.calls:
            waiting[call.id].append(len(steps))
            steps.append(Step(call.name, arguments_of(call.arguments), status="unanswered"))
        if message.role != "tool":
            continue
        if waiting.get(message.call_id):
            at = waiting[message.call_id].pop(0)
            steps[at] = answered(steps[at], message)
        elif whole and message.call_id not in waiting:
            which = message.call_id or "with no id"
            raise ValueError(f"the result {which} answers no call; export the whole conversation")
    return tuple(steps)


def answered(step: Step, result: Message) -> Step:
    refused = _ERROR.match(result.text) if result.failed is None else result.failed
    return replace(step, result=result.text, status="refused" if refused else "ok")
