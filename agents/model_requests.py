"""One call to a model: reserved before it is made, and journalled before anyone acts on it."""

import json
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic_ai import ModelMessage, ModelResponse, ToolCallPart, ToolDefinition
from pydantic_ai.messages import ModelMessagesTypeAdapter

from remit.agents.model_usage import ModelCall, tokens_in
from remit.policy.contracts.hints import without_hints
from remit.schemas.control import ToolSpec
from remit.streams.client.run import Run


async def ask(
    run: Run, name: str, model_call: ModelCall, request: Callable[[], Awaitable[ModelResponse]]
) -> ModelResponse:
    async def make() -> ModelResponse:
        return _fit_to_keep(await request())

    return await model_call.record(
        run, name, make, lambda reply: (reply.usage.input_tokens, reply.usage.output_tokens)
    )


def _fit_to_keep(reply: ModelResponse) -> ModelResponse:
    """For the journal: make call ids unique, and keep arguments as text (any number fits)."""
    parts, ids = list(reply.parts), set[str]()
    for at, part in enumerate(parts):
        if isinstance(part, ToolCallPart):
            call_id = part.tool_call_id + (f"-{at}" if part.tool_call_id in ids else "")
            args = json.dumps(part.args) if isinstance(part.args, dict) else part.args
            parts[at] = replace(part, tool_call_id=call_id, args=args)
            ids.add(call_id)
        texts = {name: _whole(it) for name, it in vars(parts[at]).items() if isinstance(it, str)}
        parts[at] = replace(parts[at], **texts)
    usage = reply.usage
    if usage.cost is None:
        with suppress(LookupError, ValueError):  # a model with no published price
            usage = replace(usage, cost=reply.cost().total_price)
    return replace(reply, parts=parts, usage=usage)


def _whole(text: str) -> Any:
    """A reply that is cut off can end in half a character, which has no UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def definition(tool: ToolSpec) -> ToolDefinition:
    """Sequential, since policy may judge one call by what an earlier one noted."""
    return ToolDefinition(
        name=tool.name,
        description=tool.description or None,
        parameters_json_schema=without_hints(json.loads(tool.args_schema)),
        sequential=True,
    )


def size_of(messages: Sequence[ModelMessage], tools: Sequence[ToolDefinition] = ()) -> int:
    """A guess at tokens, which needs no vendor's tokenizer and is the same in every run."""
    said = [
        [part.get(name) for name in ("content", "tool_name", "args")]
        for message in ModelMessagesTypeAdapter.dump_python(list(messages))
        for part in message["parts"]
    ]
    offered = [
        json.dumps([tool.name, tool.description, tool.parameters_json_schema]) for tool in tools
    ]
    return tokens_in([said, offered])
