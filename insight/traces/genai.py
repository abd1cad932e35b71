"""A run from the spans of one agent, by OpenTelemetry's GenAI semantic conventions."""

import re
from collections import Counter
from typing import Any

import msgspec

from remit.insight.runs import Run, Step
from remit.insight.traces import chat
from remit.insight.traces.dialects import INFERENCES, INPUT, OPERATION, OUTPUT
from remit.insight.traces.messages import Call, Message, messages_in
from remit.insight.traces.otlp import Span
from remit.insight.traces.values import arguments_of, parse_attribute, text_of

_LABELS = {
    "model": ("gen_ai.response.model", "gen_ai.request.model"),
    "prompt": ("gen_ai.prompt.version", "gen_ai.prompt.name"),
    "agent_version": ("gen_ai.agent.version",),
    "conversation": ("gen_ai.conversation.id",),
    "user": ("user.id", "enduser.id"),
}
_VERDICTS = {"pass": True, "correct": True, "fail": False, "incorrect": False}


def run_from_spans(spans: list[Span], name: str) -> Run:
    """`spans` are in the order in which they began."""
    inferences = [span for span in spans if span.attributes[OPERATION] in INFERENCES]
    # The last inference carries the conversation; an agent's span may hold only its two ends.
    conversations = [_messages(span) for span in (inferences[-1:] + spans[:1] + inferences[:1])]
    verdicts = [
        _VERDICTS[label]
        for span in spans
        for event in span.events
        if (label := str(event.get("gen_ai.evaluation.score.label")).lower()) in _VERDICTS
    ]
    failed = spans[0].failed and spans[0].attributes[OPERATION] != "execute_tool"
    return Run(
        id="",
        name=name,
        agent=_first(spans, ("gen_ai.agent.name", "gen_ai.agent.id", "service.name")),
        labels={label: value for label, keys in _LABELS.items() if (value := _first(spans, keys))},
        time_ms=spans[0].start_ns // 1_000_000 or None,
        goal=next(filter(None, map(chat.goal_of, conversations)), ""),
        steps=_steps(spans, inferences, conversations[0]),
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


def _steps(spans: list[Span], inferences: list[Span], last: list[Message]) -> tuple[Step, ...]:
    """Each tool's span, and each call by the model that has none, such as a server's tool."""
    ran = [(span, step) for span in spans if (step := _step(span, last))]
    timed = [(span.start_ns, step) for span, step in ran]
    known = [(span.attributes.get("gen_ai.tool.call.id"), step.tool) for span, step in ran]
    if not ran and inferences:
        timed = [(inferences[-1].start_ns, step) for step in chat.steps_of(last)]
        known = [(call.id, call.name) for message in last for call in message.calls]
    elif not ran:
        return chat.steps_of(last)
    asked = [(it, call) for it in inferences for m in _messages(it, (OUTPUT,)) for call in m.calls]
    # A call is matched by its id, and failing that by its tool's name.
    known_ids, asked_ids = {str(it) for it, _ in known if it}, {call.id for _, call in asked}
    spare = Counter(tool for it, tool in known if not it or str(it) not in asked_ids)
    missing: list[tuple[Span, Call]] = []
    for span, call in asked:
        if call.id not in known_ids:
            spare[call.name] -= 1
            if spare[call.name] < 0:
                missing.append((span, call))
    said = (message for span in inferences for message in _messages(span)) if missing else ()
    results = {it.call_id: it for it in said if it.call_id}
    for span, call in missing:
        step = Step(call.name, arguments_of(call.arguments), status="unanswered")
        result = results.get(call.id or "")
        timed.append((span.start_ns, chat.answered(step, result) if result else step))
    if not timed and (asking := next(filter(_hints_at_a_call, inferences), None)):
        raise ValueError(
            f"span {asking.span_id} asked for a tool, but no call is recorded; "
            f"export the tools' spans, or {OUTPUT}"
        )
    return tuple(step for _, step in sorted(timed, key=lambda pair: pair[0]))


def _hints_at_a_call(span: Span) -> bool:
    """Its finish reason tells of a call, or its events or older attributes do."""
    told = [span.attributes.get("gen_ai.response.finish_reasons"), [*span.attributes], span.events]
    return bool(re.search(r"\b(tool_calls?|toolCalls|tool_use|function_call)\b", str(told)))


def _step(span: Span, conversation: list[Message]) -> Step | None:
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


def _told(call_id: str | None, conversation: list[Message]) -> tuple[Any, Any]:
    """A tool's span may leave out its arguments and result. A reused id tells nothing."""
    calls = [call for it in conversation for call in it.calls if call_id and call.id == call_id]
    if len(calls) != 1:
        return None, None
    results = (it.content for it in conversation if it.call_id == call_id)
    return calls[0].arguments, next(results, None)


def _messages(span: Span, keys: tuple[str, ...] = (INPUT, OUTPUT)) -> list[Message]:
    messages: list[Message] = []
    for key in keys:
        items = parse_attribute(span.span_id, key, span.attributes.get(key) or [], list)
        try:
            messages += messages_in(items)
        except (ValueError, msgspec.DecodeError) as error:
            raise ValueError(f"{key} of span {span.span_id} is unreadable ({error})") from None
    return messages
