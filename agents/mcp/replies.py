"""The gateway's own tools, and outcomes as MCP results."""

import json
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import pydantic
from mcp import MCPError, types

from remit.agents.calls import as_text, loss_of
from remit.agents.mcp.calls import ID_CHARS
from remit.schemas.hashing import Json
from remit.streams.client.outcomes import Accepted, Ambiguous, Done, Outcome, Pending

R = TypeVar("R", bound=types.Result)

NOT_FETCHED = 1000  # outside the codes that JSON-RPC and MCP reserve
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


class Answer(NamedTuple):
    outcome: Outcome[Any]
    is_upstream: bool  # its result is an MCP result already
    is_read: bool
    is_retry: bool  # the call was made, and not just asked after


def error(text: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)


def reply(answer: Answer) -> types.CallToolResult:
    """Only what has happened is not an error, so that no client takes a wait for a success."""
    outcome = answer.outcome
    if isinstance(outcome, Done):
        result = _noted(_result(outcome.result, answer), _notes(outcome, answer.is_retry))
    else:
        ask = f'Call {STATUS.name} with operation "{outcome.key}" to learn how it ends.'
        result = error(_why_not(outcome, ask))
    result.meta = _meta(outcome)
    return result


def fetched(answer: Answer, kind: type[R]) -> R:
    """A prompt or a resource, if it has come. Its result has no place to say anything else."""
    outcome = answer.outcome
    if not isinstance(outcome, Done):
        why = _why_not(outcome, "Ask again later.")
    else:
        with suppress(pydantic.ValidationError):
            return kind.model_validate(outcome.result).model_copy(update={"meta": _meta(outcome)})
        why = f"Its recorded result is {as_text(outcome.result)[:200]}"
    raise MCPError(NOT_FETCHED, why, _meta(outcome))


def _meta(outcome: Outcome[Any]) -> Json:
    return {"remit": {"operation": outcome.key, "outcome": type(outcome).__name__.lower()}}


def _why_not(outcome: Outcome[Any], ask: str) -> str:
    match outcome:
        case Accepted():
            return f"Pending: {outcome.reason} {ask}"
        case Pending():
            whom = f"approval by: {outcome.needs}" if outcome.roles else "a worker"
            wait = f"Pending: it waits for {whom}. {outcome.reason}".rstrip()
            return f"{wait} {ask}"
        case Ambiguous():
            doubt = "It may have happened, so do not try it again. A human will check."
            return f"Unknown: {outcome.reason.rstrip('.')}. {doubt} {ask}"
    return f"{str(outcome).rstrip('.')}. It did not happen."


def _result(value: Any, answer: Answer) -> types.CallToolResult:
    if lost := loss_of(value):  # a write is still a success, or a model would make it again
        return error(lost).model_copy(update={"is_error": answer.is_read})
    if answer.is_upstream:
        with suppress(pydantic.ValidationError):  # a human who settles a doubt gives any result
            return types.CallToolResult.model_validate(value)
    text = "Done." if value is None else json.dumps(value, ensure_ascii=False)
    return types.CallToolResult(content=[types.TextContent(text=text)])


def _noted(result: types.CallToolResult, notes: list[str]) -> types.CallToolResult:
    """Many clients show a model the structured content alone, so beside a note it becomes text."""
    if notes and (structured := result.structured_content) is not None:
        result.structured_content = None
        if not any(_spells(part, structured) for part in result.content):
            notes = [json.dumps(structured, ensure_ascii=False), *notes]
    result.content += [types.TextContent(text=it) for it in notes]
    return result


def _spells(part: types.ContentBlock, value: Json) -> bool:
    with suppress(ValueError):
        return isinstance(part, types.TextContent) and bool(json.loads(part.text) == value)
    return False


def _notes(done: Done[Any], is_retry: bool) -> list[str]:
    notes = []
    if done.edited is not None:
        notes.append(f"A human changed the arguments first, to: {json.dumps(done.edited)}")
    if done.skipped and is_retry:
        notes.append(
            "This is the result of an identical earlier call, and nothing was sent again. If it "
            f'should happen again, call {REPEAT.name} with operation "{done.key}".'
        )
    return notes
