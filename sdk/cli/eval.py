import asyncio
import functools
import inspect
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from remit.cli.common import find, json_option, load_app, print_json
from remit.cli.layout import say
from remit.cli.learning import FILE, FOUND_A_CHANGE, Sources, count, sign_off
from remit.insight import evals
from remit.insight.evals.families import topmost, whole
from remit.insight.evals.given import Given, given_in_log, given_in_trace
from remit.insight.evals.scoring import Judge, Scored, summed_up
from remit.insight.evals.trials import Trials
from remit.insight.runs import Run
from remit.schemas.errors import RemitError
from remit.schemas.rollout import DEFAULT_VARIANT
from remit.testing import runtime
from remit.text.display import cut

_CASES_SHOWN = 10
_UNVERIFIED = "Claims are unverified: --verify runs the verifiers."

_runs_argument = click.argument("sources", metavar="RUNS...", nargs=-1, required=True)


@click.group("eval")
def command() -> None:
    """Make a regression set from recorded runs, and score a candidate against it.

    RUNS are files of traces, cohorts such as model=gpt-4o, or names of runs.

    \b
    remit eval record support.jsonl agent=support,prompt=v1
    remit eval run support.jsonl app agent:work
    remit eval score support.jsonl agent=support,prompt=v2
    """


@command.command()
@click.argument("file", metavar="SET", type=click.Path(dir_okay=False, path_type=Path))
@_runs_argument
@click.option("--by", multiple=True, metavar="LABEL", help="What makes a case. Default: the task.")
@click.option("--writes", multiple=True, metavar="PATTERN", help="Tools that write, in traces.")
@json_option
def record(
    file: Path,
    sources: tuple[str, ...],
    by: tuple[str, ...],
    writes: tuple[str, ...],
    as_json: bool,
) -> None:
    """Write to the new file SET what the good RUNS of each task did."""
    known = Sources()
    found = _whole(known, topmost(_runs(known, sources)))
    # The file is beyond the reach of an erasure.
    if not (runs := [run for run in found if not run.personal]):
        raise RemitError("Every one of those runs holds a subject's data, which no set may copy.")
    cases = evals.cases_from(runs, by, writes, functools.partial(_given, known))
    evals.write_cases(file, cases)
    baseline, personal = evals.evaluate(cases, runs).score, len(found) - len(runs)
    if as_json:
        print_json(
            {"cases": len(cases), "runs": len(runs), "personal": personal, "baseline": baseline}
        )
        return
    made = f"{count(len(cases), 'case')} from {count(len(runs), 'run')}"
    say(f"Wrote {made} to {file}. Those runs score {baseline:.1%}, which is the baseline.")
    if personal:
        say(f"Left out, as they hold a subject's data: {count(personal, 'run')}.")


def _gate(verb: Callable[..., evals.Evaluation]) -> Callable[..., None]:
    """Give a verb its `cases`, `tolerance` and `judge`. Report what it returns, and exit."""

    @click.argument("file", metavar="SET", type=FILE)
    @click.option(
        "--tolerance",
        type=click.FloatRange(0, 1),
        default=0.0,
        help="A drop to allow, as 0.05.",
    )
    @click.option("--judge", "model", metavar="MODEL", help="Have this model grade answers too.")
    @click.option("--judge-url", metavar="URL", help="Its OpenAI-style API. Key: REMIT_JUDGE_KEY.")
    @json_option
    @functools.wraps(verb)
    def gated(
        file: Path,
        tolerance: float,
        model: str | None,
        judge_url: str | None,
        as_json: bool,
        **own: Any,
    ) -> None:
        if bool(model) != bool(judge_url):
            raise click.UsageError("Give --judge and --judge-url together.")
        if not tolerance >= 0:  # click lets NaN by, and nothing would ever be a drop
            raise click.UsageError("--tolerance must be a number from 0 to 1.")
        key = os.environ.get("REMIT_JUDGE_KEY")
        judge = evals.ModelJudge(judge_url, model, key) if model and judge_url else None
        result = verb(evals.read_cases(file), tolerance, judge, **own)
        print_json(result) if as_json else _print(result)
        sys.exit(FOUND_A_CHANGE if result.dropped else 0)

    return gated


