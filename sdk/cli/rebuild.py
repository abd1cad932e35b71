import click

from remit.cli.common import json_option, load_app
from remit.cli.progress import progress_bar
from remit.cli.views import report
from remit.projections.engine import rebuild
from remit.streams.instrumentation.tuning import collect_rarely
from remit.streams.settings import Settings


@click.command("rebuild")
@click.argument("views", nargs=-1)
@click.option("--app", "app_name", metavar="APP", help="The app whose own views to include.")
@click.option("--rollback", is_flag=True, help="Go back to the previous build instead.")
@click.option("--discard", is_flag=True, help="Delete unfinished and previous builds instead.")
@click.option("--remove", is_flag=True, help="Delete every build of a view that is retired.")
@json_option
def command(
    views: tuple[str, ...],
    app_name: str | None,
    rollback: bool,
    discard: bool,
    remove: bool,
    as_json: bool,
) -> None:
    """Rebuild VIEWS, or all of them, from offset zero.

    Readers keep the old build until the new one has caught up. It works with or without a
    projector, and resumes if it was cut short.
    """
    if rollback + discard + remove > 1:
        raise click.UsageError("Give only one of --rollback, --discard and --remove.")
    if (rollback or remove) and not views:
        raise click.UsageError("Name the views to roll back or remove.")
    settings, app = Settings.load(), load_app(app_name) if app_name else None
    collect_rarely()
    with progress_bar("Folding the log", keep=True, hide=discard or remove) as show:
        if discard or remove:
            rebuild.discard(settings, views, active=remove)
        elif rollback:
            for view in views:
                rebuild.roll_back(settings, view, app, show)
        else:
            rebuild.rebuild(settings, app, views, show)
    report(settings, views, as_json)
