"""The app's tools as LangChain tools.

A tool is handed only a call's id, perhaps in a process that resumed from a checkpoint and never saw
the reply. So the journal says which step each id stands for, and what came before it.
"""

import asyncio
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from itertools import takewhile
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.tools import BaseTool

from remit.agents.calls import Calls, Told
from remit.agents.langgraph.history import noted, since_prompt, told_in
from remit.policy.contracts.hints import without_hints
from remit.schemas.control import ToolSpec
from remit.schemas.errors import RemitError
from remit.schemas.hashing import Json, digest
from remit.streams.client.journal import recalled
from remit.streams.client.run import Run
from remit.streams.client.stopped import Waiting

ASYNC_ONLY = "A governed graph is asynchronous. Use ainvoke or astream, in its nodes too."


class Tools:
    """Those granted when the turn began. One that has been taken away since is only hidden."""

    def __init__(
        self, run: Run, turn: str, granted: list[ToolSpec], safety: Mapping[str, str], *, wait: bool
    ) -> None:
        self._run, self._turn, self._safety, self._wait = run, turn, safety, wait
        self._reads = {name for name in safety if safety[name] == "read"}
        self._writers = safety.keys() - self._reads
        self._one_at_a_time = asyncio.Lock()  # policy may judge a call by what another noted
        self._writes: dict[str, Told] = {}
        self._unanswered: dict[str, BaseException] = {}
        self._made: dict[str, list[Json]] = {}  # for each reply, as far as the journal was read
        specs = {tool.name: tool for tool in granted}
        self.hidden = safety.keys() - specs.keys()
        self.all: list[BaseTool] = [
            _Tool(
                name=name,
                description=specs[name].description if name in specs else "",
                args_schema=without_hints(json.loads(specs[name].args_schema))
                if name in specs
                else {},
                tools=self,
            )
            for name in safety
        ]

    def require_answers(self) -> None:
        """A graph may show a tool's exception to the model, which would then try again."""
        for error in self._unanswered.values():
            raise error

    async def expect(self, name: str, reply: AIMessage, before: Sequence[BaseMessage]) -> None:
        """Give each call in this reply its step, and an id that no other in the turn has."""
        earlier = [asdict(it) for it in self._repeatable(before)]
        writes = sum(call["name"] in self._writers for call in reply.tool_calls)
        last_write = "", ""
        for at, call in enumerate(reply.tool_calls, 1):
            if call["name"] not in self._safety:
                continue
            place = step = f"{name}.{at}"
            if call["name"] in self._writers:
                # A write that is asked for twice running is one step, whichever starts first.
                asked = json.dumps([call["name"], call["args"]], sort_keys=True)
                step = last_write[1] if asked == last_write[0] else place
                last_write = asked, step
            entry: dict[str, Any] = {"place": place, "step": step, "earlier": earlier}
            if writes > 1 and call["name"] in self._writers:
                entry["among"] = name
            call_id = call["id"] or "call"
            while not await self._take_id(call_id, entry):
                call_id = f"call_{digest('remit.call-id', call_id, name, str(at))[:12].hex()}"
            call["id"] = call_id

    async def call(self, call_id: str | None, tool: str, args: dict[str, Any]) -> ToolMessage:
        run = self._run
        async with self._one_at_a_time:
            if not (call_id and (entry := await recalled(run.channel, self._entry_of(call_id)))):
                raise RemitError(
                    f"This call to {tool} is in no journalled reply, so it is not made. Ask "
                    "through governed.model, and give the tool the whole call, with its id."
                )
            self._unanswered.pop(call_id, None)
            self.require_answers()
            try:
                told = await self._make(entry, tool, args)
            except (Exception, Waiting) as error:
                self._unanswered[call_id] = error
                raise
        is_write = tool not in self._reads
        if is_write:
            self._writes.pop(told.step, None)
            self._writes[told.step] = replace(told, text="")
        return ToolMessage(
            told.text,
            name=tool,
            tool_call_id=call_id,
            status="error" if told.state == "refused" else "success",
            response_metadata=noted(run, [told] if is_write else []),
        )

    async def _make(self, entry: Json, tool: str, args: dict[str, Any]) -> Told:
        """A reply's writes are journalled as they are made, so each knows those before it."""
        run, reply = self._run, entry.get("among")
        made = self._made.setdefault(reply, [])
        while reply and (it := await recalled(run.channel, f"{reply}/write {len(made) + 1}")):
            made.append(it)
        before = [*takewhile(lambda it: it["place"] != entry["place"], made)]
        earlier = [Told(**it) for it in (*entry["earlier"], *(it["told"] for it in before))]
        calls = Calls(run, self._reads, wait=self._wait, earlier=earlier)
        told = await calls.make(entry["step"], tool, args)
        if reply and len(before) == len(made) and told.state != "refused":
            note = {"place": entry["place"], "told": asdict(replace(told, text=""))}
            made.append(await run.record(f"{reply}/write {len(made) + 1}", lambda: note))
        return told

    def _repeatable(self, messages: Sequence[BaseMessage]) -> list[Told]:
        """Open writes, and the last that was done since the user spoke."""
        ours = {it.step: it for it in told_in(self._run, messages)} | self._writes
        lately = [*told_in(self._run, since_prompt(messages)), *self._writes.values()]
        last_done = [it for it in lately if it.state == "done"][-1:]
        return [*(it for it in ours.values() if it.state == "open"), *last_done]

    async def _take_id(self, call_id: str, entry: dict[str, Any]) -> bool:
        first = await self._run.record(self._entry_of(call_id), lambda: entry)
        return bool(first["place"] == entry["place"])

    def _entry_of(self, call_id: str) -> str:
        return f"{self._turn}/call {digest('remit.call-id', call_id)[:12].hex()}"


class _Tool(BaseTool):
    tools: Tools

    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> tuple[Any, Any]:
        """By position, so that no argument's name, such as `config`, means anything here."""
        return (tool_call_id, tool_input), {}

    async def _arun(self, call_id: str | None, args: dict[str, Any]) -> ToolMessage:
        return await self.tools.call(call_id, self.name, args)

    def _run(self, *args: Any) -> Any:
        raise RemitError(ASYNC_ONLY)
