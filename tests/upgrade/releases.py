"""A release of Remit, as the processes that a user would start from it."""

import io
import json
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest

from remit.infra.cache import cached
from remit.infra.process import Child
from tests.cluster import ROOT

PREVIOUS = "469d5d5"
APP = "tests.upgrade.payables:app"
_VERB_TIMEOUT_S = 180


def installed(commit):
    """The folder that holds that commit's `remit` package. It shares our dependencies."""
    name = f"release-{commit}-{sys.implementation.cache_tag}"
    return cached(name, f"Remit {commit}", partial(_install, commit)) / "site"


def _install(commit, folder, _):
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.fail(
            f"Git cannot give the release {commit}: {archive.stderr.decode().strip()}\n"
            "These tests need a full clone. In a shallow one, run: git fetch --unshallow"
        )
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder / "source", filter="data")
    subprocess.run([sys.executable, "-m", "venv", folder / "pip"], check=True)
    install = [folder / "pip/bin/python", "-m", "pip", "install", "--quiet", "--no-deps"]
    subprocess.run([*install, "--target", folder / "site", folder / "source"], check=True)


@dataclass
class Release:
    name: str
    env: dict
    logs: Path

    def verb(self, *words, **env):
        """Run `remit WORDS` to its end."""
        return subprocess.run(
            [sys.executable, "-m", "remit", *words],
            cwd=ROOT,
            env=self.env | env,
            input="",
            capture_output=True,
            text=True,
            timeout=_VERB_TIMEOUT_S,
        )

    def server(self, *roles, **env):
        """One `remit serve` process, not yet started."""
        command = [sys.executable, "-m", "remit", "serve", APP, *(f"--role={it}" for it in roles)]
        name = "-".join([self.name, *roles, Path(env.get("REMIT_HOME", "")).name]).rstrip("-")
        return Child(name, command, self.logs, cwd=ROOT, env=self.env | env)

    def client(self):
        return RemoteDesk(self.env)


class DeskError(Exception):
    """What the client raised in its own process."""


class RemoteDesk:
    """Has the methods of `desk.Desk`, and runs them in a process of the release."""

    def __init__(self, env):
        command, pipe = [sys.executable, "-m", "tests.upgrade.desk"], subprocess.PIPE
        self._process = subprocess.Popen(
            command, cwd=ROOT, env=env, stdin=pipe, stdout=pipe, text=True
        )

    def __getattr__(self, method):
        return partial(self._ask, method)

    def _ask(self, method, /, *args, **kwargs):
        print(json.dumps([method, args, kwargs]), file=self._process.stdin, flush=True)
        answer = json.loads(self._process.stdout.readline() or '{"error": "the client died"}')
        if "error" in answer:
            raise DeskError(answer["error"])
        return answer["value"]

    def close(self):
        self._process.kill()
        self._process.communicate()
