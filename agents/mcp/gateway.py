"""One agent's gateway: the applied tools that it is granted, each call of them a proposal."""

import asyncio
import json
import random
import re
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from remit.agents.mcp import replies
from remit.agents.mcp.app import GROUP
from remit.agents.mcp.calls import Call, Calls
from remit.agents.mcp.replies import REPEAT, STATUS
from remit.policy.contracts.hints import without_hints
from remit.schemas.control import NOTIFY, UNDO_SUFFIX, ToolSpec
from remit.schemas.errors import Refusal, RefusalError, RemitError
from remit.schemas.keys import Key, name_of
from remit.streams.client.connection import Client
from remit.streams.client.stopped import Stopped
from remit.streams.link.requests import Unanswered

TASK = "mcp"
_MOST_TAKEOVERS = 10
_PAUSE_S = 0.25
_AFRESH = "To go on, a human must start the gateway with another --session."

Context = ServerRequestContext[Any, Any]


@dataclass(frozen=True)
class Terms:
    session: str | None = None  # by default, one for each agent
    wait_s: float = 20
    window_s: float = 300


class Gateway:
    def __init__(self, client: Client, key: Key, terms: Terms) -> None:
        self._client, self.key, self._terms = client.using(key), key, terms
        self._session = terms.session or f"mcp-{name_of(key.actor)}"
        self._calls: Calls | None = None
        self._starting = asyncio.Lock()

    async def start(self) -> Calls:
        """Start a run, unless there is one. This is also what proves the key."""
        async with self._starting:
            if self._calls is None:
                async with self._client.task(TASK, session=self._session) as run:
                    self._calls = Calls(run, self._terms.wait_s, self._terms.window_s)
            return self._calls

    async def tools(self) -> list[types.Tool]:
        return [*map(_described, (await self._granted()).values()), STATUS, REPEAT]

    async def call(self, name: str, args: dict[str, Any]) -> types.CallToolResult:
        try:
            return await self._call_in_turn(name, args)
        except Stopped as stop:
            if stop.cause in ("cancelled", "taken_over"):
                return replies.error(f"A human has ended the session {self._session}. {_AFRESH}")
            return replies.error(f"A human must let this task go on. {stop}")
        except Unanswered:
            return replies.error("Remit does not answer. It is safe to make the same call again.")
        except RemitError as error:
            is_full = isinstance(error, RefusalError) and error.code == Refusal.SESSION_FULL
            return replies.error(f"{error}. {_AFRESH}" if is_full else str(error))

    async def _call_in_turn(self, name: str, args: dict[str, Any]) -> types.CallToolResult:
        """Two gateways of one agent fence each other, and each takes the task back when needed."""
        call = None
        for takeovers in range(_MOST_TAKEOVERS):
            calls = await self.start()
            try:
                call = call or await self._meant(calls, name, args)
                return await self._answer(calls, call, is_retry=name != STATUS.name)
            except RefusalError as refusal:
                if refusal.code != Refusal.RUN_FENCED:
                    raise
                if self._calls is calls:
                    self._calls = None
            # In step with each other, neither would ever keep the task long enough to answer.
            await asyncio.sleep(random.uniform(0, _PAUSE_S * takeovers))
        raise RemitError("Another gateway keeps taking this session. Make the same call again.")

    async def _meant(self, calls: Calls, name: str, args: dict[str, Any]) -> Call:
        if name not in (STATUS.name, REPEAT.name):
            if (tool := (await self._granted()).get(name)) is None:
                raise RemitError("There is no such tool. List the tools again.")
            return await calls.named(name, args, is_read=tool.safety == "read")
        operation = str(args.get("operation"))
        if not (
            re.fullmatch(replies.OPERATION, operation) and (call := await calls.find(operation))
        ):
            raise RemitError("There is no such operation. Give the id from an earlier answer.")
        if name == STATUS.name:
            return call
        if not await calls.has_ended(call):
            raise RemitError(f"That operation has not ended. Call {STATUS.name} first.")
        return call.at(call.turn + 1)

    async def _answer(self, calls: Calls, call: Call, *, is_retry: bool) -> types.CallToolResult:
        tool = (await self._granted()).get(call.tool)
        outcome = await calls.outcome(call, is_read=bool(tool and tool.safety == "read"))
        is_upstream = tool is None or GROUP in tool.groups
        return replies.reply(outcome, is_upstream=is_upstream, is_retry=is_retry)

    async def _granted(self) -> dict[str, ToolSpec]:
        control = await self._client.governor.control()
        grant = control.grant(self.key.id, self._client.link.clock())
        return {
            name: tool.spec
            for name, tool in control.manifest.tools.items()
            if grant.may_call(name) and name != NOTIFY and not name.endswith(UNDO_SUFFIX)
        }


def _described(tool: ToolSpec) -> types.Tool:
    """As it was applied, so that nothing a server says later reaches a model unreviewed."""
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=without_hints(json.loads(tool.args_schema)),
        annotations=types.ToolAnnotations(read_only_hint=tool.safety == "read"),
    )


def mcp_server(gateway_of: Callable[[Context], Gateway]) -> Server[Any]:
    async def list_tools(context: Context, _: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=await gateway_of(context).tools())

    async def call_tool(context: Context, asked: types.CallToolRequestParams) -> Any:
        return await gateway_of(context).call(asked.name, asked.arguments or {})

    return Server(
        "remit", version=version("remit"), on_list_tools=list_tools, on_call_tool=call_tool
    )


async def serve_stdio(gateway: Gateway) -> None:
    server = mcp_server(lambda _: gateway)
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())
