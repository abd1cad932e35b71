import asyncio
import sqlite3

import click
import msgspec

from remit.cli import finding
from remit.cli.cards import print_card, print_stop
from remit.cli.common import asynchronous, json_option, print_json
from remit.cli.layout import say
from remit.schemas.errors import RemitError
from remit.schemas.hashing import Json
from remit.streams.settings import Settings

_INDEXING_S = 3
_INCIDENTS = {
    "duplicate": "DUPLICATE: it took effect more than once. Check the receiver.",
    "bounced": "BOUNCED after its agent was told that it was done. Make it again if need be.",
}


@click.command("inbox")
@click.option("--limit", type=click.IntRange(1, 500), default=20, show_default=True)
@click.option("--after", metavar="CURSOR", help="Go on from where the last page ended.")
@json_option
@asynchronous
async def command(limit: int, after: str | None, as_json: bool) -> None:
    """List what waits for a human, oldest first."""
    async with finding.current_views() as views:
        page = await views.inbox(after=after, limit=limit)
        items = await views.plain(page.items)
    for item in items:
        item["precedents"] = item["forecast"] = None
    if pending := [it for it in items if (it["operation"] or {}).get("status") == "pending"]:
        await asyncio.to_thread(add_precedents, pending, views.settings)
    if as_json:
        print_json({"items": items, "next": page.next, "total": page.total})
        return
    for item in items:
        if item["stop"]:
            print_stop(item["session"], item["stop"])
        elif item["operation"]:
            print_card(item["operation"], history=item)
        else:
            say(f"{item['kind']} in {item['session']}", lead=f"{item['key'][:8]}  ")
        if incident := _INCIDENTS.get(item["kind"]):
            say(incident, lead="  ")
            say(f"Then: remit resolve {item['key'][:8]} --dismiss", lead="  ")
        click.echo()
    if page.next:
        say(f"{len(items)} of {page.total:,} are shown. For more:")
        click.echo(f"remit inbox --after={page.next}")
    else:
        say(f"{page.total:,} waiting." if page.total else "Nothing waits for a human.")


def add_precedents(items: list[Json], settings: Settings) -> None:
    """They only advise, so neither a long log nor a broken index keeps a human from the inbox."""
    from remit.insight.trust import Trust

    try:
        trust = Trust(settings, fresh_s=None)
        if not trust.catch_up(_INDEXING_S):
            raise RemitError("The history is still being indexed. `remit suggest` finishes that.")
        for item in items:
            item["precedents"] = msgspec.to_builtins(trust.precedents(item["key"]))
            item["forecast"] = msgspec.to_builtins(trust.forecast(item["key"]))
    except (RemitError, sqlite3.Error) as error:
        say(f"No precedents are shown. {error}", err=True)
