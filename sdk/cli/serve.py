import asyncio
import logging
import signal

import click

from remit.cli.common import asynchronous, load_app
from remit.infra.roles import ROLES, run_roles
from remit.streams.settings import Settings


@click.command("serve")
@click.argument("app")
@click.option(
    "--role",
    "roles",
    type=click.Choice(list(ROLES)),
    multiple=True,
    help="Repeat it for several. The default is all of them.",
)
@asynchronous
async def command(app: str, roles: tuple[str, ...]) -> None:
    """Run roles of APP (module:attribute) against the cluster that REMIT_* names.

    Prints a line that begins `ready` once they serve. SIGTERM lets work in hand finish.
    """
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s %(message)s")
    logging.getLogger("remit").setLevel(logging.INFO)
    stop, roles = asyncio.Event(), tuple(dict.fromkeys(roles or ROLES))
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)

    def ready() -> None:
        click.echo(f"ready: {', '.join(roles)}")

    await run_roles(load_app(app), Settings.load(), roles, stop, ready)
