import click
import msgspec
from rich.console import Console
from rich.table import Table

from remit.cli.common import asynchronous, json_option, print_json, printable
from remit.projections.queries import Views
from remit.projections.status import ViewStatus


@click.command("views")
@json_option
@asynchronous
async def command(as_json: bool) -> None:
    """List views with their version, lag and state digest.

    Lag counts offsets of the events topic. Builds that have read the same decisions with the same
    version have the same digest.
    """
    async with Views() as views:
        report(await views.status(), as_json)


def report(statuses: list[ViewStatus], as_json: bool) -> None:
    if as_json:
        print_json(msgspec.to_builtins(statuses))
        return
    table = Table("view", "state", box=None, pad_edge=False)
    for heading in ("version", "decisions", "lag"):
        table.add_column(heading, justify="right")
    table.add_column("digest")
    notes = []
    for view in statuses:
        upcoming = f"building {int(view.next.progress * 100)}%" if view.next else ""
        builds = ((view.state, view.active), (upcoming, view.next), ("previous", view.previous))
        name = view.name
        for state, build in builds:
            if build:
                figures = (str(build.version), f"{build.decisions:,}", f"{build.lag:,}")
                table.add_row(name, state, *figures, build.digest[:16])
                notes += [f"{view.name} v{build.version} stopped at {at}" for at in build.stops]
                name = ""
        if view.state == "missing":
            table.add_row(name, view.state)
    if any(view.state == "missing" for view in statuses):
        notes.append("To build what is missing, start a projector or run: remit rebuild")
    Console().print(table)
    for note in notes:
        click.echo(printable(note))
