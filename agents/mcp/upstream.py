"""A connection to one upstream server, opened when first needed and again after it breaks."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from remit.agents.mcp.offers import Kind, offers_of, plain
from remit.agents.mcp.servers import Server, server_in
from remit.schemas.errors import RemitError
from remit.schemas.hashing import Json
from remit.text.redaction import redact

_OF_A_RESULT = {"content", "structured_content", "is_error", "contents", "description", "messages"}


@asynccontextmanager
async def connected(
    server: Server, on_status: Callable[[int], None] = lambda _: None
) -> AsyncIterator[Client]:
    async def hear(response: httpx2.Response) -> None:
        if response.request.method == "POST":
            on_status(response.status_code)

    async with AsyncExitStack() as stack:
        transport: Any
        if server.command:
            transport = StdioServerParameters(
                command=server.command, args=server.args, env=server.env, cwd=server.cwd
            )
        elif server.type == "sse":
            transport = sse_client(server.url, server.headers)
        else:  # each call has a deadline of its own
            http = httpx2.AsyncClient(
                headers=server.headers, timeout=None, event_hooks={"response": [hear]}
            )
            await stack.enter_async_context(http)
            transport = streamable_http_client(server.url, http_client=http)
        # A result that misses its schema still says that the write happened.
        client = Client(
            transport, cache=None, validate_tool_results=False, middleware=[_with_schemas]
        )
        yield await stack.enter_async_context(client)


async def _with_schemas(message: Any, send: Callable[[Any], Awaitable[Json]]) -> Json:
    """The library refuses a whole list for one tool that leaves its input schema's type unsaid."""
    answer = await send(message)
    if message.method == "tools/list":
        for tool in answer.get("tools", ()):
            tool["inputSchema"] = {"type": "object"} | (tool.get("inputSchema") or {})
    return answer


class Upstream:
    def __init__(self, path: Path, name: str) -> None:
        self._path, self.name = path, name
        self._server = Server()
        self._keeper: asyncio.Task[None] | None = None
        self._client: asyncio.Future[Client] | None = None
        self._calls = 0
        self._status = 0  # of the latest HTTP answer, which the MCP client's errors leave out

    async def look(self, within_s: float, kind: Kind) -> tuple[Client, dict[str, Json]]:
        """What it offers now. Nothing has been called, whatever this raises."""
        if not (self._keeper and self._client) or self._keeper.done():
            self._server = server_in(self._path, self.name)
            self._client = asyncio.get_running_loop().create_future()
            self._keeper = asyncio.create_task(self._keep(self._client))
        opening, keeper, self._status = self._client, self._keeper, 0
        try:
            async with asyncio.timeout(within_s):
                client = await asyncio.shield(opening)
                return client, await offers_of(client, kind)
        except Exception as error:
            # Closing a server that is still starting, or is busy with a write, would do harm.
            is_busy = self._calls or (isinstance(error, TimeoutError) and not opening.done())
            if keeper is self._keeper and not is_busy:
                await self.close()
            why = f"its URL gives HTTP {self._status}" if self._status >= 300 else self.why(error)
            if self._server.sandbox:
                why = f"{why.rstrip('.')}. Its sandbox must be able to read all that it runs."
            raise RemitError(f"The server {self.name} does not answer: {why}") from None

    async def call(self, client: Client, kind: Kind, name: str, args: Json) -> Json:
        """One request. `client.call_tool` may send several, so its session is used instead."""
        self._calls += 1
        try:
            result: Any
            if kind == "tool":
                result = await client.session.call_tool(name, args)
            elif kind == "prompt":
                result = await client.session.get_prompt(name, args)
            else:
                result = await client.session.read_resource(args["uri"])
        finally:
            self._calls -= 1
        known = self._server.secrets
        return redact(plain(result, _OF_A_RESULT), by_form=False, by_name=False, known=known)[0]

    def why(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, FileNotFoundError) and (command := self._server.command.split()):
            if len(command) > 1:  # not quoted, since an argument may be a secret
                return "its command is not found. Give only the program, and the rest in args."
            return f"its command {command[0]} is not found."
        known = [*self._server.secrets, *filter(None, [self._server.url])]
        return str(redact(str(error) or type(error).__name__, known=known)[0])

    async def close(self) -> None:
        keeper, self._keeper = self._keeper, None
        if keeper:
            keeper.cancel()
            await asyncio.wait([keeper])

    async def _keep(self, opening: "asyncio.Future[Client]") -> None:
        """A client has to be closed by the task that opened it, so it gets a task of its own."""
        try:
            async with connected(self._server, partial(setattr, self, "_status")) as client:
                opening.set_result(client)
                await asyncio.Event().wait()
        except Exception as error:  # a later break is met by the calls in flight, and by `look`
            if not opening.done():
                opening.set_exception(error)
