"""The peers, run by peerbench's own scripts from a folder that holds their packages and data."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import click

from benchmarks.peers.meter import Failed, measured

NAMESPACE = "peerbench"  # the only one in which its scripts start Restate
_RESTATE = "@restatedev/restate-server@1.8.1"
_PROCESSES = 2
_WORK = Path("/var/tmp/remit-bench")  # PostgreSQL's own user must reach it

peerbench_option = click.option(
    "--peerbench", envvar="PEERBENCH", type=click.Path(True, False, path_type=Path)
)
work_option = click.option(
    "--work", envvar="PEERBENCH_WORK", type=Path, default=_WORK, help="On a real disk."
)


def attempt(*command, **options):
    try:
        done = subprocess.run(command, capture_output=True, text=True, **options)
    except OSError as error:
        raise Failed(f"{command[0]}: {error.strerror}") from None
    if done.returncode:
        raise Failed(done.stderr.strip().rpartition("\n")[2] or f"{command[0]} failed")
    return done.stdout


class Peerbench:
    def __init__(self, source: Path, work: Path):
        self.source, self.work = source, work
        self.python = work / "venv/bin/python"

    @property
    def is_installed(self):
        return (self.work / "venv/installed").exists()

    def install(self):
        self.work.mkdir(parents=True, exist_ok=True)
        if not self.is_installed:
            attempt(sys.executable, "-m", "venv", "--clear", self.work / "venv")
            attempt(self.python, "-m", "pip", "install", "-r", self.source / "requirements.txt")
            (self.work / "venv/installed").touch()

    def install_restate(self):
        if not (self.work / "npm/node_modules/@restatedev").exists():
            attempt("npm", "install", "--prefix", self.work / "npm", "--ignore-scripts", _RESTATE)

    @contextmanager
    def serving(self, server):
        """Start `ledger`, `postgres` or `restate` with no data, and give its process id."""
        script, env = self.source / "servers.sh", os.environ | {"PEERBENCH_WORK": str(self.work)}
        attempt(script, "start", server, env=env)
        try:
            record = "pg/postmaster.pid" if server == "postgres" else f"{server}.pid"
            yield int((self.work / record).read_text().split()[0])
        finally:
            subprocess.run([script, "stop", server], env=env, capture_output=True, check=False)

    def rebuild_rates(self):
        """Events a second, as `eventsourcing` rebuilds a view in PostgreSQL, in batches."""
        self.install()
        with self.serving("postgres"):
            script = self.source / "rebuild_eventsourcing.py"
            rows = map(json.loads, attempt(self.python, script, "postgres").splitlines())
        return [row["events_per_s"] for row in rows if row["view"] == "postgres, 1000 per commit"]


def is_confined():
    with suppress(Failed):
        return attempt("ip", "netns", "identify").strip() == NAMESPACE
    return False


@contextmanager
def loopback_only():
    """Gives the start of a command that runs with no way out of this machine."""
    attempt("ip", "netns", "add", NAMESPACE)
    try:
        attempt("ip", "-n", NAMESPACE, "link", "set", "lo", "up")
        yield ["ip", "netns", "exec", NAMESPACE]
    finally:
        attempt("ip", "netns", "del", NAMESPACE)


# Name: its name in peerbench, its server, and the sessions in flight that peerbench advises.
PEERS = {
    "Restate": ("restate", "restate", 128),
    "DBOS": ("dbos:sync", "postgres", 4),
    "LangGraph": ("langgraph", "postgres", 16),
}


@dataclass
class Peer:
    name: str
    bench: Peerbench
    server_pid: int
    survives = "a power cut"

    def __post_init__(self):
        self._script_name, self._server, self.in_flight = PEERS[self.name]

    def warm_up(self, seconds):
        """Its driver warms it up before each run."""

    def throughput(self, seconds):
        load = [f"--procs={_PROCESSES}", f"--lanes={self.in_flight // _PROCESSES}"]
        return self._drive(seconds, "throughput", *load, servers={self._server: self.server_pid})

    def latency(self, seconds):
        return self._drive(seconds, "latency")

    def _drive(self, seconds, test, *load, servers=None):
        command = [self.bench.python, self.bench.source / "bench.py", test, self._script_name]
        command += [*load, f"--seconds={seconds}", "--reps=1"]
        return measured(command, seconds, servers, cwd=self.bench.work)


class Restate(Peer):
    """The one that Remit's targets are set against, so it takes the other loads too."""

    def in_lanes(self, lanes, seconds):
        load = [f"--procs={_PROCESSES}", f"--lanes={lanes // _PROCESSES}"]
        return self._drive(seconds, "throughput", *load)

    def at_rate(self, writes_per_s, seconds):
        return self._paced(seconds, rate=writes_per_s, pause_s=0)

    def with_pauses(self, pause_s, seconds):
        return self._paced(seconds, rate=0, pause_s=pause_s)

    def _paced(self, seconds, **load):
        load = json.dumps({"lanes": 1, "seconds": seconds, **load})
        command = [self.bench.python, Path(__file__).with_name("paced_restate.py"), load]
        env = os.environ | {"PYTHONPATH": str(self.bench.source), "PYTHONDONTWRITEBYTECODE": "1"}
        return measured(command, seconds, cwd=self.bench.work, env=env)
