"""Spans of other conventions, restated in OpenTelemetry's GenAI attributes."""

import re
from dataclasses import replace
from typing import Any

from remit.insight.traces.otlp import Span
from remit.insight.traces.values import arguments_of, parse_attribute

OPERATION = "gen_ai.operation.name"
INPUT, OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"
AGENT, TOOL = "gen_ai.agent.name", "gen_ai.tool.name"
INFERENCES = ("chat", "generate_content", "text_completion")
_ADK = "gcp.vertex.agent."
_KINDS = {"LLM": "chat", "TOOL": "execute_tool", "AGENT": "invoke_agent", "RETRIEVER": "retrieval"}
_ABOUT_A_CALL = re.compile(r"(^|[._])tool[._]?(name|calls?)($|[._])", re.IGNORECASE)

# What Google ADK, OpenInference, Pydantic AI and Vercel's AI SDK call each attribute.
_SYNONYMS = {
    TOOL: ("tool.name", "ai.toolCall.name"),
    "gen_ai.tool.call.id": ("tool.id", "tool_call.id", "ai.toolCall.id"),
    "gen_ai.tool.call.arguments": (_ADK + "tool_call_args", "tool_arguments", "ai.toolCall.args"),
    "gen_ai.tool.call.result": (_ADK + "tool_response", "tool_response", "ai.toolCall.result"),
    "gen_ai.request.model": ("llm.model_name",),
    "gen_ai.usage.input_tokens": ("llm.token_count.prompt",),
    "gen_ai.usage.output_tokens": ("llm.token_count.completion",),
}


def as_genai(span: Span) -> Span | None:
    """The span in GenAI attributes, or None if it is no step of an agent's."""
    own = span.attributes
    if own.get(TOOL) == "(merged tools)" or span.name == "execute_tool (merged)":
        return None  # ADK's summary of parallel calls, each of which has a span too.
    found = {
        key: own[synonym]
        for key, synonyms in _SYNONYMS.items()
        for synonym in synonyms
        # ADK writes "{}" for content that it was told not to record.
        if synonym in own and not (synonym.startswith(_ADK) and own[synonym] == "{}")
    }
    attributes = _open_inference(span) | _adk(span) | found | own
    if OPERATION not in attributes and TOOL in attributes:
        attributes[OPERATION] = "execute_tool"
    if OPERATION in attributes:
        return replace(span, attributes=attributes)
    is_a_tool = own.get("traceloop.span.kind") == "tool" or _ADK + "tool_call_args" in own
    if is_a_tool or any(map(_ABOUT_A_CALL.search, own)):
        raise ValueError(
            f"span {span.span_id} ({span.name}) may be a call that Remit cannot read; "
            f"give it {OPERATION}"
        )
    return None


def _adk(span: Span) -> dict[str, Any]:
    if _ADK + "llm_request" not in span.attributes or not span.name.startswith("call_llm"):
        return {}
    request, response = _adk_object(span, "llm_request"), _adk_object(span, "llm_response")
    reply = [response["content"]] if response.get("content") else []
    return {OPERATION: "chat", INPUT: request.get("contents"), OUTPUT: reply}


def _adk_object(span: Span, name: str) -> Any:
    value = span.attributes.get(_ADK + name)
    if not value or value == "<not serializable>":
        return {}
    return parse_attribute(span.span_id, _ADK + name, value, dict)


def _open_inference(span: Span) -> dict[str, Any]:
    get = span.attributes.get
    kind = str(get("openinference.span.kind")).upper()
    # LangGraph's node named "agent" is marked AGENT, but is one turn of an agent.
    if kind == "AGENT" and "langgraph_node" in str(get("metadata")):
        return {}
    found: dict[str, Any] = {"gen_ai.conversation.id": get("session.id")}
    if kind == "LLM":
        for key, prefix in ((INPUT, "llm.input_messages"), (OUTPUT, "llm.output_messages")):
            found[key] = [_message(it) for it in _listed(span.attributes, prefix)]
    elif kind == "TOOL":
        arguments = arguments_of(get("input.value"))
        if arguments.get("args") == [] and "kwargs" in arguments:  # A wrapped Python call.
            arguments = arguments["kwargs"]
        found["gen_ai.tool.call.arguments"] = arguments or None
        result = get("output.value")
        if set(wrapped := arguments_of(result)) == {"id", "name", "response"}:  # ADK's envelope.
            result = wrapped["response"]
        found["gen_ai.tool.call.result"] = result
    elif kind == "RETRIEVER":
        found["gen_ai.retrieval.query.text"] = get("input.value")
        found["gen_ai.retrieval.documents"] = _listed(span.attributes, "retrieval.documents")
    elif kind == "AGENT" or (kind == "CHAIN" and not span.parent_id):
        for key, end, role in ((INPUT, "input", "user"), (OUTPUT, "output", "assistant")):
            if get(f"{end}.value") and get(f"{end}.mime_type") != "application/json":
                found[key] = [{"role": role, "content": get(f"{end}.value")}]
        if kind == "AGENT":
            found[AGENT] = get("agent.name") or span.name
    else:
        return {}
    found[OPERATION] = _KINDS.get(kind, "invoke_workflow")
    return {key: value for key, value in found.items() if value is not None}


def _message(flat: dict[str, Any]) -> dict[str, Any]:
    calls = [
        {key: call.get(f"tool_call.function.{key}") for key in ("name", "arguments")}
        | {"id": call.get("tool_call.id")}
        for call in _listed(flat, "message.tool_calls")
    ]
    if name := flat.get("message.function_call_name"):
        calls.append({"name": name, "arguments": flat.get("message.function_call_arguments_json")})
    texts = (part.get("message_content.text") for part in _listed(flat, "message.contents"))
    call_id = flat.get("message.tool_call_id")
    return {
        "role": "tool" if call_id else flat.get("message.role", "assistant"),
        "content": flat.get("message.content") or "\n".join(str(it) for it in texts if it),
        "tool_calls": calls,
        "tool_call_id": call_id,
    }


def _listed(flat: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    """The list that OpenInference flattened to `prefix.0.key`, `prefix.1.key` and so on."""
    items: dict[int, dict[str, Any]] = {}
    for key, value in flat.items():
        index, _, rest = key.removeprefix(prefix + ".").partition(".")
        if key.startswith(prefix) and index.isdecimal():
            items.setdefault(int(index), {})[rest] = value
    return [items[index] for index in sorted(items)]
