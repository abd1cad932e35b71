"""The manual's steps, with real processes, Kafka, the official client and the reference server."""

import asyncio
import json
import shlex

import pytest
from mcp import Client, StdioServerParameters

from remit.events import Held
from remit.infra.process import Child
from tests.api.test_pages import blocks
from tests.cli.terminal import REMIT, Terminal, clean_environment
from tests.cluster import environment, running, start_ready
from tests.mcp.reference_server import filesystem_server
from tests.mcp.support import operation, outcome, over_http, text

MOVE = ("files_move_file", {"source": "a.txt", "destination": "b.txt"})


@pytest.fixture
def notes(project):
    servers = json.loads(blocks("mcp.md", "json")[0])
    files = servers["mcpServers"]["files"]
    files |= {"command": "node", "args": [str(filesystem_server()), *files["args"][2:]]}
    (project.folder / "servers.json").write_text(json.dumps(servers))
    (project.folder / "notes").mkdir()
    (project.folder / "notes/a.txt").write_text("first")
    return project.folder / "notes"


async def test_the_reference_server_is_governed_over_stdio_and_http(project, notes, settings):
    terminal = Terminal(clean_environment(), project.folder)
    drafting = shlex.split(blocks("mcp.md", "sh")[0].splitlines()[0])
    assert "files_move_file unclassified" in await asyncio.to_thread(terminal.text, *drafting[1:])

    async with running(project.app(), settings) as admin:
        key = await admin.governor.issue("agent:assistant")
        env = terminal.env | environment(settings, PATH=terminal.env["PATH"])
        del env["REMIT_ROOT_SECRET"], env["REMIT_DEV"]
        entry = json.loads(blocks("mcp.md", "json")[1])["mcpServers"]["remit"]
        entry |= {"args": [*entry["args"], "--wait", "2"], "env": env | {"REMIT_KEY": key.token}}
        async with Client(StdioServerParameters(**entry)) as client:
            assert MOVE[0] in [tool.name for tool in (await client.list_tools()).tools]
            pending = await client.call_tool(*MOVE)
        assert (outcome(pending), (notes / "a.txt").exists()) == ("pending", True)

        async with admin.subscribe(types=[Held]) as heard:
            held = (await anext(aiter(heard))).event
        await admin.human("lead").approve("mcp-assistant", held.key, held.binding)

        command = [*REMIT, "mcp", "serve", "--http", "--port", "0"]
        gateway = Child("gateway", command, settings.home, env=env)
        try:
            await start_ready(gateway)
            async with over_http(gateway.output().split()[-1], key.token) as client:
                assert outcome(await client.call_tool("remit_status", operation(pending))) == "done"
                (notes / "b.txt").rename(notes / "moved.txt")
                (notes / "a.txt").write_text("second")  # a second move would take this one away
                assert "nothing was sent again" in text(await client.call_tool(*MOVE))
                read = await client.call_tool("files_read_text_file", {"path": "a.txt"})
        finally:
            gateway.stop()
    assert text(read) == "second"
    assert {it.name: it.read_text() for it in notes.iterdir()} == {
        "moved.txt": "first",
        "a.txt": "second",
    }
