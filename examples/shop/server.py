"""The shop as an HTTP service: the outside world, which keeps its own count of writes.

    POST /stores/STORE/tools/TOOL    {"arguments": {...}, "reference": optional} -> {"result": ...}
    GET  /stores/STORE               {"received", "applied", "digest", "changes"}
    GET  /stores/STORE/writes        {"received", "applied", "writes"}; ?reference=R narrows it
    POST /stores/STORE/withhold      the next write is made, and its reply never comes
    GET  /                           {"received", "applied", "stores"}, over all stores

Any name, percent-encoded, is a store, and starts as a fresh copy of the catalogue. A refusal is a
4xx with {"error": reason}. Nothing is deduplicated: a reference is only recorded. Stores last as
long as the process, and anyone who can reach the port can use them.
"""

import asyncio
import signal
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click
from aiohttp import web
from pydantic import BaseModel, ValidationError
from yarl import URL

from .catalogue import BadCatalogue, load_catalogue
from .sample import sample_catalogue
from .store import Catalogue, Refusal, Store
from .tools import TOOLS, WRITES, call, describe


class ToolRequest(BaseModel, extra="forbid"):
    arguments: dict[str, Any] = {}
    reference: str | None = None


class Write(ToolRequest):
    """One request to a writing tool, with its result or the reason that it was refused."""

    tool: str
    applied: bool
    result: Any = None
    error: str | None = None


@dataclass
class Branch:
    store: Store
    writes: list[Write] = field(default_factory=list)
    withholds_reply: bool = False


class Shop:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._branches: dict[str, Branch] = {}

    async def call_tool(self, request: web.Request) -> web.Response:
        tool = request.match_info["tool"]
        if tool not in TOOLS:
            return _refuse(404, f"there is no tool {tool!r}; the tools are {', '.join(TOOLS)}")
        try:
            asked = ToolRequest.model_validate_json(await request.read())
        except ValidationError as error:
            return _refuse(400, f'send {{"arguments": {{...}}}} as JSON: {describe(error)}')

        # Nothing is awaited until it is recorded, so a write and its record are one step.
        branch = self._branch(request)
        result, reason = None, None
        try:
            result = call(branch.store, tool, asked.arguments)
        except Refusal as refusal:
            reason = str(refusal)
        if tool in WRITES:
            self._branches[request.match_info["store"]] = branch
            branch.writes.append(
                Write(**dict(asked), tool=tool, applied=not reason, result=result, error=reason)
            )
            if branch.withholds_reply:
                branch.withholds_reply = False
                await asyncio.Event().wait()  # cancelled when the caller hangs up
        return _refuse(422, reason) if reason else web.json_response({"result": result})

    async def withhold(self, request: web.Request) -> web.Response:
        branch = self._branches[request.match_info["store"]] = self._branch(request)
        branch.withholds_reply = True
        return web.json_response({})

    async def show_store(self, request: web.Request) -> web.Response:
        branch = self._branch(request)
        state = {"digest": branch.store.digest(), "changes": branch.store.changes()}
        return web.json_response(_counts(branch.writes) | state)

    async def list_writes(self, request: web.Request) -> web.Response:
        writes = self._branch(request).writes
        if "reference" in request.query:
            writes = [write for write in writes if write.reference == request.query["reference"]]
        return web.json_response(_counts(writes) | {"writes": [dict(write) for write in writes]})

    async def show_totals(self, request: web.Request) -> web.Response:
        writes = (write for branch in self._branches.values() for write in branch.writes)
        return web.json_response(_counts(writes) | {"stores": sorted(self._branches)})

    def _branch(self, request: web.Request) -> Branch:
        return self._branches.get(request.match_info["store"]) or Branch(Store(self._catalogue))


def _counts(writes: Iterable[Write]) -> dict[str, Any]:
    applied = [write.applied for write in writes]
    return {"received": len(applied), "applied": sum(applied)}


def _refuse(status: int, reason: str) -> web.Response:
    return web.json_response({"error": reason}, status=status)


def create_app(catalogue: Catalogue) -> web.Application:
    shop, app = Shop(catalogue), web.Application()
    store = "/stores/{store:[^/]+}"  # the default pattern leaves out braces
    app.router.add_get("/", shop.show_totals)
    app.router.add_get(store, shop.show_store)
    app.router.add_get(store + "/writes", shop.list_writes)
    app.router.add_post(store + "/tools/{tool}", shop.call_tool)
    app.router.add_post(store + "/withhold", shop.withhold)
    return app


async def serve(catalogue: Catalogue, host: str, port: int) -> None:
    stop = asyncio.Event()
    for signum in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(signum, stop.set)
    app = create_app(catalogue)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port).start()
        bound_host, bound_port = runner.addresses[0][:2]
        click.echo(f"ready {URL.build(scheme='http', host=bound_host, port=bound_port)}")
        await stop.wait()
    finally:
        await runner.cleanup()


@click.command(context_settings={"show_default": True})
@click.option("--host", default="127.0.0.1", help="The address to listen on.")
@click.option("--port", default=0, type=click.IntRange(0, 65535), help="0 takes a free port.")
@click.option(
    "--catalogue",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder with users.json, orders.json and products.json, in place of the sample.",
)
def main(host: str, port: int, catalogue: Path | None) -> None:
    """Serve the example shop, and print `ready` and its URL."""
    try:
        records = load_catalogue(catalogue) if catalogue else sample_catalogue()
        asyncio.run(serve(records, host, port))
    except BadCatalogue as error:
        raise click.ClickException(str(error)) from None
    except OSError as error:
        raise click.ClickException(f"Cannot listen on {host}:{port}: {error}") from None


if __name__ == "__main__":
    main()
