"""The loop's model calls: which model, with which prompt, and what to do when it fails."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic_ai import ModelMessage, ModelRequest, ModelResponse, ToolDefinition
from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import ModelAPIError, UnexpectedModelBehavior
from pydantic_ai.messages import InstructionPart
from pydantic_ai.models import Model, ModelRequestParameters, infer_model

from remit.agents.loop.options import LoopOptions
from remit.agents.loop.prompts import PROMPTS, Kind
from remit.agents.model_requests import ask, size_of
from remit.agents.model_usage import ModelCall, tokens_in
from remit.schemas.hashing import digest
from remit.streams.client.journal import look_up
from remit.streams.client.run import Run

_ERROR, _VERSIONS = "remit_error", "remit_versions"  # in a reply's metadata


class ModelCaller:
    def __init__(self, run: Run, options: LoopOptions) -> None:
        self._run, self._options = run, options
        self._named: dict[str, Model] = {}

    async def text(self, name: str, kind: Kind, prompt: str) -> str:
        """Empty if the model failed."""
        reply = await self.reply(name, kind, [ModelRequest.user_text_prompt(prompt)])
        return (reply.text or "").strip()

    async def reply(
        self,
        name: str,
        kind: Kind,
        messages: list[ModelMessage],
        tools: Sequence[ToolDefinition] = (),
    ) -> ModelResponse:
        """A failure is journalled like any reply, so that later runs take the same way round it."""
        options, model = self._options, self._options.model_for(kind)
        ready = await self._ready(model, name) if isinstance(model, str) else model
        own = options.instructions if kind in ("plan", "act") else ""
        instructions = f"{own}\n\n{PROMPTS[kind]}".strip()
        model_id = model if isinstance(model, str) else model.model_id
        versions = {"model": model_id, "prompt": digest("remit.prompt", instructions)[:4].hex()}

        async def request() -> ModelResponse:
            offer = ModelRequestParameters(
                function_tools=list(tools),
                instruction_parts=[InstructionPart(instructions)],
            )
            try:
                reply = await model_request(
                    ready,
                    messages,
                    model_settings={"max_tokens": options.max_tokens},
                    model_request_parameters=offer,
                )
            except (ModelAPIError, UnexpectedModelBehavior) as error:
                return ModelResponse([], metadata={_ERROR: f"{error!s:.300}"})
            return replace(reply, metadata=(reply.metadata or {}) | {_VERSIONS: versions})

        question = ModelCall(
            model=model_id,
            size=size_of(messages, tools) + tokens_in(instructions),
            max_tokens=options.max_tokens,
            labels={"kind": kind, "prompt": versions["prompt"]},
            prices=options.prices,
        )
        return await ask(self._run, name, question, request)

    async def _ready(self, model: str, name: str) -> Model | str:
        """Made before anything is reserved, so a wrong name or a missing key costs no budget.

        A reply that is in the journal needs neither.
        """
        if model not in self._named and not await look_up(self._run.channel, name):
            self._named[model] = infer_model(model)
        return self._named.get(model, model)


def versions_of(reply: ModelResponse) -> dict[str, str]:
    """The `model` and `prompt` that made it, which a later run may no longer have."""
    return dict((reply.metadata or {}).get(_VERSIONS, {}))


def fault_of(reply: ModelResponse) -> str | None:
    """Why nothing can be made of a reply, if that is so."""
    if error := (reply.metadata or {}).get(_ERROR):
        return str(error)
    if reply.tool_calls:
        return None
    if reply.finish_reason == "length":
        return "the reply was too long, and was cut off"
    return None if (reply.text or "").strip() else "the reply was empty"
