import sys

import click

from remit.cli.common import json_option, print_json
from remit.cli.layout import literal, say, table
from remit.cli.learning import FOUND_A_CHANGE, Sources, count, sign_off
from remit.insight.drift import CohortDrift, RunDrift, compare_cohorts, compare_runs
from remit.insight.drift.pair import AlignedStep

_MOST = 100
_STEPS_SHOWN = 60


@click.command("drift")
@click.argument("a")
@click.argument("b")
@click.option(
    "--level",
    type=click.FloatRange(0.001, 0.5),
    default=0.05,
    show_default=True,
    help="For cohorts: the chance of a false alarm.",
)
@json_option
def command(a: str, b: str, level: float, as_json: bool) -> None:
    """Compare two runs, or two cohorts. On drift, the exit code is 3.

    \b
    remit drift ticket-1 ticket-2
    remit drift model=gpt-4o model=claude-*
    remit drift agent=support,until=2026-03-01 agent=support,since=2026-03-01
    remit drift before.jsonl after.jsonl
    """
    sources = Sources()
    ours, theirs = sources.runs(a), sources.runs(b)
    drift: RunDrift | CohortDrift
    if len(ours) == len(theirs) == 1:
        drift = compare_runs(ours[0], theirs[0])
    else:
        drift = compare_cohorts(ours, theirs, level=level)
    if as_json:
        print_json(drift)
    else:
        _print_runs(drift) if isinstance(drift, RunDrift) else _print_cohorts(drift)
        sign_off(drift.algorithm, drift.caveat)
    sys.exit(FOUND_A_CHANGE if drift.drifted else 0)


def _print_runs(drift: RunDrift) -> None:
    if first := drift.first_divergence:
        number = drift.steps.index(first) + 1
        say(f"Drift. The runs first diverge at {first.tool}, row {number}: {_how(first)}.")
        click.echo()
        start = max(number - _STEPS_SHOWN // 2, 0)
        shown = drift.steps[start : start + _STEPS_SHOWN]
        rows = [(_place(step.a), _place(step.b), _row(step)) for step in shown]
        table([("A", "B", "step"), *rows], indent=2)
        if len(shown) < len(drift.steps):
            say(f"and {len(drift.steps) - len(shown):,} more, which --json lists", lead="  ")
    else:
        ending = "Drift in how the runs end" if drift.drifted else "No drift"
        say(f"{ending}. They take the same {count(len(drift.steps), 'step')}.")
    if drift.changes:
        click.echo()
        table(((change.field, turn(change.a, change.b)) for change in drift.changes), indent=2)


def _place(position: int | None) -> str:
    return "-" if position is None else str(position + 1)


def _row(step: AlignedStep) -> str:
    return f"{step.tool}: {_how(step)}" if step.changes else step.tool


def _how(step: AlignedStep) -> str:
    if step.a is None or step.b is None:
        return f"only in {'B' if step.a is None else 'A'}"
    return "; ".join(f"{change.field} {turn(change.a, change.b, 40)}" for change in step.changes)


def turn(a: object, b: object, most: int = _MOST) -> str:
    """Long texts are shown from just before where they part, or both would read the same."""
    if isinstance(a, str) and isinstance(b, str):
        same = next((n for n, char in enumerate(a) if char != b[n : n + 1]), len(a))
        if same > most / 2:
            a, b = (f"...{text[same - most // 3 :]}" for text in (a, b))
    return f"{literal(a, most)} -> {literal(b, most)}"


def _print_cohorts(drift: CohortDrift) -> None:
    changed = [finding for finding in drift.findings if finding.significant]
    verdict = f"Drift in {', '.join(it.measure for it in changed)}" if changed else "No drift found"
    goals = ", each compared with runs on its own goal" if drift.same_goals else ""
    say(f"{verdict}. A has {count(len(drift.a), 'run')} and B has {len(drift.b):,}{goals}.")
    for warning in drift.warnings:
        say(warning)
    click.echo()
    rows = [
        (it.measure, f"{it.adjusted_p_value:.3f}", "drift" if it.significant else "")
        for it in drift.findings
    ]
    table([("measure", "adjusted p", ""), *rows] if rows else [], indent=2)
    if drift.untested:
        say(", ".join(drift.untested), lead="  not recorded, or never varying: ")
    for finding in changed:
        click.echo()
        say(f"Widest differences in {finding.measure}:")
        rows = [
            (f"{it.a:.2f} -> {it.b:.2f}", it.runs[0][:8] if it.runs else "", it.what)
            for it in finding.differences[:3]
        ]
        table([("A -> B", "see run", ""), *rows], indent=2)
