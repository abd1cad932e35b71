import sys

import click

from remit.cli.common import asynchronous, json_option, print_json
from remit.cli.drift import turn
from remit.cli.layout import say, table
from remit.cli.learning import FOUND_A_CHANGE
from remit.insight.provenance.diffing import artifact, differences
from remit.projections.queries.views import Views
from remit.schemas.hashing import Json


@click.command("diff")
@click.argument("a", metavar="SESSION:ID")
@click.argument("b", metavar="SESSION:ID")
@json_option
@asynchronous
async def command(a: str, b: str, as_json: bool) -> None:
    """Show how two artifacts differ. If they do, the exit code is 3.

    `remit why KEY` shows the ids of the artifacts that a call rests on.
    """
    async with Views() as views:
        await views.catch_up()
        found = list(differences(await _artifact(views, a), await _artifact(views, b)))
    if as_json:
        print_json(found)
    elif found:
        table((it.path, turn(it.a, it.b)) for it in found)
    else:
        say("They do not differ.")
    sys.exit(FOUND_A_CHANGE if found else 0)


async def _artifact(views: Views, name: str) -> dict[str, Json]:
    session, _, id = name.rpartition(":")
    if not (session and id):
        raise click.UsageError("Name an artifact as SESSION:ID, as in ticket-1:1ef05956.")
    decisions = [decided.decision for decided in await views.decisions(session)]
    return artifact(decisions, id, views.settings.vault())
