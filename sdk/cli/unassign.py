import click

from remit.cli.assign import session_option
from remit.cli.common import human_verb
from remit.cli.layout import conclude
from remit.streams.client.connection import connect


@click.command("unassign")
@click.argument("name")
@click.option("--agent", metavar="NAME", required=True, help="Whose it is.")
@session_option
@human_verb
async def command(
    name: str, agent: str, session: str | None, human: str | None, as_json: bool
) -> None:
    """End the assignment NAME. A task that it has begun goes on. It takes the operator role."""
    agent = agent.removeprefix("agent:")
    async with connect() as client:
        await client.human(human).unassign(name, agent=agent, session=session)
    said = f"Ended {name}. A task that it has begun goes on."
    conclude(as_json, {"session": session or name, "agent": agent, "name": name}, said)
