import click

from remit.cli.common import human_verb
from remit.cli.layout import conclude
from remit.streams.client.connection import connect


@click.command("close")
@click.argument("session")
@human_verb
async def command(session: str, human: str | None, as_json: bool) -> None:
    """Close SESSION for good. It takes the operator role.

    The session must have no open work. Afterwards no task runs in it, and none of its writes can
    be undone. Its history stays.
    """
    async with connect() as client:
        await client.human(human).close_session(session)
    conclude(as_json, {"session": session, "closed": True}, f"Closed {session}.")
