"""One agent's gateway: the applied tools that it is granted, each call of them a proposal."""

import asyncio
import json
import random
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import anyio
from mcp import types

from remit.agents.mcp import replies
from remit.agents.mcp.app import GROUP
from remit.agents.mcp.calls import Call, Calls, Request
from remit.agents.mcp.fetched import kind_of
from remit.agents.mcp.offers import Kind
from remit.agents.mcp.replies import REPEAT, STATUS, Answer
from remit.policy.contracts.contract import Contract
from remit.policy.contracts.hints import without_hints
from remit.schemas.control import NOTIFY, ToolSpec
from remit.schemas.errors import Refusal, RefusalError, RemitError
from remit.schemas.keys import Key, name_of
from remit.streams.client.connection import Client
from remit.streams.client.stopped import Stopped
from remit.streams.link.requests import Unanswered

T = TypeVar("T")

TASK = "mcp"
_MOST_TAKEOVERS = 10
_PAUSE_S = 0.25
_WITHDRAW_WITHIN_S = 10
_AFRESH = "To go on, a human must start the gateway with another --session."


@dataclass(frozen=True)
class Terms:
    session: str | None = None  # by default, one for each agent and user
    wait_s: float = 20
    window_s: float = 300
    user: str | None = None  # the human for whom the agent acts


class Gateway:
    def __init__(self, client: Client, key: Key, terms: Terms) -> None:
        self._client, self.key, self._terms = client.using(key), key, terms
        whose = f"-for-{terms.user}" if terms.user else ""  # a task keeps its first user for good
        self._task = TASK + whose
        self._session = terms.session or f"mcp-{name_of(key.actor)}{whose}"
        self._calls: Calls | None = None
        self._starting = asyncio.Lock()
        self._requests: dict[Request, anyio.CancelScope] = {}

    async def start(self) -> Calls:
        """Start a run, unless there is one. This is also what proves the key."""
        async with self._starting:
            if self._calls is None:
                terms = self._terms
                task = self._client.task(self._task, session=self._session, on_behalf_of=terms.user)
                async with task as run:
                    self._calls = Calls(run, terms.wait_s, terms.window_s)
            return self._calls

    async def granted(self, kind: Kind | None = None) -> list[ToolSpec]:
        specs = (tool.spec for tool in (await self._contracts()).values())
        return [spec for spec in specs if kind in (None, kind_of(spec))]

    async def tools(self) -> list[types.Tool]:
        return [*map(_described, await self.granted("tool")), STATUS, REPEAT]

    async def call(self, kind: Kind, name: str, args: dict[str, Any], request: Request) -> Answer:
        """A call that is cancelled is withdrawn, unless it has been sent by then."""
        try:
            with anyio.CancelScope() as self._requests[request]:
                try:
                    return await self._in_turn(lambda it: self._call(it, kind, name, args, request))
                except asyncio.CancelledError:
                    if request.call and name != STATUS.name:
                        await self._withdraw(request.call)
                    raise
            raise RemitError("It was cancelled. If it had been sent by then, it may have happened.")
        except Stopped as stop:
            if stop.cause in ("cancelled", "taken_over"):
                why = f"A human has ended the session {self._session}. {_AFRESH}"
                raise RemitError(why) from None
            raise RemitError(f"A human must let this task go on. {stop}") from None
        except Unanswered:
            why = "Remit does not answer. It is safe to make the same call again."
            raise RemitError(why) from None
        except RefusalError as error:
            if error.code == Refusal.SESSION_FULL:
                raise RemitError(f"{error}. {_AFRESH}") from None
            raise
        finally:
            del self._requests[request]

    def cancel(self, request_id: object) -> None:
        for request, scope in self._requests.items():
            if request.id == request_id:
                scope.cancel()

    async def _withdraw(self, call: Call) -> None:
        with anyio.move_on_after(_WITHDRAW_WITHIN_S, shield=True), suppress(RemitError):
            await self._in_turn(lambda calls: calls.withdraw(call))

    async def _in_turn(self, work: Callable[[Calls], Awaitable[T]]) -> T:
        """Two gateways of one agent fence each other, and each takes the task back when needed."""
        for takeovers in range(_MOST_TAKEOVERS):
            calls = await self.start()
            try:
                return await work(calls)
            except RefusalError as refusal:
                if refusal.code != Refusal.RUN_FENCED:
                    raise
                if self._calls is calls:
                    self._calls = None
            # In step with each other, neither would ever keep the task long enough to answer.
            await asyncio.sleep(random.uniform(0, _PAUSE_S * takeovers))
        raise RemitError("Another gateway keeps taking this session. Make the same call again.")

    async def _call(
        self, calls: Calls, kind: Kind, name: str, args: dict[str, Any], request: Request
    ) -> Answer:
        tools = await self._contracts()
        if request.call is None:
            if kind == "tool" and name in (STATUS.name, REPEAT.name):
                request.call = await _referred_to(calls, name, str(args.get("operation")))
            elif name in tools and kind_of(tools[name].spec) == kind:
                request.call = await calls.named(tools[name], args)
            else:
                raise RemitError(f"There is no such {kind}. List the {kind}s again.")
        spec = tool.spec if (tool := tools.get(request.call.tool)) else None
        is_read = bool(spec and spec.safety == "read")
        return Answer(
            await calls.outcome(request.call, request, is_read=is_read),
            is_upstream=spec is None or GROUP in spec.groups,
            is_read=is_read,
            is_retry=name != STATUS.name,
        )

    async def _contracts(self) -> dict[str, Contract]:
        control = await self._client.governor.control()
        grant = control.grant(self.key.id, self._client.link.clock())
        return {
            name: tool
            for name, tool in control.manifest.tools.items()
            if grant.may_call(name) and name != NOTIFY and not tool.is_undo
        }


async def _referred_to(calls: Calls, name: str, operation: str) -> Call:
    if not (re.fullmatch(replies.OPERATION, operation) and (call := await calls.find(operation))):
        raise RemitError("There is no such operation. Give the id from an earlier answer.")
    if name == STATUS.name:
        return call
    if not await calls.has_ended(call):
        raise RemitError(f"That operation has not ended. Call {STATUS.name} first.")
    return call.at(call.turn + 1)


def _described(tool: ToolSpec) -> types.Tool:
    """As it was applied, so that nothing a server says later reaches a model unreviewed."""
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=without_hints(json.loads(tool.args_schema)),
        annotations=types.ToolAnnotations(read_only_hint=tool.safety == "read"),
    )
