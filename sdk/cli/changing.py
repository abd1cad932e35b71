"""What the verbs that write to the control topic share."""

import asyncio
from collections.abc import Awaitable, Callable

import click

from remit.schemas.errors import RemitError
from remit.streams.kafka.decider_group import has_deciders
from remit.streams.link.requests import Unanswered
from remit.streams.settings import Settings

Change = Callable[..., Awaitable[object]]

accept_loss_option = click.option(
    "--accept-loss",
    "accepted",
    metavar="NAME",
    multiple=True,
    help="Go ahead despite this loss, as `remit plan` names it. * matches any text. Repeatable.",
)


async def acknowledged(settings: Settings, change: Change, *args: object, **kwargs: object) -> bool:
    """Make a change, telling it to wait for the deciders only if there are any."""
    wait = await asyncio.to_thread(has_deciders, settings)
    try:
        await change(*args, wait=wait, **kwargs)
    except Unanswered:
        raise RemitError(
            "The change is recorded, but not every partition has acknowledged it. "
            "Check the deciders, then run this again."
        ) from None
    return wait


def acknowledgement(is_acknowledged: bool) -> str:
    if is_acknowledged:
        return "Every partition has acknowledged it."
    return "No decider is running. Each reads this before it decides anything."
