import click

from remit.cli import finding
from remit.cli.cards import print_card, print_stop
from remit.cli.common import asynchronous, json_option, print_json
from remit.cli.layout import say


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
    if as_json:
        print_json({"items": items, "next": page.next, "total": page.total})
        return
    for item in items:
        if item["stop"]:
            print_stop(item["session"], item["stop"])
        elif item["operation"]:
            print_card(item["operation"])
        else:
            say(f"{item['kind']} in {item['session']}", lead=f"{item['key'][:8]}  ")
        if item["kind"] == "duplicate":
            say("DUPLICATE: it took effect more than once. Check the receiver.", lead="  ")
        click.echo()
    if page.next:
        say(f"{len(items)} of {page.total:,} are shown. For more:")
        click.echo(f"remit inbox --after={page.next}")
    else:
        say(f"{page.total:,} waiting." if page.total else "Nothing waits for a human.")
