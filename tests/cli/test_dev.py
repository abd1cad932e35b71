"""`remit dev`, with its own Kafka and Redis, and the first code that a user writes against it."""

import json
import re
import shutil
import signal
import socket
import stat
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from remit.infra.roles import ROLES
from tests.cli.terminal import REMIT, Terminal, clean_environment, until
from tests.cluster import ROOT

SAMPLES = Path(__file__).with_name("samples")


@pytest.fixture
def remit(tmp_path):
    shutil.copytree(SAMPLES, tmp_path, dirs_exist_ok=True)
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/cli.md").read_text(), re.DOTALL)
    (tmp_path / "blocking_agent.py").write_text(example)
    return Terminal(clean_environment(), tmp_path)


@contextmanager
def dev(remit, stop_with, **env):
    """Give what it has printed so far. On leaving, it must stop cleanly and leave no process."""
    log = remit.cwd / "dev.log"
    with log.open("w") as out:
        command, env = [*REMIT, "dev", "shop:app"], remit.env | env
        process = subprocess.Popen(command, cwd=remit.cwd, env=env, stdout=out, stderr=out)
    try:
        until(lambda: "\nready" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        yield log.read_text
        children = psutil.Process(process.pid).children()
        assert len(children) == len(ROLES) + 2
        process.send_signal(stop_with)
        assert process.wait(120) == 0
        assert not any(child.is_running() for child in children)
    finally:
        process.kill()
        process.wait()


def run_agent(remit, script):
    result = remit.run(sys.executable, script)
    assert result.returncode == 0, result.stderr
    return [json.loads(line)["cents"] for line in (remit.cwd / "payments.jsonl").open()]


def test_an_agent_pays_once_through_reruns_a_crash_and_a_restart(remit):
    home, source = remit.cwd / ".remit", (remit.cwd / "shop.py").read_text()
    with dev(remit, signal.SIGINT) as printed:
        assert run_agent(remit, "agent.py") == [4_000]
        assert run_agent(remit, "agent.py") == [4_000]
        assert "is in use" in remit.error("dev", "shop:app")

        (remit.cwd / "shop.py").write_text("raise OSError('no bank today')")
        psutil.Process(int((home / "roles/outbox.pid").read_text().split()[0])).kill()
        until(lambda: "outbox | OSError: no bank today" in printed())
        (remit.cwd / "shop.py").write_text(source)
        until(lambda: (home / "roles/outbox.log").read_text().count("ready:") == 2)

    first_port = json.loads((home / "roles/ports.json").read_text())["direct"]
    assert stat.S_IMODE((home / "settings.json").stat().st_mode) == 0o600
    assert (home / ".gitignore").read_text() == "*\n"
    properties = "".join(file.read_text() for file in (home / "kafka").rglob("server.properties"))
    assert "log.flush.interval.messages=1" in properties

    with dev(remit, signal.SIGTERM, REMIT_ROOT_SECRET="another cluster's" * 2) as printed:
        assert "REMIT_ROOT_SECRET is ignored" in printed()
        port = json.loads((home / "roles/ports.json").read_text())["direct"]
        until(lambda: f"address   ws://127.0.0.1:{port}\n" in printed())
        assert port == first_port
        socket.create_connection(("127.0.0.1", port)).close()
        assert run_agent(remit, "blocking_agent.py") == [4_000]


def test_the_readmes_first_app_waits_for_its_approval_and_pays_once(remit):
    section = re.search(r"## A first app.*?\n## ", (ROOT / "README.md").read_text(), re.DOTALL)[0]
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL))
    (remit.cwd / "shop.py").write_text(blocks["python"])
    (remit.cwd / "shop.cedar").write_text(blocks["cedar"])
    assert len(blocks["python"].splitlines()) < 25

    with dev(remit, signal.SIGINT) as printed:
        agent = subprocess.Popen([sys.executable, "shop.py"], cwd=remit.cwd, env=remit.env)
        try:
            [card] = until(lambda: remit.json("inbox")["items"])
        finally:
            agent.kill()
            agent.wait()
        remit("approve", card["key"], "--binding", card["operation"]["binding"])
        assert remit.run(sys.executable, "shop.py").returncode == 0
    assert re.findall(r"Paying (\d+) cents", printed()) == ["500", "90000"]


def test_the_samples_pass_strict_mypy_and_mistakes_do_not(remit):
    result = remit.run(sys.executable, "-m", "mypy", "--strict", ".")
    assert result.stdout.startswith("Success: no issues found in 4 source files"), result.stdout


def test_a_broken_policy_fails_before_any_server_starts(remit):
    (remit.cwd / "shop.cedar").write_text('permit (principal, action == Action::"x", resource);')
    assert "invalid_policy" in remit.error("dev", "shop:app")
    assert not (remit.cwd / ".remit").exists()


def test_settings_for_a_real_cluster_are_never_overwritten(remit):
    (remit.cwd / ".remit").mkdir()
    (file := remit.cwd / ".remit/settings.json").write_text('{"namespace": "live"}')
    assert "not from `remit dev`" in remit.error("dev", "shop:app")
    assert file.read_text() == '{"namespace": "live"}'
