"""A chat model whose replies are journalled before the graph sees them.

A reply is named by its turn, its node and its number there. The number is also noted on the
message, because a graph that resumes from a checkpoint does not ask for its earlier replies again.
"""

import asyncio
import json
import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import pydantic_core
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import Runnable, ensure_config
from langchain_core.utils.function_calling import convert_to_openai_tool

from remit.agents.langgraph.history import has_foreign_results, note_on, noted, since_prompt
from remit.agents.langgraph.tools import ASYNC_ONLY, Tools
from remit.agents.model_usage import MAX_TOKENS, ModelCall, Prices, tokens_in
from remit.schemas.errors import RemitError
from remit.schemas.hashing import Json, sha256
from remit.streams.client.run import Run


@dataclass
class _Node:
    replies: int = 0
    asking: asyncio.Lock = field(default_factory=asyncio.Lock)


class Replies:
    def __init__(
        self, run: Run, turn: str, tools: Tools, prompt_version: str, prices: Prices
    ) -> None:
        self._run, self._turn, self.tools = run, turn, tools
        self._labels, self._prices = {"prompt": prompt_version}, prices
        self._nodes: dict[str, _Node] = defaultdict(_Node)

    async def next(
        self, model: "JournalledModel", messages: list[BaseMessage], options: dict[str, Any]
    ) -> AIMessage:
        self.tools.require_answers()
        run, place = self._run, "/".join([self._turn, *_nodes_above()])
        node, ours = self._nodes[place], _numbered(run, place, messages)
        prompt = _fingerprint(messages)

        async def make() -> Json:
            # Without the graph's callbacks, which would stream a reply that may yet be lost.
            reply = await model.bound.ainvoke(messages, {"callbacks": []}, **options)
            # Arguments are also kept as text, so that no number in them is changed to fit.
            args = [json.dumps(it["args"], ensure_ascii=False) for it in reply.tool_calls]
            return _fit_to_keep({"prompt": prompt, "message": reply.model_dump(), "args": args})

        async with node.asking:
            number = (node.replies or self._resumed_after(ours, messages)) + 1
            name = f"{place}/{number}"
            kept = await self._model_call(model, messages, options).record(run, name, make, _tokens)
            if not ours and kept["prompt"] != prompt:
                raise self._reused("with another prompt.")
            reply = AIMessage(**kept["message"])
            for call, args in zip(reply.tool_calls, kept.get("args", ()), strict=False):
                with suppress(ValueError):  # a credential was struck out, with a quote beside it
                    call["args"] = json.loads(args)
            reply.response_metadata |= noted(run, place=place, number=number)
            await self.tools.expect(name, reply, messages)
            node.replies = number  # only now: an attempt that failed must not shift later names
        return reply

    def _resumed_after(self, ours: dict[int, int], messages: list[BaseMessage]) -> int:
        if not ours:
            return 0
        last = max(ours)
        after = messages[ours[last] + 1 :]
        if any(isinstance(it, HumanMessage) for it in after):
            raise self._reused("in this history. To resume a checkpoint, give None as the input.")
        # A graph that was begun again on its last reply gets that reply, and runs its tools.
        return last if after else last - 1

    def _reused(self, how: str) -> RemitError:
        return RemitError(
            f"{self._run.task} has already run {self._turn!r} {how} "
            "Give each new message its own name, as in govern(run, turn=message_id)."
        )

    def _model_call(
        self, model: "JournalledModel", messages: list[BaseMessage], options: dict[str, Any]
    ) -> ModelCall:
        about = model.wrapped._get_ls_params(**options)  # noqa: SLF001 (LangChain has no other way)
        said = [[it.content, getattr(it, "tool_calls", None)] for it in messages]
        has_native_tools = any("function" not in tool for tool in model.offered)
        return ModelCall(
            model=f"{about.get('ls_provider')}:{about.get('ls_model_name', 'unnamed')}",
            size=tokens_in([said, json.dumps(model.offered, default=str)]),
            max_tokens=about.get("ls_max_tokens") or MAX_TOKENS,
            labels=self._labels,
            prices=self._prices,
            untrusted=has_native_tools or has_foreign_results(self._run, messages),
        )


class JournalledModel(BaseChatModel):
    wrapped: BaseChatModel
    replies: Replies
    with_tools: Runnable[LanguageModelInput, AIMessage] | None = None
    offered: list[dict[str, Any]] = []  # noqa: RUF012

    @property
    def bound(self) -> Runnable[LanguageModelInput, AIMessage]:
        return self.with_tools or self.wrapped

    @property
    def _llm_type(self) -> str:
        return "remit"

    def bind_tools(self, tools: Sequence[Any], **options: Any) -> "JournalledModel":
        hidden = self.replies.tools.hidden
        shown = [tool for tool in tools if getattr(tool, "name", None) not in hidden]
        bound = self.wrapped.bind_tools(shown, **options) if shown else None
        return self.model_copy(update={"with_tools": bound, "offered": [*map(_described, shown)]})

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **options: Any
    ) -> ChatResult:
        reply = await self.replies.next(self, messages, options | {"stop": stop})
        return ChatResult(generations=[ChatGeneration(message=reply)])

    def _generate(self, *args: Any, **options: Any) -> ChatResult:
        raise RemitError(ASYNC_ONLY)


def _nodes_above() -> list[str]:
    """From the outermost graph's inwards, without the ids that differ in each invocation."""
    path = ensure_config().get("metadata", {}).get("langgraph_checkpoint_ns", "")
    return [part.partition(":")[0] for part in path.split("|") if part]


def _numbered(run: Run, place: str, messages: list[BaseMessage]) -> dict[int, int]:
    """Where each of a node's replies stands in the history."""
    notes = enumerate(note_on(run, message) for message in messages)
    return {note["number"]: at for at, note in notes if note.get("place") == place}


def _fingerprint(messages: list[BaseMessage]) -> str:
    """Of the user's last message alone, since instructions and the rest may change in between."""
    prompt = [it.content for it in since_prompt(messages) if isinstance(it, HumanMessage)]
    return sha256(pydantic_core.to_json(prompt, bytes_mode="base64")).hex()


def _described(tool: Any) -> dict[str, Any]:
    """A provider's own tool has a type of its own, and no OpenAI form."""
    is_native = isinstance(tool, dict) and tool.get("type") not in (None, "function", "object")
    return tool if is_native else convert_to_openai_tool(tool)


def _tokens(kept: Json) -> tuple[int, int]:
    usage = kept["message"]["usage_metadata"] or {}
    return usage.get("input_tokens", 0), usage.get("output_tokens", 0)


def _fit_to_keep(value: Any) -> Json:
    """A model may write numbers and half characters that the log refuses. They become text."""
    match value:
        case dict():
            return {_fit_to_keep(str(key)): _fit_to_keep(each) for key, each in value.items()}
        case list():
            return [_fit_to_keep(each) for each in value]
        case str():
            return value.encode(errors="replace").decode()
        case int() | float() if abs(value) >= 2**53 or math.isnan(value):
            return str(value)
    return value
