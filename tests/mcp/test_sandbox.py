"""A local server, started inside the sandbox."""

import os
import shutil
import socket
from pathlib import Path

import pytest

import remit.testing
from tests.environments.test_bubblewrap import host, program  # noqa: F401
from tests.mcp.support import TOKEN, Project, assistant, text

# The till, with a read that says which of the test's own things it can reach.
SERVER = """
import os, socket, sys, till

def call(name, arguments, **_):
    with socket.socket() as it:
        connects = it.connect_ex(("127.0.0.1", arguments["port"])) == 0
    open("note", "w").write(os.environ["TILL_TOKEN"])
    seen = [connects, os.path.exists(arguments["path"]), os.access(till.__file__, os.W_OK)]
    return {"content": [{"type": "text", "text": str(seen)}]}

till.call = call
till.serve()
"""


@pytest.mark.parametrize("is_confined", [True, False])
async def test_a_sandboxed_server_reaches_only_its_workspace(
    host,  # noqa: F811
    program,  # noqa: F811
    monkeypatch,
    is_confined,
):
    if not (python := shutil.which("python3", path="/usr/local/bin:/usr/bin")):
        pytest.skip("A sandbox sees only the system's own Python.")
    monkeypatch.setenv("PATH", f"{Path(program).parent}:{os.environ['PATH']}")
    project, work, code = Project(host), host / "work", host / "code"
    for folder in (work, code):
        folder.mkdir()
        folder.chmod(0o777)
    shutil.copy(Path(__file__).with_name("till.py"), code)
    (code / "server.py").write_text(SERVER)
    entry = {"command": python, "args": [str(code / "server.py")], "env": {"TILL_TOKEN": TOKEN}}
    entry |= (
        {"sandbox": {"workspace": "work", "read": ["code"]}} if is_confined else {"cwd": "work"}
    )
    await project.draft(till=entry)
    project.edit("till_look", safety="read")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        ours = {"port": listener.getsockname()[1], "path": str(project.servers)}
        async with remit.testing.runtime(project.app()) as runtime, assistant(runtime) as client:
            assert text(await client.call_tool("till_look", ours)) == str([not is_confined] * 3)
    assert (work / "note").read_text() == TOKEN


async def test_with_no_bubblewrap_the_server_is_not_started(project, monkeypatch):
    monkeypatch.setenv("PATH", str(project.folder))
    (project.folder / "work").mkdir()
    with pytest.raises(remit.RemitError, match="Install bubblewrap"):
        await project.draft(till={"command": "till", "sandbox": {"workspace": "work"}})
