import asyncio
from datetime import UTC, datetime
from typing import Any

import click

from remit.cli.common import human_verb, print_json
from remit.cli.layout import conclude, moment, say, table
from remit.insight.assignments import assignments
from remit.schemas.budgets import Budget
from remit.schemas.errors import RefusalError
from remit.schemas.hashing import Json, parse
from remit.streams import log
from remit.streams.client.connection import connect
from remit.streams.settings import Settings

_CAP = click.IntRange(min=0)

session_option = click.option("--session", metavar="NAME", help="Default: the assignment's name.")


def _time(text: str) -> datetime:
    try:
        at = datetime.fromisoformat(text.strip()).astimezone(UTC)
    except (ValueError, OverflowError):
        raise click.BadParameter(
            "write a time such as 2030-01-07T09:00, or with Z for UTC"
        ) from None
    if at < datetime.now(UTC):
        raise click.BadParameter("that time has passed; to begin now, leave it out")
    return at


def _json(text: str) -> Json:
    try:
        return parse(text.encode())
    except (RefusalError, ValueError):
        raise click.BadParameter(
            """write JSON, such as '{"cents": 500}' or '"some text"'"""
        ) from None


@click.command("assign")
@click.argument("name", required=False)
@click.option("--agent", metavar="NAME", help="Whose handler runs.")
@click.option("--schedule", metavar="CRON", help="Five fields, such as '0 9 * * mon'.")
@click.option("--time-zone", metavar="NAME", help="The schedule's, if it is not the app's.")
@click.option("--at", type=_time, metavar="TIME", help="When to begin: ISO 8601, local by default.")
@click.option("--input", type=_json, metavar="JSON", help="The handler reads it as run.input.")
@click.option("--subject", metavar="NAME", help="Whom it is about, so that it can be erased.")
@session_option
@click.option("--steps", type=_CAP, metavar="N", help="Each task's cap, in place of the app's.")
@click.option("--money", type=_CAP, metavar="N", help="Likewise, in cents or the like.")
@click.option("--tokens", type=_CAP, metavar="N", help="Likewise.")
@click.option("--seconds", type=_CAP, metavar="N", help="Likewise.")
@click.option("--list", "listing", is_flag=True, help="List those still to come, and change none.")
@human_verb
async def command(
    name: str | None, listing: bool, human: str | None, as_json: bool, **terms: Any
) -> None:
    """Have an agent's handler run: now, --at a time, or on a --schedule.

    It replaces the agent's assignment NAME in that session, if there is one. It takes the operator
    role.
    """
    if listing and not name and all(value is None for value in terms.values()):
        await asyncio.to_thread(_list, as_json)
        return
    if listing or not (name and terms["agent"]):
        raise click.UsageError("Give NAME and --agent, or --list alone.")
    caps = {cap: terms.pop(cap) for cap in ("steps", "money", "tokens", "seconds")}
    agent, session = terms.pop("agent").removeprefix("agent:"), terms["session"] or name
    async with connect() as client:
        due = await client.human(human).assign(name, agent=agent, budget=Budget(**caps), **terms)
    due_ms = round(due.timestamp() * 1000)
    said = f"Assigned {name} to agent:{agent}. It is due at {moment(due_ms)}."
    conclude(as_json, {"session": session, "agent": agent, "name": name, "due_ms": due_ms}, said)


def _list(as_json: bool) -> None:
    found = assignments(log.everything(Settings.load()))
    if as_json:
        print_json(found)
    elif found:
        rows = (
            (
                moment(it.due_ms),
                it.name,
                it.agent,
                it.session,
                it.schedule or "once",
                it.time_zone if it.schedule else "",
            )
            for it in found
        )
        table([("DUE", "NAME", "AGENT", "SESSION", "SCHEDULE", "ZONE"), *rows])
    else:
        say("No assignment is still to come.")
