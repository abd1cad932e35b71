"""A run from the spans of one trace, by OpenTelemetry's GenAI semantic conventions."""

from collections.abc import Iterable
from typing import Any

import msgspec

from remit.insight.runs import Run, Step
from remit.insight.traces import chat
from remit.insight.traces.otlp import Span
from remit.insight.traces.values import arguments_of, parse, text_of

OPERATION = "gen_ai.operation.name"
_INFERENCE = ("chat", "generate_content", "text_completion")
_LABELS = {
    "model": ("gen_ai.response.model", "gen_ai.request.model"),
    "prompt": ("gen_ai.prompt.version", "gen_ai.prompt.name"),
    "agent_version": ("gen_ai.agent.version",),
    "conversation": ("gen_ai.conversation.id",),
    "user": ("user.id", "enduser.id"),
}
_VERDICTS = {"pass": True, "correct": True, "fail": False, "incorrect": False}


class _Part(msgspec.Struct):
    type: str
    content: Any = None
    id: str | None = None
    name: str = ""
    arguments: Any = None
    response: Any = None
    result: Any = None


class _Message(msgspec.Struct):
    role: str
    parts: list[_Part] = []


def run_from_spans(trace: Iterable[Span]) -> Run:
    spans = sorted(trace, key=lambda span: (span.start_ns, span.span_id))
    inferences = [span for span in spans if span.attributes[OPERATION] in _INFERENCE]
    # The last inference carries the conversation; an agent's span may hold only its two ends.
    conversations = [_messages(span) for span in (inferences[-1:] + spans[:1] + inferences[:1])]
    executed = tuple(step for span in spans if (step := _step(span, conversations[0])))
    verdicts = [
        _VERDICTS[label]
        for span in spans
        for event in span.events
        if (label := str(event.get("gen_ai.evaluation.score.label")).lower()) in _VERDICTS
    ]
    failed = spans[0].failed and spans[0].attributes[OPERATION] != "execute_tool"
    return Run(
        id="",
        name=spans[0].trace_id,
        agent=_first(spans, ("gen_ai.agent.name", "gen_ai.agent.id", "service.name")),
        labels={label: value for label, keys in _LABELS.items() if (value := _first(spans, keys))},
        time_ms=spans[0].start_ns // 1_000_000 or None,
        goal=next(filter(None, map(chat.goal_of, conversations)), ""),
        steps=executed or chat.steps_of(conversations[0]),
        answer=next(filter(None, map(chat.answer_of, conversations[:2])), None),
        # An agent's span repeats the usage of the inferences under it.
        tokens=_tokens(inferences) or _tokens(spans[:1]) or None,
        outcome=chat.outcome_of(all(verdicts) if verdicts else False if failed else None),
        imported=True,
    ).named_by_content()


def _first(spans: list[Span], keys: tuple[str, ...]) -> str:
    return next((str(v) for key in keys for span in spans if (v := span.attributes.get(key))), "")


def _tokens(spans: list[Span]) -> int:
    keys = ("gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens")
    counts = [span.attributes.get(key) or 0 for span in spans for key in keys]
    return sum(msgspec.convert(counts, list[int], strict=False))


def _step(span: Span, conversation: list[chat.Message]) -> Step | None:
    get = span.attributes.get
    refused = span.failed or get("error.type") is not None
    if get(OPERATION) == "execute_tool":
        arguments, result = _told(get("gen_ai.tool.call.id"), conversation)
        return Step(
            str(get("gen_ai.tool.name") or span.name.removeprefix("execute_tool ")),
            arguments_of(get("gen_ai.tool.call.arguments", arguments)),
            text_of(get("gen_ai.tool.call.result", result)),
            status="refused" if refused else "ok",
        )
    if get(OPERATION) == "retrieval":
        source = get("gen_ai.data_source.id")
        return Step(
            "retrieval",
            {"query": get("gen_ai.retrieval.query.text")},
            text_of(get("gen_ai.retrieval.documents")),
            status="refused" if refused else "ok",
            writes=False,
            evidence=(str(source),) if source else (),
        )
    return None


def _told(call_id: str | None, conversation: list[chat.Message]) -> tuple[Any, Any]:
    """A tool's span may leave out its arguments and result. A reused id tells nothing."""
    calls = [call for it in conversation for call in it.calls if call_id and call.id == call_id]
    if len(calls) != 1:
        return None, None
    results = (it.content for it in conversation if it.tool_call_id == call_id)
    return calls[0].function.arguments, next(results, None)


def _messages(span: Span) -> list[chat.Message]:
    messages: list[chat.Message] = []
    for key in ("gen_ai.input.messages", "gen_ai.output.messages"):
        value = span.attributes.get(key) or []
        try:
            found = msgspec.convert(
                parse(value) if isinstance(value, str) else value, list[_Message]
            )
        except msgspec.DecodeError as error:
            raise ValueError(f"{key} of span {span.span_id} is unreadable ({error})") from None
        for message in found:
            messages += _as_chat(message)
    return messages


def _as_chat(message: _Message) -> list[chat.Message]:
    text = "\n".join(str(part.content) for part in message.parts if part.type == "text")
    calls = [
        chat.Call(chat.Function(part.name, part.arguments), part.id)
        for part in message.parts
        if part.type == "tool_call"
    ]
    messages = [
        chat.Message("tool", part.result if part.response is None else part.response, None, part.id)
        for part in message.parts
        if part.type == "tool_call_response"
    ]
    if message.role == "assistant":
        messages.append(chat.Message("assistant", text, calls))
    if message.role == "user" and text:
        messages.append(chat.Message("user", text))
    return messages
