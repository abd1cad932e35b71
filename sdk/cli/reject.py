import click

from remit.cli import finding
from remit.cli.cards import report_answer
from remit.cli.common import human_verb
from remit.streams.client.connection import connect


@click.command("reject")
@click.argument("key")
@click.option("--reason", default="", help="The agent is told this.")
@human_verb
async def command(key: str, reason: str, human: str | None, as_json: bool) -> None:
    """Reject the pending operation whose key begins KEY. It will never run."""
    async with finding.current_views() as views, connect(views.settings) as client:
        op = await finding.operation(views, key)
        await client.human(human).reject(op.session, op.key, reason)
        await report_answer(views, op, "", as_json)
