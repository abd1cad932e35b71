import asyncio
import time

import click

from remit.cli.causes import print_graph
from remit.insight.provenance import Graph, why
from remit.projections.queries import Views
from remit.shop.demo import tell
from remit.shop.narrator import Narrator
from remit.shop.stage import staged
from remit.streams.settings import Settings


@click.command("demo")
def command() -> None:
    """See Remit govern a shop: allow, deny, hold, survive a crash, and rebuild.

    It starts real Kafka and Redis, a shop and Remit's roles, and removes them all afterwards. It
    needs no Docker and no model. The first run downloads the servers into your cache folder.
    """
    began_s, narrator = time.monotonic(), Narrator()
    narrator.console.print("An agent proposes. Remit decides, acts once, and keeps the receipts.")
    narrator.console.print("Starting Kafka, Redis, Remit and a shop...", style="dim")
    with staged(("decider", "outbox", "projector")) as stage:
        key = asyncio.run(tell(stage, narrator))
        narrator.scene(f"Every effect can be explained: remit why {key[:8]}")
        print_graph(asyncio.run(_graph(stage.dev.settings, key)), margin="   ")
    narrator.console.print(
        f"\nDone in {time.monotonic() - began_s:.0f} s, and nothing is left running.\n"
        "Start an app of your own with: remit new NAME"
    )


async def _graph(settings: Settings, key: str) -> Graph:
    async with Views(settings) as views:
        op = await views.operation(key)
        assert op
        decisions = [decided.decision for decided in await views.decisions(op.session)]
    return why(decisions, key, settings.vault())
