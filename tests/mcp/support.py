import json
import sys
from contextlib import asynccontextmanager
from pathlib import Path

from mcp import Client

from remit.agents.mcp.drafting import draft
from remit.agents.mcp.gateway import Gateway, Terms
from remit.agents.mcp.protocol import mcp_server
from remit.agents.mcp.servers import Server
from remit.agents.mcp.upstream import connected
from remit.cli.common import load_app

TOKEN = "till-9f2c41d07b"
TILL = {
    "command": sys.executable,
    "args": ["-I", str(Path(__file__).with_name("till.py"))],
    "env": {"TILL_TOKEN": TOKEN},
}
CANNED = {"command": sys.executable, "args": ["-I", str(Path(__file__).with_name("canned.py"))]}
SMALL_PAYMENTS = """
@id("small") @unattended permit (principal, action == Action::"till_pay", resource)
when { context.args.cents < 100 && !context.untrusted };
@id("huge") @reason("That is too much.") forbid (principal, action == Action::"till_pay", resource)
when { context.args.cents > 9000 };
"""


class Project:
    """The folder of someone who puts the gateway in front of their servers."""

    def __init__(self, folder):
        self.folder = folder
        self.servers, self.manifest = folder / "mcp.json", folder / "gateway.json"

    async def draft(self, policy="", **servers):
        if servers:
            self.servers.write_text(json.dumps({"mcpServers": servers}))
        drafted = await draft(self.servers, self.manifest)
        with (self.folder / "gateway.cedar").open("a") as file:
            file.write(policy)
        return {each.tool: each for each in drafted}

    def can(self, answers):
        """What the server in canned.py says to each request."""
        (self.folder / "answers.json").write_text(json.dumps(answers))

    @property
    def asked(self):
        path = self.folder / "asked"
        return [*map(json.loads, path.read_text().splitlines())] if path.exists() else []

    def edit(self, tool, **fields):
        manifest = json.loads(self.manifest.read_text())
        manifest["tools"][tool] |= fields
        self.manifest.write_text(json.dumps(manifest))

    def app(self):
        return load_app(str(self.manifest))

    @property
    def paid(self):
        path = self.folder / "paid"
        return [int(line) for line in path.read_text().split()] if path.exists() else []


@asynccontextmanager
async def assistant(runtime, key=None, mode="auto", hear=None, **terms):
    """The official client, on a gateway that has just started."""
    key = key or await runtime.client.identity.key("agent", "assistant")
    gateway = Gateway(runtime.client, key, Terms(**terms))
    server = mcp_server(lambda _: gateway)
    async with Client(server, cache=None, mode=mode, message_handler=hear) as client:
        yield client


def over_http(url, token):
    """The official client, over streamable HTTP."""
    return connected(Server(url=url, headers={"Authorization": f"Bearer {token}"}))


def text(result):
    return " ".join(part.text for part in result.content)


def outcome(result):
    return result.meta["remit"]["outcome"]


def operation(result):
    return {"operation": result.meta["remit"]["operation"]}


async def approve(runtime):
    (item,) = runtime.inbox()
    await runtime.client.human("lead").approve(item.session, item.key, item.operation.binding)
