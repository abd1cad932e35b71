"""Messages in any vendor's shape, as one plain list. What may be a call is read or refused."""

import re
from dataclasses import dataclass, field
from typing import Any

import msgspec

from remit.insight.traces.values import text_of

_ABOUT_A_CALL = re.compile(r"tool|function|call", re.IGNORECASE)
_MEDIA = ("image", "image_url", "input_image", "input_audio", "file", "input_file")
# These offer tools, or ask for leave to use one. The call itself is another item.
_NOT_CALLS = ("mcp_list_tools", "mcp_approval_request", "mcp_approval_response")
_ENVELOPE = ("type", "id", "call_id", "status")
_HOSTED_RESULTS = ("error", "output", "outputs", "result", "results")
_GEMINI_CODE = ("executable_code", "executableCode")
_ROLES = {role: role for role in ("system", "user", "assistant", "tool")}
_ROLES |= {"developer": "system", "model": "assistant", "function": "tool"}


@dataclass(frozen=True, slots=True)
class Call:
    name: str
    arguments: Any
    id: str | None


@dataclass(slots=True)
class Message:
    """A turn. A tool's turn answers `call_id`, and has `failed` if its format says so."""

    role: str
    content: Any = None
    calls: list[Call] = field(default_factory=list)
    call_id: str | None = None
    failed: bool | None = None

    @property
    def text(self) -> str:
        parts = self.content
        if isinstance(parts, list) and all(map(_is_text_or_media, parts)):
            return "\n".join(str(part["text"]) for part in parts if "text" in part)
        return text_of(parts) or ""


class _Item(msgspec.Struct):
    role: str = ""
    type: str = "message"
    content: Any = None
    parts: list[Any] | None = None
    tool_calls: list[dict[str, Any]] | None = None
    tool_call_id: str | None = None
    function_call: dict[str, Any] | None = None


class _Conversation(msgspec.Struct):
    messages: list[_Item]


def messages_in(items: Any) -> list[Message]:
    typed = msgspec.convert({"messages": items}, _Conversation).messages
    messages: list[Message] = []
    for number, (item, raw) in enumerate(zip(typed, items, strict=True), 1):
        try:
            messages += _turns(item, raw)
        except ValueError as error:
            raise ValueError(f"message {number}: {error}") from None
    return messages


def _turns(item: _Item, raw: dict[str, Any]) -> list[Message]:
    if not item.role:  # OpenAI's Responses API puts calls and results beside the messages.
        turns = _from_parts("assistant", [raw])
        if not turns and item.type not in (*_NOT_CALLS, "reasoning", "compaction"):
            raise ValueError("it has no `role`, and is no call or result")
        return turns
    for key, value in raw.items():
        if value and key not in _Item.__struct_fields__ and _names_calls(key):
            raise _unreadable(key)
    if not (role := _ROLES.get(item.role.strip().lower())):
        raise ValueError(f"its `role` is {item.role[:40]!r}; use one of {', '.join(_ROLES)}")
    content = item.content if item.parts is None else item.parts
    parts: Any = [content] if isinstance(content, dict) and "type" in content else content
    has_parts = isinstance(parts, list) and all(isinstance(part, dict) for part in parts)
    if role == "tool":
        # With an id of its own the message is one result, whatever its content looks like.
        wraps = has_parts and not item.tool_call_id and any(map(_is_about_a_call, parts))
        if wraps:
            return _from_parts(role, parts)
        return [Message(role, content, call_id=item.tool_call_id)]
    turns = _from_parts(role, parts) if has_parts else [Message(role, content)]
    turns = turns or [Message(role)]
    for call in item.tool_calls or ([item.function_call] if item.function_call else []):
        body = call.get("function") or call.get("custom") or call
        # Some exports list a call both among the parts and here.
        found = _call(body, call.get("id"))
        if not (has_parts and any(it.id == found.id for it in _calls_among(parts))):
            turns[-1].calls.append(found)
    return turns


def _calls_among(parts: list[dict[str, Any]]) -> list[Call]:
    return [it for part in parts for it in _pieces(part) if isinstance(it, Call)]


