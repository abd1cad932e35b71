import os
import sys
from pathlib import Path

import click

from remit.cli.common import json_option, print_json
from remit.cli.layout import say
from remit.cli.learning import FILE, FOUND_A_CHANGE, Sources, count, sign_off
from remit.insight import evals
from remit.insight.runs import Run
from remit.schemas.errors import RemitError
from remit.text.display import cut

_CASES_SHOWN = 10

_runs_argument = click.argument("sources", metavar="RUNS...", nargs=-1, required=True)


@click.group("eval")
def command() -> None:
    """Make a regression set from recorded runs, and score a candidate against it.

    RUNS are files of traces, cohorts such as model=gpt-4o, or names of runs.

    \b
    remit eval record support.jsonl agent=support,prompt=v1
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
    found = _runs(sources)
    # The file is beyond the reach of an erasure.
    if not (runs := [run for run in found if not run.personal]):
        raise RemitError("Every one of those runs holds a subject's data, which no set may copy.")
    cases = evals.cases_from(runs, by, writes)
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


@command.command()
@click.argument("file", metavar="SET", type=FILE)
@_runs_argument
@click.option(
    "--tolerance", type=click.FloatRange(0, 1), default=0.0, help="A drop to allow, such as 0.05."
)
@click.option("--judge", "model", metavar="MODEL", help="Have this model grade answers too.")
@click.option("--judge-url", metavar="URL", help="Its OpenAI-style API. Key: REMIT_JUDGE_KEY.")
@json_option
def score(
    file: Path,
    sources: tuple[str, ...],
    tolerance: float,
    model: str | None,
    judge_url: str | None,
    as_json: bool,
) -> None:
    """Score RUNS against SET. On a drop, the exit code is 3."""
    if bool(model) != bool(judge_url):
        raise click.UsageError("Give --judge and --judge-url together.")
    if not tolerance >= 0:  # click lets NaN by, and nothing would ever be a drop
        raise click.UsageError("--tolerance must be a number from 0 to 1.")
    key = os.environ.get("REMIT_JUDGE_KEY")
    judge = evals.ModelJudge(judge_url, model, key) if model and judge_url else None
    result = evals.evaluate(
        evals.read_cases(file), _runs(sources), tolerance=tolerance, judge=judge
    )
    print_json(result) if as_json else _print(result)
    sys.exit(FOUND_A_CHANGE if result.dropped else 0)


def _runs(names: tuple[str, ...]) -> list[Run]:
    sources = Sources()
    return list({run.id: run for name in names for run in sources.runs(name)}.values())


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
