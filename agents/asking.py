"""One call to a model: reserved before it is made, and journalled before anyone acts on it."""

import json
import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from pydantic_ai import ModelMessage, ModelResponse, ToolCallPart, ToolDefinition
from pydantic_ai.messages import ModelMessagesTypeAdapter

from remit.schemas.budgets import Spend
from remit.schemas.control import ToolSpec
from remit.schemas.errors import RemitError
from remit.streams.run import Run

Prices = Mapping[str, tuple[float, float]]

BYTES_PER_TOKEN = 3
_TOKENS_PER_FILE = 2_000
_FRAMING_TOKENS = 300  # what a provider's own template adds


@dataclass(frozen=True)
class Question:
    """What is known of a call beforehand. `size` is a guess at its input tokens."""

    model: str
    size: int
    max_tokens: int
    labels: Mapping[str, str]
    prices: Prices = field(default_factory=dict)
    untrusted: bool = False

    def spend(self, tokens_in: int, tokens_out: int) -> Spend:
        if self.prices and self.model not in self.prices:
            raise RemitError(f"{self.model} has no price. Add it to prices, as (0, 0) if free.")
        per_in, per_out = self.prices.get(self.model, (0, 0))
        money = math.ceil((tokens_in * per_in + tokens_out * per_out) / 1e6)
        return Spend(tokens=tokens_in + tokens_out, money=money)


async def ask(
    run: Run, name: str, question: Question, request: Callable[[], Awaitable[ModelResponse]]
) -> ModelResponse:
    # Half as much again, since digits and rare words take more tokens than the guess allows.
    reserve = question.spend(question.size * 3 // 2 + _FRAMING_TOKENS, question.max_tokens)

    async def make() -> ModelResponse:
        return _fit_to_keep(await request())

    def used(reply: ModelResponse) -> Spend:
        usage = reply.usage
        is_measured = usage.input_tokens > 0
        return question.spend(usage.input_tokens, usage.output_tokens) if is_measured else reserve

    labels = {"model": question.model, **question.labels}
    return await run.record(
        name, make, reserve=reserve, used=used, labels=labels, untrusted=question.untrusted
    )


def _fit_to_keep(reply: ModelResponse) -> ModelResponse:
    """Arguments stay text, as they may hold numbers that the log refuses. Ids become distinct."""
    parts, ids = list(reply.parts), set[str]()
    for at, part in enumerate(parts):
        if isinstance(part, ToolCallPart):
            call_id = part.tool_call_id + (f"-{at}" if part.tool_call_id in ids else "")
            args = json.dumps(part.args) if isinstance(part.args, dict) else part.args
            parts[at] = replace(part, tool_call_id=call_id, args=args)
            ids.add(call_id)
    usage = reply.usage
    if usage.cost is None:
        with suppress(LookupError, ValueError):  # a model with no published price
            usage = replace(usage, cost=reply.cost().total_price)
    return replace(reply, parts=parts, usage=usage)


def definition(tool: ToolSpec) -> ToolDefinition:
    """Sequential, since policy may judge one call by what an earlier one noted."""
    return ToolDefinition(
        name=tool.name,
        description=tool.description or None,
        parameters_json_schema=json.loads(tool.args_schema),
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


def tokens_in(value: object) -> int:
    if isinstance(value, bytes):
        return _TOKENS_PER_FILE
    if isinstance(value, dict):
        return tokens_in([*value, *value.values()])
    if isinstance(value, list | tuple):
        return sum(map(tokens_in, value))
    return math.ceil(len(str(value or "").encode(errors="replace")) / BYTES_PER_TOKEN)
