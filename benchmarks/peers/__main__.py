"""`make bench`: Remit and its peers take turns at one workload. See docs/performance.md."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import click

from benchmarks.peers import report
from benchmarks.peers.meter import Failed, fsync_ms
from benchmarks.peers.others import (
    PEERS,
    Peer,
    Peerbench,
    Restate,
    is_confined,
    loopback_only,
    peerbench_option,
    work_option,
)
from benchmarks.peers.own import distant_remit_running, receiver_running, remit_running
from remit.infra.jars import kafka_jars
from remit.infra.redis import LocalRedis

_LATENCY_S = 2
_MODERATE_S, _MODERATE_LANES = 3, 32
_PAUSE_S = 2
_DISTANT_S = 5
_COMPARED = ("Remit", "Restate")
_WARM_UP_S = 8  # a JVM compiles as it goes


def gather(stack, bench, folder):
    """The systems that could be started, and why each of the others is absent."""
    if bench and bench.is_installed:
        stack.enter_context(bench.serving("ledger"))
    else:
        stack.enter_context(receiver_running(folder))
    systems = [
        stack.enter_context(remit_running(folder / f"fsync-{fsync}", fsync=fsync))
        for fsync in (True, False)
    ]
    absent, pids = {}, {}
    for name, (_, server, _) in PEERS.items():
        try:
            if not (bench and bench.is_installed):
                raise Failed("PEERBENCH names no folder whose packages could be installed")
            if server not in pids:
                pids[server] = stack.enter_context(bench.serving(server))
            systems.append((Restate if name == "Restate" else Peer)(name, bench, pids[server]))
        except Failed as why:
            absent[name] = str(why)
    return systems, absent


def take_turns(systems, rounds, seconds):
    """Each round begins with another system, so that none always follows the same one."""
    runs = {system.name: [] for system in systems}
    for number in range(rounds):
        first = number * 2 % len(systems)
        for system in systems[first:] + systems[:first]:
            if number == 0:
                system.warm_up(_WARM_UP_S)
            run = {"peak": system.throughput(seconds), "idle": system.latency(_LATENCY_S)}
            if system.name in _COMPARED:
                # Both are offered the same load: half of Remit's latest peak.
                own = run if system is systems[0] else runs[systems[0].name][-1]
                run["half"] = system.at_rate(own["peak"]["calls_per_s"] // 2, _MODERATE_S)
                run["moderate"] = system.in_lanes(_MODERATE_LANES, _MODERATE_S)
                run["apart"] = system.with_pauses(_PAUSE_S, 0)
            runs[system.name].append(run)
            rate = run["peak"]["calls_per_s"]
            click.echo(f"round {number + 1}: {system.name}, {rate:,} writes/s", err=True)
    return [
        {"name": s.name, "survives": s.survives, "in_flight": s.in_flight, "runs": runs[s.name]}
        for s in systems
    ]


def from_a_distance(folder):
    with distant_remit_running(folder / "distant") as remit:
        remit.warm_up(_WARM_UP_S)
        return {"plain": remit.latency(_DISTANT_S), "checked": remit.checked(_DISTANT_S)}


def prepare(bench):
    """Fetch everything now, since there is no network later."""
    with tempfile.TemporaryDirectory() as folder, LocalRedis(Path(folder)):
        kafka_jars()
    for install in (bench.install, bench.install_restate):
        try:
            install()
        except Failed as why:
            click.echo(f"Not installed: {why}", err=True)


@click.command()
@peerbench_option
@work_option
@click.option("--rounds", default=3)
@click.option("--seconds", default=8.0, help="Of each run at full load.")
@click.option("--out", type=Path, default=Path("build/bench"))
def main(peerbench, work, rounds, seconds, out):
    bench = peerbench and Peerbench(peerbench.resolve(), work.resolve())
    if bench and not is_confined():
        prepare(bench)
        try:
            with loopback_only() as confined:
                sys.exit(subprocess.call([*confined, *sys.orig_argv]))
        except Failed as why:
            click.echo(f"No network namespace, so no Restate: {why}", err=True)
    out.mkdir(parents=True, exist_ok=True)
    work.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=work) as folder, ExitStack() as stack:
        systems, absent = gather(stack, bench, Path(folder).resolve())
        try:
            measured = take_turns(systems, rounds, seconds)
            distant = from_a_distance(Path(folder).resolve())
        except Failed as why:
            raise click.ClickException(f"A run gave no figure: {why}") from None
    machine = {"cores": os.cpu_count(), "fsync_ms": fsync_ms(work)}
    results = machine | {"seconds": seconds, "systems": measured, "absent": absent}
    results["distant"] = distant
    (out / "results.json").write_text(json.dumps(results, indent=1))
    (out / "results.md").write_text(tables := report.tables(results))
    report.plot(results, out / "results.png")
    click.echo(f"\n{tables}\nAlso in {out}: results.json, results.md and results.png")


if __name__ == "__main__":
    main()
