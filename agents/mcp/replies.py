"""The gateway's own tools, and outcomes as MCP results."""

import json
from contextlib import suppress
from typing import Any

import pydantic
from mcp import types

from remit.agents.mcp.calls import ID_CHARS
from remit.streams.client.outcomes import Ambiguous, Done, Outcome, Pending

OPERATION = f"^[0-9a-f]{{{ID_CHARS},64}}$"

_TAKES_AN_OPERATION = {
    "type": "object",
    "properties": {"operation": {"type": "string", "pattern": OPERATION}},
    "required": ["operation"],
}
STATUS = types.Tool(
    name="remit_status",
    description="Wait a little for an unfinished operation, and get its result or its state.",
    input_schema=_TAKES_AN_OPERATION,
    annotations=types.ToolAnnotations(read_only_hint=True),
)
REPEAT = types.Tool(
    name="remit_repeat",
    description="Make a finished operation's call a second time. Only if it should happen twice.",
    input_schema=_TAKES_AN_OPERATION,
)


def error(text: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)


def reply(outcome: Outcome[Any], *, is_upstream: bool, is_retry: bool) -> types.CallToolResult:
    """Only what has happened is not an error, so that no client takes a wait for a success."""
    operation = outcome.key[:ID_CHARS]
    ask = f'Call {STATUS.name} with operation "{operation}" to learn how it ends.'
    match outcome:
        case Done():
            result = _result(outcome.result, is_upstream)
            result.content += [types.TextContent(text=it) for it in _notes(outcome, is_retry)]
        case Pending():
            whom = f"approval by: {', '.join(outcome.roles)}" if outcome.roles else "a worker"
            wait = f"Pending: it waits for {whom}. {outcome.reason}".rstrip()
            result = error(f"{wait} {ask}")
        case Ambiguous():
            doubt = "It may have happened, so do not try it again. A human will check."
            result = error(f"Unknown: {outcome.reason.rstrip('.')}. {doubt} {ask}")
        case _:
            result = error(f"{str(outcome).rstrip('.')}. It did not happen.")
    result.meta = {"remit": {"operation": operation, "outcome": type(outcome).__name__.lower()}}
    return result


def _result(value: Any, is_upstream: bool) -> types.CallToolResult:
    if is_upstream:
        with suppress(pydantic.ValidationError):  # a human who settles a doubt gives any result
            return types.CallToolResult.model_validate(value)
    text = "Done." if value is None else json.dumps(value, ensure_ascii=False)
    return types.CallToolResult(content=[types.TextContent(text=text)])


def _notes(done: Done[Any], is_retry: bool) -> list[str]:
    notes = []
    if done.edited is not None:
        notes.append(f"A human changed the arguments first, to: {json.dumps(done.edited)}")
    if done.skipped and is_retry:
        notes.append(
            "This is the result of an identical earlier call, and nothing was sent again. If it "
            f'should happen again, call {REPEAT.name} with operation "{done.key[:ID_CHARS]}".'
        )
    return notes
