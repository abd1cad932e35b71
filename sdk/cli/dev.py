import os
import signal
import time

import click

from remit.cli.changing import accept_loss_option
from remit.cli.common import load_app, printable
from remit.console.web.links import one_time_link
from remit.infra.dev import IGNORED, Dev
from remit.streams.settings import Settings


@click.command("dev")
@click.argument("app")
@click.option("--no-fsync", is_flag=True, help="Faster, but a power cut can repeat a write.")
@accept_loss_option
def command(app: str, no_fsync: bool, accepted: tuple[str, ...]) -> None:
    """Run APP (module:attribute) on local Kafka and Redis, until Ctrl-C.

    The data is kept in REMIT_HOME, by default .remit/. Clients and verbs with the same
    REMIT_HOME need no other setting, and may act as any agent or human.
    """
    loaded, home = load_app(app), Settings.load().home
    dev = Dev(loaded, app, home, fsync=not no_fsync, report=_report, accept_losses=accepted)
    for name in filter(os.environ.get, IGNORED):
        click.echo(f"{name} is ignored here, but your clients will obey it. Unset it.", err=True)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        click.echo(f"starting {loaded.name} in {printable(str(home))}", err=True)
        dev.start()
        click.echo("ready: run your agent from another terminal, with the same REMIT_HOME\n")
        if "http" in dev.processes.roles:
            click.echo(f"  console   {one_time_link(dev.url, dev.home)}")
        click.echo(f"  address   {dev.address}")
        click.echo(f"  kafka     {dev.settings.kafka}\n  redis     {dev.settings.redis}")
        click.echo("  watch     remit tail\n  approve   remit inbox\n  stop      Ctrl-C\n")
        while True:
            time.sleep(1)
            dev.check()
    except KeyboardInterrupt:
        click.echo("stopping: work in hand finishes first, and the data is kept", err=True)
    finally:
        dev.stop()


def _report(role: str, line: str) -> None:
    click.echo(f"{role:>9} | {printable(line)}", err=True)
