import asyncio
import dataclasses
from typing import TYPE_CHECKING, Any

import click
import msgspec

from remit.apps.app import App
from remit.cli.common import (
    asynchronous,
    json_option,
    load_app,
    print_json,
    printable,
    prove_option,
)
from remit.cli.layout import literal, say, table
from remit.kernel.releases.losses import Loss, risks_of
from remit.policy.control.plan import Plan, plan, validated
from remit.streams.client.connection import connect
from remit.streams.client.releases import counted, flags_for
from remit.streams.kafka import topics
from remit.streams.settings import Settings

if TYPE_CHECKING:
    from remit.apps.prove.report import Comparison

_SIGNS = {"added": "+", "changed": "~", "removed": "-"}
_TOO_LONG_TO_SHOW = ("args_schema", "facts_schema", "notes_schema", "description", "renames")


@click.command("plan")
@click.argument("app")
@click.option("--no-whatif", is_flag=True, help="Do not replay history under a changed policy.")
@prove_option
@json_option
@asynchronous
async def command(app: str, no_whatif: bool, proves: bool, as_json: bool) -> None:
    """Show what applying APP (module:attribute) would change. It changes nothing."""
    from remit.cli import prove, whatif  # here, since `apply` has no use for all that they load

    loaded, settings, replayed = load_app(app), Settings.load(), None
    planned, losses = await plan_for(loaded, settings)
    proved = await _proved(loaded, settings) if proves or loaded.promises else None
    if planned.policy_before not in (None, planned.policy_after) and not no_whatif:
        replayed = await asyncio.to_thread(whatif.under, loaded.manifest(), settings)
    if as_json:
        print_json(
            plan_json(planned, losses) | {"whatif": replayed} | (vars(proved) if proved else {})
        )
        return
    print_plan(planned, losses)
    if replayed:
        whatif.print_whatif(replayed)
        click.echo()
    if proved:
        prove.print_comparison(proved)
    if proved and not proved.is_kept:
        say("As it stands, remit apply refuses it. Change the policy, or the promise.")
    elif losses:
        say("As it stands, remit apply refuses it. To go ahead anyway:")
        click.echo(printable(f"  remit apply {app} {flags_for(losses)}"))  # unwrapped, to copy
    elif not planned.is_empty:
        say(f"Put it in force with: remit apply {app}")


async def _proved(app: App, settings: Settings) -> "Comparison":
    from remit.apps.prove.report import compared

    try:
        await asyncio.to_thread(topics.describe, settings)
    except topics.NotApplied:
        return compared(None, app.manifest())
    async with connect(settings) as client:
        control = await client.governor.control()
    return compared(control, app.manifest())


async def plan_for(app: App, settings: Settings) -> tuple[Plan, list[Loss]]:
    manifest = app.manifest()
    validated(manifest)  # a broken policy is reported even with no cluster at hand
    try:
        await asyncio.to_thread(topics.describe, settings)
    except topics.NotApplied:
        return plan(None, manifest), []
    async with connect(settings) as client:
        control, link = await client.governor.control(), client.link
        losses = await counted(risks_of(control, manifest, link.clock()), link.bus, client.vault)
        return plan(control, manifest), losses


def plan_json(planned: Plan, losses: list[Loss]) -> dict[str, object]:
    fields = msgspec.to_builtins(dataclasses.asdict(planned) | {"losses": losses})
    return {"changes": not planned.is_empty, **fields}


def print_plan(planned: Plan, losses: list[Loss]) -> None:
    if planned.is_empty:
        say(f"Nothing to change: {planned.app} is in force, with policy {planned.policy_after}.")
        if planned.warnings:
            click.echo()
    if planned.fields:
        say("App")
        say(_differences(planned.fields), lead="  ~ ")
        click.echo()
    if planned.tools:
        say("Tools")
        rows = [
            (f"{_SIGNS[tool.change]} {tool.name}", tool.safety, tool.promise)
            for tool in planned.tools
        ]
        table(rows, indent=2)
        click.echo()
    if hinted := [tool.name for tool in planned.tools if tool.is_only_hinted]:
        say(f"Same version, with new hints for the deciders: {', '.join(hinted)}", lead="  ")
        click.echo()
    for tool in (tool for tool in planned.tools if tool.fields and not tool.is_only_hinted):
        say(_differences(tool.fields), lead=f"  {tool.name}: ")
        click.echo()
    if planned.policy_diff:
        say(f"Policy {planned.policy_before or 'none'} -> {planned.policy_after}")
        for line in planned.policy_diff[1:]:
            line = " ..." if line.startswith("@@") else line
            say(line[1:].expandtabs(4), lead=f"  {line[0]} ")
        click.echo()
    if planned.carried:
        say("History carried over")
        table(((it.kind, f"{it.old} -> {it.new}") for it in planned.carried), indent=2)
        click.echo()
    if planned.warnings:
        say("Warnings")
        for warning in planned.warnings:
            say(warning, lead="  ! ")
        click.echo()
    if losses:
        say("Forgotten or stranded")
    for loss in losses:
        say(loss.name, lead="  ! ")
        for line in (loss.change, loss.stake, loss.remedy):
            say(line, lead="    ")
        click.echo()


def _differences(fields: dict[str, tuple[object, object]]) -> str:
    def difference(name: str, before: Any, after: Any) -> str:
        if name == "promises":
            dropped = (f"drops or changes {literal(it.says)}" for it in before if it not in after)
            made = (f"promises {literal(it.says)}" for it in after if it not in before)
            return "; ".join([*dropped, *made]) or "promises reordered"
        old, new = (literal(msgspec.to_builtins(value)) for value in (before, after))
        return f"{name} changed" if name in _TOO_LONG_TO_SHOW else f"{name} {old} -> {new}"

    return "; ".join(difference(name, *values) for name, values in fields.items())
