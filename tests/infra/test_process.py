import os
import signal
import subprocess
import sys

import psutil
import pytest

from remit.infra.errors import InfraError
from remit.infra.folder import FolderLock
from remit.infra.process import Child
from tests.infra.support import eventually, is_gone

STUBBORN = "trap '' TERM; sleep 300 & echo $!; wait"
PARENT = """
import signal, sys
from pathlib import Path
from remit.infra.process import Child

signal.signal(signal.SIGINT, signal.default_int_handler)
child = Child("server", ["sh", "-c", sys.argv[2]], Path(sys.argv[1]))
child.start()
child.wait_until(child.output)
try:
    print(child.pid, flush=True)
    sys.stdin.read()
except KeyboardInterrupt:
    print("interrupted", flush=True)
    sys.stdin.read()
    child.stop()
"""


@pytest.fixture
def family(tmp_path):
    """Starts a parent, as a terminal's foreground job, whose child runs a shell script."""
    parents = []

    def start(script):
        parent = subprocess.Popen(
            [sys.executable, "-c", PARENT, tmp_path, script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        parents.append(parent)
        return parent, int(parent.stdout.readline())

    yield start
    for parent in parents:
        with parent:
            parent.kill()


def test_a_child_ends_when_its_parent_is_killed(family):
    parent, child_pid = family("echo up; exec sleep 300")
    parent.kill()
    eventually(lambda: is_gone(child_pid), timeout_s=30)


def test_ctrl_c_reaches_the_parent_alone(family, tmp_path):
    parent, _ = family("trap 'echo told to stop; exit' TERM; echo up; sleep 300 & wait")
    os.killpg(parent.pid, signal.SIGINT)
    assert parent.stdout.readline() == "interrupted\n"
    parent.stdin.close()
    parent.wait()
    assert (tmp_path / "server.log").read_text() == "up\ntold to stop\n"


def test_the_next_owner_of_a_folder_does_not_meet_the_last_ones_child(family, tmp_path):
    parent, child_pid = family(STUBBORN)
    parent.kill()
    parent.wait()
    with FolderLock(tmp_path):
        assert is_gone(child_pid)


@pytest.mark.parametrize("record", ["{pid} 1.0", "", "-1 1.0", "not a pid"])
def test_a_record_that_does_not_match_the_process_kills_nothing(tmp_path, record):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        (tmp_path / "server.pid").write_text(record.format(pid=bystander.pid))
        with FolderLock(tmp_path):
            assert bystander.poll() is None


def test_a_child_that_ignores_sigterm_is_killed_with_all_that_it_started(tmp_path):
    child = Child("server", ["sh", "-c", STUBBORN], tmp_path)
    child.start()
    child.wait_until(child.output)
    pids = [child.pid, *(each.pid for each in psutil.Process(child.pid).children())]
    assert int(child.output()) in pids
    child.stop(grace_s=0.1)
    eventually(lambda: all(map(is_gone, pids)))


def test_a_failure_quotes_only_the_latest_start(tmp_path):
    (tmp_path / "server.log").write_text("an older complaint\n")
    child = Child("server", ["sh", "-c", "echo disk full >&2; exit 3"], tmp_path)
    child.start()
    with pytest.raises(InfraError, match=r"server exited with status 3.*\n  disk full$"):
        child.wait_until(lambda: False)
    child.stop()


def test_a_child_that_is_never_ready_is_reported(tmp_path):
    child = Child("server", ["sleep", "300"], tmp_path)
    child.start()
    with pytest.raises(InfraError, match=r"not ready after 0\.1 s"):
        child.wait_until(lambda: False, timeout_s=0.1)
    child.stop()
