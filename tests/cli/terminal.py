"""The `remit` command as a user runs it: a real process, at 80 columns."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from tests.cluster import ROOT

DESK = "tests.cli.desk:app"
REMIT = [sys.executable, "-m", "remit"]


def clean_environment(**more):
    kept = ("REMIT_CACHE", "REMIT_MAVEN_MIRROR")
    ours = {k: v for k, v in os.environ.items() if k in kept or not k.startswith("REMIT_")}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return ours | {"PATH": path} | more


@dataclass
class Terminal:
    env: dict
    cwd: Path = ROOT

    def run(self, *command, **env):
        env = self.env | {"COLUMNS": "80"} | env
        return subprocess.run(
            command, cwd=self.cwd, env=env, input="", capture_output=True, text=True
        )

    def __call__(self, *words, **env):
        result = self.run(*REMIT, *words, **env)
        assert result.returncode == 0, result.stderr
        assert "\x1b" not in result.stdout
        return result.stdout

    def text(self, *words, **env):
        """What a verb printed, which must fit the terminal, as one line."""
        printed = self(*words, **env)
        assert max(map(len, printed.splitlines())) <= 80
        return " ".join(printed.split())

    def json(self, *words, **env):
        return json.loads(self(*words, "--json", **env))

    def error(self, *words, **env):
        result = self.run(*REMIT, *words, **env)
        assert result.returncode != 0, result.stdout
        assert "Traceback" not in result.stderr
        return result.stderr


def until(condition, timeout_s=120):
    give_up = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < give_up, f"still not so after {timeout_s} s"
        time.sleep(0.05)
    return value
