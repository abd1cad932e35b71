import asyncio

import click

from remit.cli.common import human_verb, print_json
from remit.cli.layout import moment, say, table
from remit.cli.learning import refresh_history
from remit.insight.audit.erasing import Receipt, erase, news_of
from remit.insight.audit.mentions import SUBJECT
from remit.projections.search.index import SearchIndex
from remit.streams.checks import blob_store
from remit.streams.client.connection import connect
from remit.streams.settings import Settings

_MOST_LISTED = 20


@click.command("erase")
@click.argument("subject")
@click.option(
    "--wait",
    "wait_s",
    type=click.FloatRange(min=0),
    default=60,
    metavar="SECONDS",
    help="How long to wait for open operations. The default is 60.",
)
@click.option("--withdraw", is_flag=True, help="Withdraw those of which nothing has been sent.")
@human_verb
async def command(
    subject: str, wait_s: float, withdraw: bool, human: str | None, as_json: bool
) -> None:
    """Make SUBJECT's sessions, and their personal fields in any other, unreadable for good.

    It closes the sessions, waits for their open operations, destroys the key and leaves a receipt
    in the log. Then it lists what remains. It takes the operator role, and a running decider.
    """
    async with connect() as client:
        settings, by = client.settings, await client.identity.key("human", human)
        await asyncio.to_thread(blob_store.prove, settings)
        receipt = await erase(
            client,
            by,
            subject,
            news_of(settings),
            wait_s=wait_s,
            withdraw=withdraw,
            whole_log=news_of(settings),
        )
    if as_json:
        print_json(receipt)
    else:
        _print(receipt)
    await asyncio.to_thread(refresh_history, settings)
    await asyncio.to_thread(_refresh_search, settings)


def _refresh_search(settings: Settings) -> None:
    """So that it drops its hints now, if this machine has an index."""
    if (index := SearchIndex(settings)).path.exists():
        index.catch_up()


def _print(receipt: Receipt) -> None:
    say("Erased. The key is destroyed.")
    rows = [
        ("receipt", receipt.session),
        ("by", f"{receipt.by}, {moment(receipt.at_ms)}"),
        ("sessions", ", ".join(receipt.sessions) or "none"),
    ]
    if mentions := receipt.mentions:
        more = f", and {len(mentions) - _MOST_LISTED:,} more" * (len(mentions) > _MOST_LISTED)
        rows.append(("fields in", ", ".join(mentions[:_MOST_LISTED]) + more))
    table(rows, indent=2)
    if remains := receipt.remains:
        say("These were never encrypted under the key, and can still be read:")
        # All are listed, since nothing can work this out again. Those with only the name come last.
        first = sorted(remains, key=lambda it: it.what == [SUBJECT])
        table(
            ((it.session, f"{', '.join(it.what)} ({', '.join(it.where)})") for it in first),
            indent=2,
        )
    else:
        say("The subject's name and personal values were found nowhere else in the log.")
    if receipt.copies:
        say("These exports still hold the key. The erasure is not complete until they are deleted:")
    for folder in receipt.copies:
        say(folder, lead="  ")
