"""Govern a Pydantic AI agent: `agent.run(prompt, capabilities=[Governed(run)])`."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import KW_ONLY, asdict, dataclass, field, replace
from typing import Any, Literal

import pydantic_core
from pydantic_ai import ModelMessage, ModelResponse, RunContext, ToolDefinition, ToolReturn
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ToolReturnPart, UserPromptPart
from pydantic_ai.models import CompletedStreamedResponse, Model, ModelRequestParameters
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool

from remit.agents.calls import Calls, Told
from remit.agents.granted import granted_tools
from remit.agents.model_requests import ask, definition, size_of
from remit.agents.model_usage import MAX_TOKENS, ModelCall, Prices, tokens_in
from remit.schemas.errors import RemitError
from remit.schemas.hashing import sha256
from remit.streams.client.run import Run

__all__ = ["Governed", "outcomes"]

_ANY_OBJECT = pydantic_core.SchemaValidator(pydantic_core.core_schema.dict_schema())


@dataclass
class Governed(AbstractCapability[Any]):
    """Gives the agent the tools that the run is granted, and journals and budgets its model.

    `turn` names this `agent.run` within the task. With `pending="tell"`, a call that waits for a
    human is reported as pending. `untrusted` says that the prompt holds a stranger's words.
    """

    run: Run
    _: KW_ONLY
    turn: str = "turn"
    pending: Literal["wait", "tell"] = "wait"
    prompt_version: str = "1"
    prices: Prices = field(default_factory=dict)
    untrusted: bool = False

    async def for_run(self, ctx: RunContext[Any]) -> AbstractCapability[Any]:
        if self.pending not in ("wait", "tell"):
            raise RemitError(f'pending is "wait" or "tell", and not {self.pending!r}.')
        granted = await granted_tools(self.run)
        parts = (part for message in ctx.messages for part in message.parts)
        said = [*(part.content for part in parts if isinstance(part, UserPromptPart)), ctx.prompt]
        now: dict[str, Any] = {
            "prompt": sha256(pydantic_core.to_json(said, bytes_mode="base64")).hex(),
            "tools": {tool.name: tool.safety for tool in granted},
        }
        first = await self.run.record(self.turn, lambda: now, untrusted=self.untrusted)
        if first["prompt"] != now["prompt"]:
            raise RemitError(
                f"{self.run.task} has already run {self.turn!r} with another prompt. "
                "Give each message its own name, as in Governed(run, turn=message_id)."
            )
        safety = first["tools"]
        reads = {name for name in safety if safety[name] == "read"}
        left_open = _open_in(self.run, ctx.messages)
        calls = Calls(self.run, reads, wait=self.pending == "wait", earlier=left_open)
        shown = [definition(tool) for tool in granted if tool.name in safety]
        return _Turn(self, _Tools(calls, self.run.task, shown, set(safety)))


async def outcomes(run: Run, messages: Sequence[ModelMessage]) -> str:
    """Wait for each call that these messages left pending. Say how they ended, for the model."""
    calls = Calls(run, (), wait=True)
    ended = [await calls.make(it.step, it.tool, it.args) for it in _open_in(run, messages)]
    return "\n".join(it.news for it in ended)


def _open_in(run: Run, messages: Sequence[ModelMessage]) -> list[Told]:
    returns = (part for each in messages for part in each.parts if isinstance(part, ToolReturnPart))
    notes = (part.metadata for part in returns if isinstance(part.metadata, dict))
    told = [Told(**note["remit"]) for note in notes if note.get("remit_task") == run.task]
    return [it for it in {it.step: it for it in told}.values() if it.state == "open"]


class _Tools(AbstractToolset[Any]):
    """The tools granted when the turn began. One revoked since stays, hidden from the model."""

    def __init__(
        self, calls: Calls, task: str, shown: list[ToolDefinition], names: set[str]
    ) -> None:
        self._calls, self._task, self.names = calls, task, names
        self.hidden = names - {tool.name for tool in shown}
        self._tools = [*shown, *(ToolDefinition(name=it, sequential=True) for it in self.hidden)]
        self.steps: dict[str | None, str] = {}  # for the latest reply's call ids

    @property
    def id(self) -> str:
        return "remit"

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        return {
            it.name: ToolsetTool(
                toolset=self, tool_def=it, max_retries=3, args_validator=_ANY_OBJECT
            )
            for it in self._tools
        }

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> ToolReturn:
        if ctx.tool_call_id not in self.steps:
            raise RemitError(f"This call to {name} is in no journalled reply, so it is not made.")
        told = await self._calls.make(self.steps[ctx.tool_call_id], name, tool_args)
        note = {"remit_task": self._task, "remit": asdict(replace(told, text=""))}
        return ToolReturn(told.text, metadata=note)


@dataclass
class _Turn(AbstractCapability[Any]):
    terms: Governed
    tools: _Tools
    replies: int = 0

    def get_toolset(self) -> _Tools:
        return self.tools

    def get_wrapper_model(self, model: Model) -> Model:
        return _Journalled(model, self)


class _Journalled(WrapperModel):
    def __init__(self, model: Model, turn: _Turn) -> None:
        super().__init__(model)
        self._turn = turn

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        turn, terms, offer = self._turn, self._turn.terms, model_request_parameters
        shown = [tool for tool in offer.function_tools if tool.name not in turn.tools.hidden]
        offer = replace(offer, function_tools=shown)
        settings: ModelSettings = {"max_tokens": MAX_TOKENS}
        settings.update(self.wrapped.settings or {})
        settings.update(model_settings or {})
        own = {tool.name for tool in shown} - turn.tools.names
        used = {getattr(part, "tool_name", "") for message in messages for part in message.parts}
        instructions = tokens_in([part.content for part in offer.instruction_parts or ()])
        model_call = ModelCall(
            model=self.wrapped.model_id,
            size=size_of(messages, [*shown, *offer.output_tools]) + instructions,
            max_tokens=settings["max_tokens"],
            labels={"prompt": terms.prompt_version},
            prices=terms.prices,
            untrusted=bool(own & used or offer.native_tools),  # Remit never saw what these read
        )
        name = f"{terms.turn}/{turn.replies + 1}"
        reply = await ask(
            terms.run, name, model_call, lambda: self.wrapped.request(messages, settings, offer)
        )
        turn.replies += 1  # only now: an attempt that failed must not shift later names
        calls = enumerate(reply.tool_calls, 1)
        turn.tools.steps = {call.tool_call_id: f"{name}.{at}" for at, call in calls}
        return reply

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncIterator[CompletedStreamedResponse]:
        """A reply is streamed only once it is whole and in the journal."""
        reply = await self.request(messages, model_settings, model_request_parameters)
        yield CompletedStreamedResponse(
            reply, model_request_parameters=model_request_parameters, replay_events=True
        )
