import asyncio
import dataclasses

import click
import msgspec

from remit.cli.common import asynchronous, json_option, load_app, print_json
from remit.cli.layout import literal, say, table
from remit.kernel.app import App
from remit.policy.plan import Plan, plan, validated
from remit.streams import topics
from remit.streams.client import connect
from remit.streams.settings import Settings

_SIGNS = {"added": "+", "changed": "~", "removed": "-"}
_TOO_LONG_TO_SHOW = ("args_schema", "facts_schema", "notes_schema", "description")


@click.command("plan")
@click.argument("app")
@click.option("--no-whatif", is_flag=True, help="Do not replay history under a changed policy.")
@json_option
@asynchronous
async def command(app: str, no_whatif: bool, as_json: bool) -> None:
    """Show what applying APP (module:attribute) would change. It changes nothing."""
    from remit.cli import whatif  # here, since `apply` has no use for all that it loads

    loaded, settings, replayed = load_app(app), Settings.load(), None
    planned = await plan_for(loaded, settings)
    if planned.policy_before not in (None, planned.policy_after) and not no_whatif:
        replayed = await asyncio.to_thread(whatif.under, loaded.manifest(), settings)
    if as_json:
        print_json(plan_json(planned) | {"whatif": msgspec.to_builtins(replayed)})
        return
    print_plan(planned)
    if replayed:
        whatif.print_whatif(replayed)
        click.echo()
    if not planned.is_empty:
        say(f"Put it in force with: remit apply {app}")


async def plan_for(app: App, settings: Settings) -> Plan:
    manifest = app.manifest()
    validated(manifest)  # a broken policy is reported even with no cluster at hand
    try:
        await asyncio.to_thread(topics.describe, settings)
    except topics.NotApplied:
        return plan(None, manifest)
    async with connect(settings) as client:
        return plan((await client.governor.control()).applied, manifest)


def plan_json(planned: Plan) -> dict[str, object]:
    return {"changes": not planned.is_empty, **msgspec.to_builtins(dataclasses.asdict(planned))}


def print_plan(planned: Plan) -> None:
    if planned.is_empty:
        say(f"Nothing to change: {planned.app} is in force, with policy {planned.policy_after}.")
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
    for tool in (tool for tool in planned.tools if tool.fields):
        say(_differences(tool.fields), lead=f"  {tool.name}: ")
        click.echo()
    if planned.policy_diff:
        say(f"Policy {planned.policy_before or 'none'} -> {planned.policy_after}")
        for line in planned.policy_diff[1:]:
            line = " ..." if line.startswith("@@") else line
            say(line[1:].expandtabs(4), lead=f"  {line[0]} ")
        click.echo()


def _differences(fields: dict[str, tuple[object, object]]) -> str:
    def difference(name: str, before: object, after: object) -> str:
        old, new = (literal(msgspec.to_builtins(value)) for value in (before, after))
        return f"{name} changed" if name in _TOO_LONG_TO_SHOW else f"{name} {old} -> {new}"

    return "; ".join(difference(name, *values) for name, values in fields.items())
