from datetime import UTC, datetime

import click

from remit.cli.common import human_verb, print_json
from remit.cli.layout import moment, say, table
from remit.policy.control.state import Control
from remit.schemas.errors import RemitError
from remit.streams.client.connection import connect


def _time(_: click.Context, __: click.Parameter, text: str | None) -> datetime | None:
    try:
        return datetime.fromisoformat(text).astimezone(UTC) if text else None
    except (ValueError, OverflowError):
        raise click.BadParameter("Write 2027-01-11, or 2027-01-11T09:00-05:00.") from None


@click.command("away")
@click.option("--stand-in", metavar="NAME", help="The human who may approve in your roles.")
@click.option(
    "--until", metavar="TIME", callback=_time, help="A date or time, local unless it says."
)
@click.option("--from", "start", metavar="TIME", callback=_time, help="Default: now.")
@click.option("--back", is_flag=True, help="End the absence now.")
@click.option("--key", "key_id", metavar="ID", help="Someone else's key. Takes the admin role.")
@human_verb
async def command(
    stand_in: str | None,
    until: datetime | None,
    start: datetime | None,
    back: bool,
    key_id: str | None,
    human: str | None,
    as_json: bool,
) -> None:
    """Lend your roles to a stand-in for a time. With no options, list who is away.

    The stand-in can approve and reject calls of the tools that take stand-ins, and nothing else.
    """
    is_leaving = bool(stand_in and until and not back)
    if not is_leaving and (stand_in or until or start or (key_id and not back)):
        raise RemitError("Give both --stand-in and --until, or else --back.")
    async with connect() as client:
        if stand_in and until:
            await client.human(human).away(stand_in, until=until, start=start, key_id=key_id)
        elif back:
            await client.human(human).back(key_id=key_id)
        _report(await client.governor.control(), client.link.clock(), as_json)


def _report(control: Control, now_ms: int, as_json: bool) -> None:
    absences = {who: it for who, it in control.absences.items() if it.until_ms > now_ms}
    if as_json:
        fields = ("key_id", "stand_in", "from_ms", "until_ms")
        print_json([{name: getattr(it, name) for name in fields} for it in absences.values()])
        return
    say("Away:" if absences else "Nobody is away.")
    spans = {who: f"{moment(it.from_ms)} to {moment(it.until_ms)}" for who, it in absences.items()}
    table(
        ((who, f"{it.stand_in} stands in, {spans[who]}") for who, it in absences.items()), indent=2
    )
    known = {grant.actor for grant in control.grants.values()}
    for name in sorted({str(it.stand_in) for it in absences.values()} - known):
        say(f"{name} has no key yet. Check the spelling.", err=True)
    tools = (tool.spec.approvers for tool in control.manifest.tools.values())
    if absences and not any(it and it.stand_ins for it in tools):
        say("No tool takes stand-ins yet. Declare Approvers(stand_ins=True).", err=True)
