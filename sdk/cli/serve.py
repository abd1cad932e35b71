import asyncio
import logging
import signal
import sys

import click

from remit.cli.common import asynchronous, load_app
from remit.infra.logs import log_to_stderr
from remit.infra.roles import ALL_ROLES, ROLES, run_roles
from remit.infra.spans import export_spans
from remit.schemas.errors import RemitError
from remit.streams.instrumentation.tuning import collect_rarely
from remit.streams.settings import Settings


@click.command("serve")
@click.argument("app")
@click.option(
    "--role",
    "roles",
    type=click.Choice(list(ALL_ROLES)),
    multiple=True,
    help="Repeat it for several. The default is all but the archiver.",
)
@asynchronous
async def command(app: str, roles: tuple[str, ...]) -> None:
    """Run roles of APP (module:attribute) against the cluster that REMIT_* names.

    Prints a line that begins `ready` once they serve. SIGTERM lets work in hand finish.
    """
    settings = Settings.load()
    log_to_stderr(settings)
    stop, roles = asyncio.Event(), tuple(dict.fromkeys(roles or ROLES))
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)

    def ready() -> None:
        collect_rarely()
        click.echo(f"ready: {', '.join(roles)}")

    try:
        loaded = load_app(app)
        export_spans(roles)
        await run_roles(loaded, settings, roles, stop, ready)
    except RemitError as error:
        if settings.log_format == "text":
            raise
        logging.getLogger("remit").critical("%s", error)
        sys.exit(1)
