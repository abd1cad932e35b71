import click

from remit.cli.changing import acknowledged
from remit.cli.common import human_verb
from remit.cli.halt import agent_option, report, tool_option
from remit.streams.client.connection import connect


@click.command("resume")
@agent_option
@tool_option
@human_verb
async def command(agent: str | None, tool: str | None, human: str | None, as_json: bool) -> None:
    """Lift the halt that was made with the same options. Other halts stay, and are listed.

    It takes the operator role, and for a locked halt the admin role too.
    """
    async with connect() as client:
        before, operator = await client.governor.control(), client.human(human)
        heard = await acknowledged(client.settings, operator.resume, agent=agent, tool=tool)
        after = await client.governor.control()
    headline = "Resumed." if after.halts != before.halts else "There was no such halt."
    report(after, headline, heard, as_json)
