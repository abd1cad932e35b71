"""The app's tools as the SDK's function tools.

The SDK's history has no place for a note, so the journal says which step a pending call is.
"""

import asyncio
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import pydantic_core
from agents import FunctionTool
from agents.tool_context import ToolContext

from remit.agents.calls import Calls, Told, tells_of_an_open_call
from remit.policy.contracts.hints import without_hints
from remit.schemas.control import ToolSpec
from remit.schemas.errors import RemitError
from remit.schemas.hashing import Json, digest
from remit.streams.client.journal import recalled
from remit.streams.client.run import Run
from remit.streams.client.stopped import Waiting


class Tools:
    """Those granted when the turn began. One that has been taken away since is only hidden."""

    def __init__(
        self, run: Run, granted: list[ToolSpec], safety: Mapping[str, str], *, wait: bool
    ) -> None:
        self._run, self.names = run, set(safety)
        self.calls = Calls(run, {name for name in safety if safety[name] == "read"}, wait=wait)
        self.steps: dict[str, str] = {}  # for each call id in a journalled reply
        self._one_at_a_time = asyncio.Lock()  # policy may judge a call by what another noted
        self._unanswered: BaseException | None = None
        specs = {tool.name: tool for tool in granted}
        self.hidden = self.names - specs.keys()
        self.all = [self._function(name, specs.get(name)) for name in safety]

    def require_answers(self) -> None:
        """The SDK wraps a tool's exception, and may show it to a model, which would try again."""
        if self._unanswered:
            raise self._unanswered

    def _function(self, name: str, spec: ToolSpec | None) -> FunctionTool:
        return FunctionTool(
            name=name,
            description=spec.description if spec else "",
            params_json_schema=without_hints(json.loads(spec.args_schema)) if spec else {},
            on_invoke_tool=self._invoke,
            strict_json_schema=False,  # strict would make every optional argument a required one
        )

    async def _invoke(self, context: ToolContext[Any], text: str) -> str:
        async with self._one_at_a_time:
            try:
                self.require_answers()
                return await self._call(context.tool_call_id, context.tool_name, text)
            except (Exception, Waiting) as error:
                self._unanswered = error
                raise RemitError(f"The call has no answer: {error!r}") from error

    async def _call(self, call_id: str, tool: str, text: str) -> str:
        if (step := self.steps.get(call_id)) is None:
            raise RemitError(
                f"This call to {tool} is in no journalled reply, so it is not made. "
                "Give the agent a model from governed.model."
            )
        try:
            args = pydantic_core.from_json(text or "{}")
        except ValueError:
            args = None
        if not isinstance(args, dict):
            return "It was not tried: its arguments must be a JSON object."
        told = await self.calls.make(step, tool, args)
        if told.state == "open" or told.step != step:
            note = asdict(replace(told, text=""))
            await self._run.record(_note_on(call_id, tool, text), lambda: note)
        return told.text


async def left_open(run: Run, history: Sequence[Json]) -> list[Told]:
    results = (it for it in history if it.get("type") == "function_call_output")
    noted = {it["call_id"] for it in results if tells_of_an_open_call(str(it["output"]))}
    latest = {}
    for call in history:
        if call.get("type") == "function_call" and call["call_id"] in noted:
            name = _note_on(call["call_id"], call["name"], call["arguments"])
            if note := await recalled(run.channel, name):
                latest[note["step"]] = Told(**note)
    return [it for it in latest.values() if it.state == "open"]


def _note_on(call_id: str, tool: str, text: str) -> str:
    return f"call {digest('remit.call-id', call_id, tool, text)[:12].hex()}"
