from typing import Any

import click
import msgspec

from remit.cli.common import json_option, print_json
from remit.cli.layout import say, table
from remit.cli.learning import Sources, sign_off
from remit.insight.precedents import Prediction
from remit.insight.precedents.forecasts import score_in_words
from remit.insight.precedents.prediction import Share
from remit.insight.runs import Run, Step
from remit.insight.traces.values import parse

_SHOWN = 5


def _object(_: click.Context, __: click.Parameter, text: str | None) -> dict[str, Any] | None:
    try:
        return None if text is None else msgspec.convert(parse(text), dict[str, Any])
    except (ValueError, msgspec.DecodeError) as error:
        raise click.BadParameter(f'{error}. Write it as {{"order_id": "A1"}}') from None


@click.command("predict")
@click.argument("source", metavar="[RUN]", required=False)
@click.option("--steps", type=click.IntRange(0), help="Judge RUN as it stood after this many.")
@click.option("--tool", metavar="NAME", help="Propose a call of this tool next.")
@click.option("--args", metavar="JSON", callback=_object, help="That call's arguments.")
@click.option("--goal", default="", help="With no RUN: what the agent was asked.")
@json_option
def command(
    source: str | None,
    steps: int | None,
    tool: str | None,
    args: dict[str, Any] | None,
    goal: str,
    as_json: bool,
) -> None:
    """Find precedents for a run or an action: what came next, how it ended, what it touched.

    RUN is a run's name or id, an operation's key, or a file of traces, which is not imported.
    A file of several runs gives a line for each, or with --json a list.

    \b
    remit predict ticket-4711
    remit predict 9f2c41d0
    remit predict --tool refund --args '{"order_id": "A1"}'
    """
    if not (source or tool or goal) or (source and goal) or (args is not None and not tool):
        raise click.UsageError("Give RUN or --goal, or --tool with its --args, or one of each.")
    sources, proposed = Sources(), Step(tool, args or {}) if tool else None
    if source and steps is None and sources.is_a_name(source):
        found = [(source, sources.trust.predict(source, proposed))]
    else:
        runs = sources.runs(source) if source else [Run("", goal=goal, finished=False)]
        runs = runs if steps is None else [run.so_far(steps) for run in runs]
        found = [(run.name or run.id, sources.trust.predict_for(run, proposed)) for run in runs]
    first = found[0][1]
    if as_json:
        listed = [{"run": name} | msgspec.to_builtins(it) for name, it in found]
        print_json(listed if found[1:] else listed[0])
        return
    if found[1:]:
        table((name, it.summary) for name, it in found)
    else:
        _print(first)
    sign_off(first.algorithm, first.caveat)


def _print(it: Prediction) -> None:
    base = "" if it.base_rate is None else f" Of all runs, {it.base_rate:.0%} succeed."
    say(it.summary + base)
    if not it.precedents:
        return
    click.echo()
    sure, radius = it.confidence, it.blast_radius
    rows = {
        "outcomes": _shares(it.outcomes),
        "next steps": _shares(it.next_steps),
        "later effects" if it.next_steps else "effects": _shares(radius.later_effects),
        "entities": radius.entities
        and f"{_shares(radius.entities)}; at most {radius.most_entities} in one run",
        "confidence": sure.sample_size
        and f"{sure.score:.2f}, from sample size {sure.sample_size:.1f}, "
        f"recency {sure.recency:.2f} and variance {sure.variance:.2f}",
        "score": it.success is not None and score_in_words(it.score),
    }
    table(((name, str(text)) for name, text in rows.items() if text), indent=2)
    click.echo()
    nearest = [(p.run[:8], f"{p.similarity:.2f}", p.outcome, p.name) for p in it.precedents]
    table([("run", "likeness", "outcome", "name"), *nearest[:_SHOWN]], indent=2)


def _shares(shares: tuple[Share, ...]) -> str:
    return ", ".join(f"{it.value} {it.share:.0%}" for it in shares[:_SHOWN])
