import asyncio
import dataclasses
import signal
from pathlib import Path

import click

from remit.cli.common import asynchronous, json_option, print_json
from remit.cli.layout import say, table
from remit.schemas.errors import RemitError
from remit.streams.client.connection import connect

_FILE = click.Path(dir_okay=False, path_type=Path)
_SECONDS = click.FloatRange(0.01, 10**6)


@click.group("mcp", context_settings={"show_default": True})
def command() -> None:
    """Govern MCP servers: draft a manifest, apply it as any app, and serve its tools."""


@command.command()
@click.argument("servers", type=_FILE)
@click.option("--out", type=_FILE, default="gateway.json", help="The manifest to write or update.")
@click.option("--trust-hints", is_flag=True, help="Class new tools that claim to read as reads.")
@json_option
@asynchronous
async def draft(servers: Path, out: Path, trust_hints: bool, as_json: bool) -> None:
    """Write a manifest and a policy for the servers in SERVERS, an mcpServers JSON file.

    It starts each server, and puts nothing in force.
    """
    from remit.agents.mcp import drafting

    drafted = await drafting.draft(servers, out, trust_hints=trust_hints)
    if as_json:
        print_json({"manifest": str(out), "tools": [dataclasses.asdict(it) for it in drafted]})
        return
    table(
        (it.change, it.tool, it.safety, it.why or "claims to read" * it.claims_to_read)
        for it in drafted
    )
    click.echo()
    say(f"Read {out} and its policy. A tool is an external write until you set its safety there.")
    say("Then put it in force, and restart any worker that is running:")
    click.echo()
    table([(f"remit dev {out}", "on this machine"), (f"remit apply {out}", "on a cluster")])


@command.command()
@click.option("--agent", metavar="NAME", help="Who calls over stdio, if REMIT_KEY does not say.")
@click.option("--on-behalf-of", "user", metavar="NAME", help="The human that it acts for.")
@click.option("--session", metavar="NAME", help="The session.  [default: mcp-AGENT]")
@click.option("--http", is_flag=True, help="Serve streamable HTTP, to any agent with a key.")
@click.option("--host", default="127.0.0.1", help="The address for --http.")
@click.option("--port", type=click.IntRange(0, 65535), default=8701, help="0 takes a free one.")
@click.option("--allow-host", "hosts", metavar="NAME", multiple=True, help="Another name for it.")
@click.option("--wait", type=_SECONDS, default=20, help="Seconds until a call answers pending.")
@click.option("--window", type=_SECONDS, default=300, help="Seconds that a repeat is a retry.")
@asynchronous
async def serve(
    agent: str | None,
    user: str | None,
    session: str | None,
    http: bool,
    host: str,
    port: int,
    hosts: tuple[str, ...],
    wait: float,
    window: float,
) -> None:
    """Offer the applied tools to MCP clients. It needs no manifest and no upstream secret."""
    from remit.agents.mcp.gateway import Gateway, Terms
    from remit.agents.mcp.protocol import serve_stdio
    from remit.agents.mcp.web import USER_HEADER, serving_http

    if http and agent:
        raise RemitError("Over HTTP, each request's key says which agent calls. Drop --agent.")
    if user is not None and (http or not user):
        raise RemitError(f"--on-behalf-of takes a name, over stdio. Over HTTP, send {USER_HEADER}.")
    terms = Terms(session, wait, window, user)
    async with connect() as client:
        if not http:
            name = agent or (None if client.settings.key else "assistant")
            await serve_stdio(Gateway(client, await client.identity.key("agent", name), terms))
            return
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with serving_http(client, terms, host, port, hosts) as url:
            click.echo(f"ready: {url}")
            await stop.wait()
