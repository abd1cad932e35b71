"""What the supervising verbs share: views that are up to date, and finding what was typed."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from remit.cli.layout import say
from remit.projections.queries.views import OperationRecord, Views
from remit.schemas.errors import RemitError

_POLL_S = 0.1
_QUIET_S = 3


@asynccontextmanager
async def current_views() -> AsyncIterator[Views]:
    """Views that hold every decision made before the command was typed."""
    async with Views() as views:
        loop = asyncio.get_running_loop()
        notice = loop.call_later(_QUIET_S, lambda: say("Waiting for the views...", err=True))
        try:
            await views.catch_up()
        finally:
            notice.cancel()
        yield views


async def operation(views: Views, key: str) -> OperationRecord:
    if found := await views.operation(key):
        return found
    raise RemitError(f"No operation's key begins {key!r}. Find it with: remit inbox")


async def operations(views: Views, session: str) -> list[OperationRecord]:
    page = await views.operations(session)
    found = list(page.items)
    while page.next:
        page = await views.operations(session, after=page.next)
        found += page.items
    return found


async def at_rest(views: Views, key: str, wait_s: float | None) -> OperationRecord:
    """The operation once it has ended or needs a human, or as it stands after `wait_s`."""
    await views.catch_up()
    op = await operation(views, key)
    with suppress(TimeoutError):
        async with asyncio.timeout(wait_s):
            while not op.is_at_rest:
                await asyncio.sleep(_POLL_S)
                op = await operation(views, key)
    return op
