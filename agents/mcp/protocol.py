"""A gateway as an MCP server: its methods, its progress reports, and news of its lists."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version
from typing import Any

from mcp import MCPError, types
from mcp.server import NotificationOptions, Server, ServerRequestContext
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared import subscriptions

from remit.agents.mcp import fetched, replies
from remit.agents.mcp.calls import Request
from remit.agents.mcp.gateway import Gateway
from remit.agents.mcp.offers import Kind
from remit.schemas.errors import RemitError
from remit.schemas.hashing import Json

Context = ServerRequestContext[Any, Any]

PROGRESS_EVERY_S = 2.0
LOOK_EVERY_S = 3.0

_NEWS: dict[Kind, subscriptions.ServerEvent] = {
    "tool": subscriptions.ToolsListChanged(),
    "prompt": subscriptions.PromptsListChanged(),
    "resources": subscriptions.ResourcesListChanged(),
}


class _Methods:
    def __init__(self, gateway_of: Callable[[Context], Gateway]) -> None:
        self._gateway_of = gateway_of

    async def list_tools(self, context: Context, _: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=await self._gateway_of(context).tools())

    async def list_prompts(self, context: Context, _: object) -> types.ListPromptsResult:
        granted = await self._gateway_of(context).granted("prompt")
        return types.ListPromptsResult(prompts=fetched.prompts(granted))

    async def list_resources(self, context: Context, _: object) -> types.ListResourcesResult:
        granted = await self._gateway_of(context).granted("resources")
        return types.ListResourcesResult(resources=fetched.resources(granted))

    async def list_templates(self, context: Context, _: object) -> Any:
        granted = await self._gateway_of(context).granted("resources")
        return types.ListResourceTemplatesResult(resource_templates=fetched.templates(granted))

    async def call_tool(self, context: Context, asked: types.CallToolRequestParams) -> Any:
        try:
            outcome = await self._call(context, "tool", asked.name, asked.arguments)
        except RemitError as error:
            return replies.error(str(error))
        return replies.reply(outcome)

    async def get_prompt(self, context: Context, asked: types.GetPromptRequestParams) -> Any:
        async with _as_protocol_errors():
            answer = await self._call(context, "prompt", asked.name, asked.arguments)
            return replies.fetched(answer, types.GetPromptResult)

    async def read_resource(self, context: Context, asked: types.ReadResourceRequestParams) -> Any:
        async with _as_protocol_errors():
            readers = await self._gateway_of(context).granted("resources")
            reader = fetched.reader_of(asked.uri, readers)
            answer = await self._call(context, "resources", reader, {"uri": asked.uri})
            return replies.fetched(answer, types.ReadResourceResult)

    async def _call(self, context: Context, kind: Kind, name: str, args: Json) -> replies.Answer:
        request = Request(context.request_id)

        async def report() -> None:
            for number in itertools.count(1):
                await asyncio.sleep(PROGRESS_EVERY_S)
                await context.session.report_progress(number, message=request.progress)

        async with _meanwhile(report()):
            return await self._gateway_of(context).call(kind, name, args or {}, request)

    async def cancelled(self, context: Context, asked: types.CancelledNotificationParams) -> None:
        """Over HTTP this comes on a connection of its own, so the library cannot act on it."""
        if context.request:
            self._gateway_of(context).cancel(asked.request_id)

    async def listen(self, context: Context, asked: types.SubscriptionsListenRequestParams) -> Any:
        """Since the protocol's version of 2026, a client asks for news."""
        bus, gateway = InMemorySubscriptionBus(), self._gateway_of(context)
        async with _meanwhile(_announce(gateway, await _lists(gateway), bus.publish)):
            return await ListenHandler(bus)(context, asked)

    async def initialized(self, context: Context, _: object) -> None:
        """An older client is told unasked, for as long as its pipe is open."""

        async def tell(news: subscriptions.ServerEvent) -> None:
            await context.session.send_notification(subscriptions.event_to_notification(news, {}))

        if not context.request:
            gateway = self._gateway_of(context)
            await _announce(gateway, await _lists(gateway), tell)


def mcp_server(gateway_of: Callable[[Context], Gateway]) -> Server[Any]:
    on = _Methods(gateway_of)
    server: Server[Any] = Server(
        "remit",
        version=version("remit"),
        on_list_tools=on.list_tools,
        on_call_tool=on.call_tool,
        on_list_prompts=on.list_prompts,
        on_get_prompt=on.get_prompt,
        on_list_resources=on.list_resources,
        on_list_resource_templates=on.list_templates,
        on_read_resource=on.read_resource,
        on_subscriptions_listen=on.listen,
    )
    hear = server.add_notification_handler
    hear("notifications/initialized", types.NotificationParams, on.initialized)
    hear("notifications/cancelled", types.CancelledNotificationParams, on.cancelled)
    return server


async def serve_stdio(gateway: Gateway) -> None:
    server = mcp_server(lambda _: gateway)
    changing = NotificationOptions(prompts_changed=True, resources_changed=True, tools_changed=True)
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options(changing))


async def _lists(gateway: Gateway) -> dict[Kind, object]:
    tools = await gateway.granted()
    return {kind: [it for it in tools if fetched.kind_of(it) == kind] for kind in _NEWS}


async def _announce(
    gateway: Gateway,
    known: dict[Kind, object],
    tell: Callable[[subscriptions.ServerEvent], Awaitable[None]],
) -> None:
    """A list changes when a release is applied, or the key's grant changes."""
    while True:
        await asyncio.sleep(LOOK_EVERY_S)
        with suppress(Exception):  # Kafka is away or the key has lapsed, as the next call will say
            for kind, now in (await _lists(gateway)).items():
                if now != known[kind]:
                    await tell(_NEWS[kind])
                    known[kind] = now


@asynccontextmanager
async def _meanwhile(work: Coroutine[None, None, None]) -> AsyncIterator[None]:
    task = asyncio.create_task(work)
    try:
        yield
    finally:
        task.cancel()


@asynccontextmanager
async def _as_protocol_errors() -> AsyncIterator[None]:
    """Only a tool's result has a place for an error."""
    try:
        yield
    except RemitError as error:
        raise MCPError(types.INVALID_PARAMS, str(error)) from None
