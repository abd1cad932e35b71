import click

from remit.cli.common import human_verb, print_json
from remit.cli.layout import say
from remit.streams.client.connection import connect
from remit.streams.settings import Settings


@click.command("backfill")
@human_verb
async def command(human: str | None, as_json: bool) -> None:
    """Give each declared past the calls that were made before it was declared.

    It takes the key of a human with the admin and operator roles, and reads the whole events
    topic. It sends nothing to the outside world, and is safe to run again.
    """
    async with connect(Settings.load()) as client:
        filled = await client.human(human).backfill()
    if as_json:
        print_json(filled)
        return
    for name, calls in filled.items():
        say(f"The past {name} is now known. Earlier calls: {calls:,}.")
    if not filled:
        say("No past is unknown.")