@command.command()
@_gate
@_runs_argument
def score(
    cases: list[evals.Case], tolerance: float, judge: Judge | None, sources: tuple[str, ...]
) -> evals.Evaluation:
    """Score RUNS against SET. On a drop, the exit code is 3."""
    runs = _runs(known := Sources(), sources)
    if all(case.given for case in cases):  # 0.1.0 recorded none, and made each child a case
        runs = _whole(known, runs)
    return evals.evaluate(cases, runs, tolerance=tolerance, judge=judge)


@command.command()
@_gate
@click.argument("app")
@click.argument("agent", metavar="MODULE:FUNCTION")
@click.option("--variant", default=DEFAULT_VARIANT, metavar="NAME", help="Run as this variant.")
@click.option("--repeat", type=click.IntRange(1), default=1, help="Runs of each case. Default: 1.")
@click.option("--verify", is_flag=True, help="Run the app's verifiers. Otherwise any claim passes.")
@click.option("--timeout", type=click.IntRange(1), default=300, help="For one run. Default: 300 s.")
def run(
    cases: list[evals.Case],
    tolerance: float,
    judge: Judge | None,
    app: str,
    agent: str,
    variant: str,
    repeat: int,
    verify: bool,
    timeout: int,
) -> evals.Evaluation:
    """Run an agent on SET, with recorded tool results and no effect. On a drop, exit with 3.

    The agent is `async def (run, goal)`. It runs in memory, under the policy of APP.
    """
    loaded, candidate = load_app(app), find(agent, "agent")
    if not (inspect.iscoroutinefunction(candidate) and _takes_run_and_goal(candidate)):
        raise RemitError(f"{agent} must name an `async def (run, goal)`, as in agent:loop.work.")
    trials = Trials(runtime, loaded, candidate, variant, verify, timeout, judge)

    async def scored() -> list[Scored]:
        return [await trials.score(case, repeat) for case in cases]

    result = summed_up(asyncio.run(scored()), tolerance)
    return result if verify else replace(result, caveat=f"{_UNVERIFIED} {result.caveat}")


def _takes_run_and_goal(candidate: Callable[..., object]) -> bool:
    with suppress(TypeError):
        return bool(inspect.signature(candidate).bind("run", "goal"))
    return False


def _runs(sources: Sources, names: tuple[str, ...]) -> list[Run]:
    return list({run.id: run for name in names for run in sources.runs(name)}.values())


def _whole(sources: Sources, runs: list[Run]) -> list[Run]:
    if all(run.imported for run in runs):  # files need no cluster
        return runs
    with sources.trust.store() as store:
        return [whole(store, run) for run in runs]


def _given(sources: Sources, run: Run) -> Given:
    if run.imported:
        return given_in_trace(run)
    with sources.trust.store() as store:
        return given_in_log(run, list(store.decisions(run.name)), sources.trust.history.vault)


def _print(it: evals.Evaluation) -> None:
    worse = [case for case in it.cases if case.is_worse]
    better = sum(case.score > case.baseline for case in it.cases)
    say(
        f"{'Dropped' if it.dropped else 'No drop'}: {it.score:.1%} against a baseline of "
        f"{it.baseline:.1%}. Of {count(len(it.cases), 'case')}, {len(worse):,} got worse and "
        f"{better:,} better."
    )
    if it.unmatched_runs:
        say(f"Matched by no case: {count(it.unmatched_runs, 'run')}.")
    for case in worse[:_CASES_SHOWN]:
        click.echo()
        say(cut(case.case, 140), lead=f"{case.baseline:.0%} -> {case.score:.0%}  ")
        failed = next((run for run in case.runs if run.faults), None)
        for fault in failed.faults[:5] if failed else ["no run matches it"]:
            say(cut(fault, 300), lead=f"  {failed.run[:8]}  " if failed else "  ")
    if worse[_CASES_SHOWN:]:
        click.echo()
        say(f"And {len(worse) - _CASES_SHOWN:,} more, which --json lists.")
    sign_off(it.algorithm, it.caveat)
