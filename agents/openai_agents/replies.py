"""A model whose replies are journalled before the runner sees them, each under its number."""

import asyncio
import json
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any

import pydantic_core
from agents import FunctionTool, Model, ModelResponse, ModelSettings, Usage
from openai.types.responses import Response, ResponseCompletedEvent

from remit.agents.model_usage import MAX_TOKENS, ModelCall, Prices, tokens_in
from remit.agents.openai_agents.tools import Tools, left_open
from remit.schemas.errors import RemitError
from remit.schemas.hashing import Json, digest, sha256
from remit.streams.client.run import Run

# As the runner passes them, by position or by name.
_PARAMETERS = (
    *("system_instructions", "input", "model_settings", "tools"),
    *("output_schema", "handoffs", "tracing"),
)

Request = dict[str, Any]


class Replies:
    def __init__(
        self, run: Run, turn: str, tools: Tools, prompt_version: str, prices: Prices
    ) -> None:
        self._run, self._turn, self.tools = run, turn, tools
        self._labels, self._prices = {"prompt": prompt_version}, prices
        self._count, self._asking = 0, asyncio.Lock()

    async def next(self, model: Model, request: Request) -> Json:
        self.tools.require_answers()
        run, given, settings = self._run, request["input"], request["model_settings"]
        history = [{"role": "user", "content": given}] if isinstance(given, str) else given
        last_said = [it.get("content") for it in history if it.get("role") == "user"][-1:]
        prompt = sha256(pydantic_core.to_json(last_said, bytes_mode="base64")).hex()
        request = request | {
            "tools": [it for it in request["tools"] if it.name not in self.tools.hidden],
            "model_settings": replace(settings, max_tokens=settings.max_tokens or MAX_TOKENS),
        }

        async def make() -> Json:
            return {"prompt": prompt, **_fit_to_keep(await model.get_response(**request))}

        async with self._asking:
            name = f"{self._turn}/{self._count + 1}"
            kept = await self._model_call(model, request, history).record(run, name, make, _tokens)
            if not self._count:
                if kept["prompt"] != prompt:
                    raise RemitError(
                        f"{run.task} has already run {self._turn!r} with another prompt. "
                        "Give each message its own name, as in govern(run, turn=message_id)."
                    )
                self.tools.calls.writes = await left_open(run, history)
            self._count += 1  # only now: an attempt that failed must not shift later names
        self._expect(name, kept["output"], history)
        return kept

    def _expect(self, name: str, output: list[Json], history: list[Json]) -> None:
        """Give each call its step, and an id that no other has, as the runner requires."""
        taken = {it.get("call_id") for it in history}
        calls = (it for it in output if it["type"] == "function_call")
        for at, call in enumerate(calls, 1):
            step, call_id = f"{name}.{at}", call.get("call_id")
            if not call_id or call_id in taken or call_id in self.tools.steps:
                call["call_id"] = f"call_{digest('remit.call-id', step)[:12].hex()}"
            self.tools.steps[call["call_id"]] = step

    def _model_call(self, model: Model, request: Request, history: list[Json]) -> ModelCall:
        functions = [it for it in request["tools"] if isinstance(it, FunctionTool)]
        offered = [[it.name, it.description, it.params_json_schema] for it in functions]
        used = {it["name"] for it in history if it.get("type") == "function_call"}
        own = {it.name for it in functions} - self.tools.names
        named = getattr(model, "model", None)
        return ModelCall(
            model=named if isinstance(named, str) else type(model).__name__,
            size=tokens_in([request["system_instructions"], _said(history), json.dumps(offered)]),
            max_tokens=request["model_settings"].max_tokens,
            labels=self._labels,
            prices=self._prices,
            # Remit never saw what the agent's own tools, or the provider's, have read.
            untrusted=len(functions) < len(request["tools"]) or bool(own & used),
        )


class JournalledModel(Model):
    def __init__(self, wrapped: Model, replies: Replies) -> None:
        self._wrapped, self._replies = wrapped, replies

    def get_default_model_settings(self) -> ModelSettings | None:
        return self._wrapped.get_default_model_settings()

    def get_retry_advice(self, request: Any) -> Any:
        return self._wrapped.get_retry_advice(request)

    async def close(self) -> None:
        await self._wrapped.close()

    async def get_response(self, *args: Any, **options: Any) -> ModelResponse:
        kept = await self._ask(args, options)
        return ModelResponse(
            output=_response(kept).output,
            usage=Usage(requests=1, **kept["usage"]),
            response_id=kept["id"],
            end_turn=kept["end_turn"],
        )

    async def stream_response(self, *args: Any, **options: Any) -> AsyncIterator[Any]:
        """A reply is streamed only once it is whole and in the journal."""
        kept = await self._ask(args, options)
        whole = ResponseCompletedEvent.model_construct(
            type="response.completed", sequence_number=0, response=_response(kept)
        )
        yield self.with_turn_decision(whole, end_turn=kept["end_turn"])

    async def _ask(self, args: tuple[Any, ...], options: Request) -> Json:
        request = dict(zip(_PARAMETERS, args, strict=False)) | options
        return await self._replies.next(self._wrapped, request)


def _fit_to_keep(reply: ModelResponse) -> dict[str, Json]:
    """A reply that is cut off can end in half a character, which has no UTF-8."""
    items = [it.model_dump(exclude_unset=True, warnings=False) for it in reply.output]
    text = json.dumps(items, ensure_ascii=False, default=str).encode(errors="replace")
    counts = ("input_tokens", "output_tokens", "total_tokens")
    return {
        "id": reply.response_id,
        "output": json.loads(text),
        "usage": {name: getattr(reply.usage, name) for name in counts},
        "end_turn": reply.end_turn,
    }


def _response(kept: Json) -> Response:
    """Unvalidated, as the OpenAI client builds it, since providers leave fields out."""
    return Response.model_construct(id=kept["id"], output=kept["output"], usage=kept["usage"])


def _tokens(kept: Json) -> tuple[int, int]:
    return kept["usage"]["input_tokens"], kept["usage"]["output_tokens"]


def _said(value: Json) -> Json:
    """An inline image counts as a file, and not by the length of its text."""
    if isinstance(value, dict | list):
        return [*map(_said, value.values() if isinstance(value, dict) else value)]
    return b"" if isinstance(value, str) and value.startswith("data:") else value
