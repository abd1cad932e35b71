import asyncio
import json
from collections.abc import Iterator

import click
from rich.console import Console
from rich.table import Table

from remit.cli.common import json_option, load_app, print_json, printable
from remit.projections import checks
from remit.projections.queries.status import ViewStatus
from remit.projections.queries.views import Views
from remit.streams.settings import Settings


@click.command("views")
@click.option("--app", "app_name", metavar="APP", help="The app whose own views to fold.")
@click.option("--check", is_flag=True, help="Fail unless the app's folds are deterministic.")
@click.option("--diff", metavar="VIEW", help="List sessions on which two versions disagree.")
@click.option(
    "--versions", type=(int, int), metavar="OLD NEW", help="For --diff. Default: the latest two."
)
@json_option
def command(
    app_name: str | None,
    check: bool,
    diff: str | None,
    versions: tuple[int, int] | None,
    as_json: bool,
) -> None:
    """List views with their version, lag and state digest.

    Lag counts offsets of the events topic. Builds that have read the same decisions with the same
    version have the same digest. --check and --diff fold the log afresh, and leave Redis alone.
    """
    if (check and diff) or (versions and not diff):
        raise click.UsageError("Give --check or --diff, and --versions only with --diff.")
    settings = Settings.load()
    if not (check or diff):
        report(settings, (), as_json)
    elif not app_name:
        raise click.UsageError("--check and --diff need --app.")
    elif diff:
        _print_differences(checks.diff(settings, load_app(app_name), diff, versions), as_json)
    else:
        checked = checks.check(settings, load_app(app_name))
        if as_json:
            print_json([{"name": view.name, "version": view.version} for view in checked])
        for view in () if as_json else checked:
            click.echo(f"Version {view.version} of {view.name} is deterministic.")


def _print_differences(differences: Iterator[checks.Difference], as_json: bool) -> None:
    if as_json:
        print_json([each._asdict() for each in differences])
        return
    count = 0
    for session, before, after in differences:
        old, new = (json.dumps(state, ensure_ascii=False) for state in (before, after))
        click.echo(printable(f"{session}\n  - {old}\n  + {new}", lines=True))
        count += 1
    click.echo(f"Sessions that differ: {count:,}")


async def _statuses(settings: Settings) -> list[ViewStatus]:
    async with Views(settings) as views:
        return await views.status()


def report(settings: Settings, names: tuple[str, ...], as_json: bool) -> None:
    statuses = [
        view for view in asyncio.run(_statuses(settings)) if not names or view.name in names
    ]
    if as_json:
        print_json(statuses)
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
    notes += [
        f"No projector feeds version {view.active.version} of {view.name}."
        for view in statuses
        if view.active and view.state == "behind"
    ]
    Console().print(table)
    for note in notes:
        click.echo(printable(note))