def _from_parts(role: str, parts: list[dict[str, Any]]) -> list[Message]:
    """A result ends a turn, so what the model says after a server's tool is a turn of its own."""
    turns: list[Message] = []
    for piece in (piece for part in parts for piece in _pieces(part)):
        if isinstance(piece, Message):
            turns.append(piece)
            continue
        if role == "tool" and isinstance(piece, str):
            continue
        if not turns or turns[-1].role == "tool":
            turns.append(Message(role, []))
        if isinstance(piece, Call):
            turns[-1].calls.append(piece)
        else:
            turns[-1].content.append({"type": "text", "text": piece})
    return turns


def _pieces(part: dict[str, Any]) -> list[str | Call | Message]:
    """The text, call or result in one part of a message."""
    get, kind = part.get, str(part.get("type") or "")
    if body := get("function_call") or get("functionCall"):  # Gemini
        return [_call(body, _first(body, "id"))]
    if body := get("function_response") or get("functionResponse"):
        return [_result(_first(body, "id"), _first(body, "response"))]
    if body := get("toolUse"):  # Bedrock
        return [_call(body, _first(body, "toolUseId"))]
    if body := get("toolResult"):
        failed = {"error": True, "success": False}.get(str(_first(body, "status")))
        return [_result(_first(body, "toolUseId"), _first(body, "content"), failed)]
    if kind.endswith("tool_use") or kind in ("tool_call", "function_call", "custom_tool_call"):
        return [_call(part, get("call_id") or get("id"))]
    if kind.endswith("tool_result"):  # Anthropic
        content = get("content")
        is_error = kind != "tool_result" and str(_first(content, "type")).endswith("_error")
        return [_result(get("tool_use_id"), content, is_error or get("is_error"))]
    if kind == "tool_call_response":  # OpenTelemetry
        return [_result(get("id"), _first(part, "response", "result"))]
    if kind.endswith("_call_output"):
        return [_result(get("call_id") or get("id"), get("output"))]
    if kind.endswith("_call") and kind != "server_tool_call":
        return _built_in(part, kind)
    if _is_about_a_call(part) and kind not in _NOT_CALLS:
        raise _unreadable(kind or ", ".join(part))
    text = get("content") if kind == "text" and "text" not in part else get("text")
    is_thought = get("thought") or kind in ("reasoning", "thinking")
    return [] if text is None or is_thought else [str(text)]


def _built_in(item: dict[str, Any], kind: str) -> list[str | Call | Message]:
    """A tool of OpenAI's own. Unless it has a `call_id` to be answered by, it holds its result."""
    rest = {k: v for k, v in item.items() if k not in _ENVELOPE + _HOSTED_RESULTS}
    body = item if "name" in item else {"name": kind.removesuffix("_call"), "arguments": rest}
    call = _call(body, item.get("call_id") or item.get("id"))
    result = _first(item, *_HOSTED_RESULTS)
    failed = bool(item.get("error")) or item.get("status") == "failed"
    is_over = failed or result is not None or item.get("status") == "completed"
    return [call, _result(call.id, result, failed)] if is_over and "call_id" not in item else [call]


def _call(body: Any, call_id: Any) -> Call:
    if not isinstance(name := _first(body, "name"), str) or not name:
        raise ValueError("a tool call has no `name`")
    arguments = _first(body, "arguments", "input", "args", "parameters")
    return Call(name, arguments, None if call_id is None else str(call_id))


def _result(call_id: Any, content: Any, failed: bool | None = None) -> Message:
    return Message("tool", content, [], None if call_id is None else str(call_id), failed)


def _first(body: Any, *keys: str) -> Any:
    values = map(body.get, keys) if isinstance(body, dict) else ()
    return next((value for value in values if value is not None), None)


def _is_text_or_media(part: Any) -> bool:
    if not isinstance(part, dict):
        return False
    return set(part) == {"text"} or ("type" in part and ("text" in part or part["type"] in _MEDIA))


def _is_about_a_call(part: dict[str, Any]) -> bool:
    names = [part["type"]] if part.get("type") else [key for key in part if part[key]]
    return any(_ABOUT_A_CALL.search(str(name)) or name in _GEMINI_CODE for name in names)


def _names_calls(key: str) -> bool:
    return bool(re.search(r"(tool|function)_?(calls?|uses?|invocations?)$", key, re.IGNORECASE))


def _unreadable(what: str) -> ValueError:
    return ValueError(f"`{what}` may hold a call that Remit cannot read; write it as `tool_calls`")
