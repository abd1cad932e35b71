"""Real commands in a real sandbox. Every file and listener that they try is the test's own."""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import psutil
import pytest

from remit.infra.programs import conda_program
from remit.outbox.environments import (
    Bubblewrap,
    Finished,
    Limits,
    SandboxUnavailable,
    WorkspaceError,
)
from remit.storage.blobs import Blobs

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap needs Linux")
MIB = 2**20


@pytest.fixture
def host():
    """A folder open to every user, so that only the sandbox can keep a command out of it."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder).chmod(0o777)
        yield Path(folder)


@pytest.fixture(scope="module")
def program():
    if installed := shutil.which("bwrap"):
        yield installed
        return
    # Copied out of the cache, which root's stand-in cannot enter.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        prefix = conda_program("bubblewrap", "bwrap").parents[1]
        shutil.copytree(prefix, folder, symlinks=True, dirs_exist_ok=True)
        Path(folder).chmod(0o755)
        yield Path(folder, "bin/bwrap")


@pytest.fixture
def sandbox(host, program, tmp_path):
    def provider(program=program, **limits):
        return Bubblewrap(Blobs(tmp_path), Limits(**limits), folder=host, program=program)

    return provider


def bash(script, *arguments):
    return ["bash", "-c", script, "bash", *map(str, arguments)]


async def run_once(provider, command):
    async with provider.open() as workspace:
        return await workspace.run(command)


def sleepers(name):
    return [
        each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == [name, "600"]
    ]


async def test_a_command_gives_its_output_and_exit_code(sandbox):
    command = bash('echo "$1"; echo err > /dev/stderr; exit 3', "$(id); --")
    assert await run_once(sandbox(), command) == Finished(3, b"$(id); --\n", b"err\n")
    assert (await run_once(sandbox(), ["--no-such-program"])).exit_code == 127


async def test_work_resumes_from_a_snapshot_after_its_workspace_is_destroyed(sandbox, host):
    async with sandbox().open() as first:
        await first.write("src/step.sh", b"#!/bin/sh\necho step >> log\n")
        await first.run(
            bash("chmod +x src/*; src/step.sh; mkdir shut; cp log shut; chmod 0 shut/* shut")
        )
        snapshot = await first.snapshot()
    assert os.listdir(host) == []  # noqa: PTH208
    with pytest.raises(WorkspaceError, match="destroyed"):
        await first.run(["true"])
    async with sandbox().open(snapshot) as second:
        assert await second.snapshot() == snapshot
        await second.run(["src/step.sh"])
        assert await second.read("log") == b"step\nstep\n"


async def test_a_command_cannot_reach_a_listener_on_the_host(sandbox):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        connect = bash('echo > "/dev/tcp/127.0.0.1/$1"', listener.getsockname()[1])
        assert (await run_once(sandbox(), connect)).exit_code != 0
        with pytest.raises(BlockingIOError):
            listener.accept()
        await asyncio.to_thread(subprocess.run, connect, check=True)  # unconfined, it gets through
        listener.accept()[0].close()


async def test_only_the_workspace_is_writable(sandbox):
    mounts = (await run_once(sandbox(), ["cat", "/proc/self/mounts"])).stdout.decode()
    fields = [line.split() for line in mounts.splitlines()]
    writable = {point for _, point, _, options, *_ in fields if options.startswith("rw")}
    devices = {"null", "zero", "full", "random", "urandom", "tty", "pts"}
    assert writable - {f"/dev/{device}" for device in devices} == {"/workspace"}


async def test_the_home_folder_is_out_of_sight_even_through_a_link(sandbox, host, monkeypatch):
    monkeypatch.setenv("HOME", str(host))
    secret = host / "secret"
    secret.write_text("planted")
    secret.chmod(0o666)
    async with sandbox().open() as workspace:
        assert (await workspace.run(["test", "-e", str(host)])).exit_code == 1
        await workspace.run(["ln", "-s", str(secret), "link"])
        with pytest.raises(WorkspaceError, match="No such file"):
            await workspace.read("link")
        for path in ("link", str(secret), f"../{secret}"):
            with pytest.raises(WorkspaceError, match="Cannot write"):
                await workspace.write(path, b"changed")
    assert secret.read_text() == "planted"


async def test_no_process_in_the_sandbox_inherits_the_environment(sandbox, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "planted")
    seen = (await run_once(sandbox(), bash("env; cat /proc/[0-9]*/environ"))).stdout
    assert b"HOME=/workspace" in seen
    assert b"planted" not in seen


async def test_time_is_capped_even_for_a_command_that_closes_its_output(sandbox):
    finished = await run_once(
        sandbox(timeout_s=0.5), bash("exec >&- 2>&-; trap '' TERM; sleep 600")
    )
    assert (finished.stopped_by, finished.exit_code) == ("time", 137)


async def test_output_is_capped(sandbox):
    provider = sandbox(output_bytes=1000)
    assert await run_once(provider, ["yes"]) == Finished(137, b"y\n" * 500, b"", "output")
    assert await run_once(provider, bash("printf %1000s")) == Finished(0, b" " * 1000, b"")


async def test_memory_is_capped_for_one_process_and_for_all_together(sandbox):
    provider = sandbox(memory_bytes=64 * MIB)
    hold = "dd if=/dev/zero bs=$1 count=1"
    assert (await run_once(provider, bash(f"{hold} of=/dev/null", "30M"))).exit_code == 0
    assert b"memory exhausted" in (await run_once(provider, bash(hold, "100M"))).stderr
    together = bash(f"for i in 1 2 3; do {hold} | sleep 600 & done; wait", "30M")
    assert (await run_once(provider, together)).stopped_by == "memory"


async def test_processes_are_capped(sandbox):
    command = ["sh", "-c", "for i in 1 2 3 4 5 6 7 8; do sleep 600 & echo $i; done"]
    finished = await run_once(sandbox(processes=5, timeout_s=20), command)
    assert finished.stdout.split() == [b"1", b"2", b"3", b"4"]


async def test_a_file_is_capped(sandbox):
    async with sandbox(file_bytes=1000).open() as workspace:
        assert (await workspace.run(bash("printf %2000s > big"))).exit_code != 0
        with pytest.raises(WorkspaceError, match="file_bytes"):
            await workspace.write("big", bytes(1001))
        assert await workspace.read("big") == b" " * 1000


async def test_nothing_outlives_its_command(sandbox):
    name = uuid.uuid4().hex
    detach = (
        'setsid bash -c "exec -a $1 sleep 600" & until grep -qa "^$1" /proc/$!/cmdline; do :; done'
    )
    async with sandbox().open() as workspace:
        assert await workspace.run(bash(detach, name)) == Finished(0, b"", b"")
        assert sleepers(name) == []


async def test_cancelling_a_call_ends_its_command(sandbox):
    name = uuid.uuid4().hex
    async with sandbox(timeout_s=600).open() as workspace:
        call = asyncio.create_task(workspace.run(bash('exec -a "$1" sleep 600', name)))
        while not await asyncio.to_thread(sleepers, name):
            assert not call.done()
        call.cancel()
        assert (await workspace.run(["true"])).exit_code == 0
        assert sleepers(name) == []


async def test_without_a_working_bubblewrap_nothing_runs(sandbox, host):
    broken = host / "bwrap"
    with pytest.raises(SandboxUnavailable, match="Install bubblewrap"):
        await run_once(sandbox(program=broken), ["touch", f"{host}/ran"])
    broken.write_text("#!/bin/sh\necho 'bwrap: no namespaces' >&2; exit 1")
    broken.chmod(0o755)
    with pytest.raises(SandboxUnavailable, match="bwrap: no namespaces"):
        await run_once(sandbox(program=broken), ["touch", f"{host}/ran"])
    assert os.listdir(host) == ["bwrap"]  # noqa: PTH208


async def test_a_home_folder_that_a_sandbox_would_show_is_refused(sandbox, monkeypatch):
    monkeypatch.setenv("HOME", "/usr/share/remit")
    with pytest.raises(SandboxUnavailable, match="every sandbox can read"):
        await run_once(sandbox(), ["true"])


@pytest.mark.parametrize("command", ["ls -l", []])
async def test_a_command_is_a_list(sandbox, command):
    with pytest.raises(ValueError, match="program and its arguments"):
        await run_once(sandbox(), command)


@pytest.mark.parametrize("value", [0, -1, float("nan"), float("inf")])
def test_a_limit_cannot_be_switched_off(value):
    with pytest.raises(ValueError, match="timeout_s"):
        Limits(timeout_s=value)
