import asyncio
from collections.abc import Awaitable, Callable

import click

from remit.cli import drift
from remit.cli.changing import acknowledged, acknowledgement
from remit.cli.common import human_verb, json_option, print_json
from remit.cli.layout import say, table
from remit.cli.learning import EFFECTS, FILE, count, current_trust, policy_in
from remit.cli.timeline import SHORT_KEY
from remit.insight.shadows import Shadows
from remit.policy.control.state import Control
from remit.schemas.errors import RemitError
from remit.schemas.rollout import ROLLOUT_LABEL, VARIANT_LABEL
from remit.streams.client.connection import connect
from remit.streams.client.supervisor import Supervisor


@click.group("rollout", invoke_without_command=True)
@json_option
@click.pass_context
def command(context: click.Context, as_json: bool) -> None:
    """Try a policy, an agent or its new prompt before trusting it. Changes take the admin role.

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


_agent_option = click.option(
    "--agent",
    metavar="NAME",
    callback=lambda _, __, name: name and name.removeprefix("agent:"),
    help="Roll out a variant of this agent, and not a policy.",
)


@command.command()
@click.argument("files", metavar="POLICY...|VARIANT", nargs=-1, required=True)
@_agent_option
@click.option("--percent", type=click.IntRange(0, 100), default=0, help="Default: 0, all shadow.")
@human_verb
async def stage(
    files: tuple[str, ...], agent: str | None, percent: int, human: str | None, as_json: bool
) -> None:
    """Give a stable share of sessions to POLICY, or to an agent's VARIANT.

    A policy also runs in shadow on the other sessions.
    """
    if agent and (len(files) > 1 or not percent):
        raise click.UsageError("With --agent, name one variant and give it a --percent.")
    if agent:
        staged = files[0]
    else:
        staged = await asyncio.to_thread(policy_in, [FILE(it) for it in files])
    await _change(
        lambda it, wait: it.stage(staged, agent=agent, percent=percent, wait=wait),
        human,
        as_json,
        agent,
    )


@command.command()
@click.argument("version")
@_agent_option
@human_verb
async def promote(version: str, agent: str | None, human: str | None, as_json: bool) -> None:
    """Put the staged policy or variant, which VERSION names, in force everywhere."""
    await _change(
        lambda it, wait: it.promote(version, agent=agent, wait=wait), human, as_json, agent
    )
    if not (as_json or agent):
        say("Save it as the app's policy, or the next `remit apply` or `remit dev` replaces it.")


@command.command()
@_agent_option
@human_verb
async def back(agent: str | None, human: str | None, as_json: bool) -> None:
    """Drop the staged policy or variant, or undo the last promotion."""
    await _change(lambda it, wait: it.roll_back(agent=agent, wait=wait), human, as_json, agent)


@command.command("drift")
@click.argument("agent")
@json_option
@click.pass_context
def drift_of_variant(context: click.Context, agent: str, as_json: bool) -> None:
    """Compare the staged variant of AGENT, as B, with the rest. On drift, the exit code is 3."""
    name = agent.removeprefix("agent:")
    variants = current_trust().control().variants.get(name)
    if not (variants and variants.staged):
        raise RemitError(f"No variant of {name} is staged. See: remit rollout")
    a, b = (
        f"agent={name},{ROLLOUT_LABEL}={variants.staged},{VARIANT_LABEL}={variant}"
        for variant in (variants.in_force, variants.staged)
    )
    context.invoke(drift.command, a=a, b=b, as_json=as_json)


@command.command()
@click.argument("agent")
@click.option("--off", is_flag=True, help="Send its new writes. Those withheld stay unsent.")
@human_verb
async def shadow(agent: str, off: bool, human: str | None, as_json: bool) -> None:
    """Record the external writes of AGENT, and send none."""
    name = agent.removeprefix("agent:")
    await _change(lambda it, wait: it.shadow(name, on=not off, wait=wait), human, as_json, name)


def _require_known(agent: str, control: Control) -> None:
    """A misspelt name would change nothing, and look as if it had."""
    agents = {it.name for it in control.grants.values() if it.is_agent}
    if agent not in (agents := agents | control.shadowed | control.variants.keys()):
        raise RemitError(
            f"There is no agent {agent}. Known: {', '.join(sorted(agents)[:20]) or 'none'}. "
            f"For a new one, first: remit key agent:{agent}"
        )


async def _change(
    change: Callable[[Supervisor, bool], Awaitable[None]],
    human: str | None,
    as_json: bool,
    agent: str | None,
) -> None:
    async with connect() as client:
        if agent:
            _require_known(agent, await client.governor.control())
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
        "variants": dict(control.variants),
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
    steps = list(rows.items())
    for agent, it in sorted(control.variants.items()):
        staged = f", and {it.staged} on {it.percent}% of sessions" if it.staged else ""
        steps.append((f"agent:{agent}", f"runs as {it.in_force}{staged}"))
        steps += [("next", f"remit rollout drift {agent}")] if it.staged else []
    table(steps, indent=2)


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
