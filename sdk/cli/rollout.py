import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

import click

from remit.cli.changing import acknowledged, acknowledgement
from remit.cli.common import human_verb, json_option, print_json
from remit.cli.layout import say, table
from remit.cli.learning import EFFECTS, count, current_trust, policy_argument, policy_in
from remit.cli.timeline import SHORT_KEY
from remit.insight.shadows import Shadows
from remit.policy.control.state import Control
from remit.schemas.errors import RemitError
from remit.streams.client.connection import connect
from remit.streams.client.supervisor import Supervisor


@click.group("rollout", invoke_without_command=True)
@json_option
@click.pass_context
def command(context: click.Context, as_json: bool) -> None:
    """Try a policy or an agent before trusting it. Changes take the admin role.

    By itself, it shows what is staged or in shadow, and what that would have done.
    """
    if context.invoked_subcommand:
        return
    trust = current_trust()
    control, shadows = trust.control(), trust.shadows()
    if as_json:
        print_json(_state(control) | {"shadows": shadows})
    else:
        _print_state(control)
        _print_shadows(control, shadows)


@command.command()
@policy_argument
@click.option("--percent", type=click.IntRange(0, 100), default=0, help="Default: 0, all shadow.")
@human_verb
async def stage(files: tuple[Path, ...], percent: int, human: str | None, as_json: bool) -> None:
    """Run POLICY in shadow, or on a stable share of sessions."""
    policy = await asyncio.to_thread(policy_in, files)
    await _change(lambda it, wait: it.stage(policy, percent=percent, wait=wait), human, as_json)


@command.command()
@click.argument("version")
@human_verb
async def promote(version: str, human: str | None, as_json: bool) -> None:
    """Put the staged policy, which has VERSION, in force everywhere."""
    await _change(lambda it, wait: it.promote(version, wait=wait), human, as_json)
    if not as_json:
        say("Save it as the app's policy, or the next `remit apply` or `remit dev` replaces it.")


@command.command()
@human_verb
async def back(human: str | None, as_json: bool) -> None:
    """Drop the staged policy, or undo the last promotion."""
    await _change(lambda it, wait: it.roll_back(wait=wait), human, as_json)


@command.command()
@click.argument("agent")
@click.option("--off", is_flag=True, help="Send its new writes. Those withheld stay unsent.")
@human_verb
async def shadow(agent: str, off: bool, human: str | None, as_json: bool) -> None:
    """Record the external writes of AGENT, and send none."""
    name = agent.removeprefix("agent:")

    def check(control: Control) -> None:
        """A misspelt name would withhold nothing, and look as if it had."""
        agents = control.shadowed | {it.name for it in control.grants.values() if it.is_agent}
        if name not in agents:
            raise RemitError(
                f"There is no agent {name}. Known: {', '.join(sorted(agents)[:20]) or 'none'}. "
                f"For a new one, first: remit key agent:{name}"
            )

    await _change(lambda it, wait: it.shadow(name, on=not off, wait=wait), human, as_json, check)


async def _change(
    change: Callable[[Supervisor, bool], Awaitable[None]],
    human: str | None,
    as_json: bool,
    check: Callable[[Control], None] = lambda _: None,
) -> None:
    async with connect() as client:
        check(await client.governor.control())
        heard = await acknowledged(client.settings, lambda wait: change(client.human(human), wait))
        control = await client.governor.control()
    if as_json:
        print_json(_state(control) | {"acknowledged": heard})
    else:
        say(acknowledgement(heard))
        _print_state(control)


def _state(control: Control) -> dict[str, object]:
    rollout = control.rollout
    return {
        "policy": control.policy.version,
        "staged": rollout and {"version": rollout.candidate.version, "percent": rollout.percent},
        "agents_in_shadow": sorted(control.shadowed),
    }


def _print_state(control: Control) -> None:
    promoted = ", which `remit rollout back` would undo" if control.replaced else ""
    rows = {"in force": control.policy.version + ("" if control.rollout else promoted)}
    if rollout := control.rollout:
        version, percent = rollout.candidate.version, rollout.percent
        share = f"on {percent}% of sessions" if percent else "in shadow"
        rows["staged"] = f"{version}, {share}" + ", in shadow on the rest" * (0 < percent < 100)
        rows |= {"next": f"remit rollout promote {version}", "or": "remit rollout back"}
    if control.shadowed:
        rows["in shadow"] = ", ".join(f"agent:{name}" for name in sorted(control.shadowed))
    table(rows.items(), indent=2)


def _print_shadows(control: Control, shadows: Shadows) -> None:
    if control.rollout:
        click.echo()
        differing = sum(len(it.keys) for it in shadows.disagreements)
        say(f"In shadow it judged {count(shadows.judged, 'call')}, and differed on {differing:,}.")
        for it in shadows.disagreements:
            how = f"{EFFECTS[it.enforced]} -> {EFFECTS[it.candidate]} by {it.rule}"
            say(f"{how}: {_some(it.keys)}", lead="  ")
    if shadows.withheld:
        click.echo()
        say("Recorded and not sent:")
        table(((f"agent:{w.agent}", w.tool, _some(w.keys)) for w in shadows.withheld), indent=2)


def _some(keys: tuple[str, ...]) -> str:
    return f"{count(len(keys), 'call')}, such as {', '.join(key[:SHORT_KEY] for key in keys[:3])}"
