"""`make bench-idle`: what Remit costs before it does any work: starting up, and standing by."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from timeit import repeat

import click
import psutil

from benchmarks.peers.own import ROOT
from benchmarks.peers.report import spread, table

_REMIT = str(Path(sys.executable).with_name("remit"))
_STARTS = {
    "Python alone": [sys.executable, "-c", "pass"],
    "`import remit`": [sys.executable, "-c", "import remit"],
    "`remit --help`": [_REMIT, "--help"],
    "`from remit import connect`": [sys.executable, "-c", "from remit import connect"],
    "`from remit import App, connect`": [sys.executable, "-c", "from remit import App, connect"],
}
_SETTLE_S = 15


def start_ms(command):
    def run():
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)

    run()  # which may have to compile its imports
    return [1000 * each for each in repeat(run, number=1, repeat=9)]


def name_of(process):
    words = process.cmdline()
    if "--role" in words:
        return words[-1]
    return "remit dev" if _REMIT in words else {"java": "kafka"}.get(process.name(), "redis")


def standing_by(home, seconds):
    """`remit dev` and each server and role, with its share of a core and its resident memory."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("REMIT_")}
    env["REMIT_HOME"] = home
    command, began = [_REMIT, "dev", "benchmarks.peers.app:app"], time.monotonic()
    with psutil.Popen(command, env=env, cwd=ROOT, stdout=subprocess.PIPE) as dev:
        try:
            if not dev.stdout.readline().startswith(b"ready"):
                raise click.ClickException("`remit dev` did not start.")
            print(f"\n`remit dev` was ready after {time.monotonic() - began:.1f} s.\n")
            time.sleep(_SETTLE_S)
            processes = [dev, *dev.children()]
            for each in processes:
                each.cpu_percent()
            time.sleep(seconds)
            return [(name_of(p), p.cpu_percent(), p.memory_info().rss >> 20) for p in processes]
        finally:
            dev.terminate()


@click.command()
@click.option("--seconds", default=30, help="For which the idle system is watched.")
def main(seconds):
    starts = ([name, spread(start_ms(command), 0)] for name, command in _STARTS.items())
    print(*table([["Start-up", "ms"], *starts]), sep="\n")
    with tempfile.TemporaryDirectory() as home:
        parts = standing_by(home, seconds)
    parts.append(("All", sum(part[1] for part in parts), sum(part[2] for part in parts)))
    rows = ([name, f"{percent:.1f}", memory_mb] for name, percent, memory_mb in parts)
    print(*table([["Idle", "% of a core", "MB"], *rows]), sep="\n")


if __name__ == "__main__":
    main()
