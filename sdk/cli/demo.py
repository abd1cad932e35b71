import asyncio
import time
from contextlib import suppress

import click

from remit.cli.causes import print_graph
from remit.console.web.links import one_time_link
from remit.insight.provenance import Graph, why
from remit.projections.queries.views import Views
from remit.shop.bustle import keep_busy
from remit.shop.demo import tell
from remit.shop.narrator import Narrator
from remit.shop.stage import Stage, staged
from remit.streams.settings import Settings


@click.command("demo")
@click.option("--console", is_flag=True, help="Leave a busy shop running, to explore in a browser.")
def command(console: bool) -> None:
    """See Remit govern a shop: allow, deny, hold, survive crashes, and rebuild.

    It starts real Kafka and Redis, a shop and Remit's roles, and removes them all afterwards. It
    needs no Docker and no model. The first run downloads the servers into your cache folder.
    """
    began_s, narrator = time.monotonic(), Narrator()
    narrator.console.print("An agent proposes. Remit decides, acts once, and keeps the receipts.")
    narrator.console.print("Starting Kafka, Redis, Remit and a shop...", style="dim")
    if console:
        with suppress(KeyboardInterrupt), staged() as stage:
            asyncio.run(keep_busy(stage, lambda: _invite(stage)))
        click.echo("Stopped, and nothing is left running.")
        return
    with staged(("decider", "outbox", "projector")) as stage:
        key = asyncio.run(tell(stage, narrator))
        narrator.scene(f"Every effect can be explained: remit why {key[:8]}")
        print_graph(asyncio.run(_graph(stage.dev.settings, key)), margin="   ")
    narrator.console.print(
        f"\nDone in {time.monotonic() - began_s:.0f} s, and nothing is left running.\n"
        "Start an app of your own with: remit new NAME"
    )


def _invite(stage: Stage) -> None:
    click.echo("ready: scripted agents are at work, and some of them need you\n")
    click.echo(f"  console   {one_time_link(stage.dev.url, stage.dev.home)}")
    click.echo(f"  verbs     REMIT_HOME={stage.dev.home} remit inbox")
    click.echo("  stop      Ctrl-C\n")


async def _graph(settings: Settings, key: str) -> Graph:
    async with Views(settings) as views:
        op = await views.operation(key)
        assert op
        decisions = [decided.decision for decided in await views.decisions(op.session)]
    return why(decisions, key, settings.vault())
