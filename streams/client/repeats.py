"""Answering a repeated proposal from memory, so that polling a step does not grow the log.

The decider answers every command, with a decision. So while nothing has happened in a session, a
client that has been told how a step stands does not ask again.
"""

import asyncio
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from weakref import WeakKeyDictionary

from remit.schemas.operations import Skipped
from remit.schemas.settlements import Restated
from remit.streams.client.operation_watch import OperationWatch
from remit.streams.link.requests import Decided, Link

# News that was decided just before a poll may still be on its way. This also slows a tight loop.
NEWS_WAIT_S = 0.25
# Some changes, such as a revoked key, make no decision in the session.
MAX_AGE_S = 600
MAX_KEPT = 10_000


class Standing:
    """How a step stood, for as long as its session has no news."""

    def __init__(self, watch: OperationWatch) -> None:
        self.watch, self.outdated = watch, asyncio.Event()
        self.is_worth_keeping = False


_kept: WeakKeyDictionary[Link, dict[Hashable, Standing]] = WeakKeyDictionary()


async def recalled(
    link: Link, asked: Hashable, is_enough: Callable[[OperationWatch], bool]
) -> OperationWatch | None:
    if (standing := _kept.get(link, {}).get(asked)) and is_enough(standing.watch):
        with suppress(TimeoutError):
            async with asyncio.timeout(NEWS_WAIT_S):
                await standing.outdated.wait()
        if not standing.outdated.is_set():
            return standing.watch
    return None


@contextmanager
def remembering(
    link: Link, session: str, asked: Hashable, watch: OperationWatch
) -> Iterator[Standing]:
    """Enter before asking, so that no news can fall between the answer and the memory of it."""
    standing, kept, until_news = Standing(watch), _kept.setdefault(link, {}), ExitStack()

    def hear(decided: Decided) -> None:
        if not all(isinstance(event, Skipped | Restated) for event in decided.events):
            until_news.close()

    until_news.callback(standing.outdated.set)
    until_news.enter_context(link.watch(session, hear))
    try:
        yield standing
    finally:
        has_room = asked not in kept and len(kept) < MAX_KEPT
        if standing.is_worth_keeping and has_room and not standing.outdated.is_set():
            kept[asked] = standing
            until_news.callback(kept.pop, asked)
            expiry = asyncio.get_running_loop().call_later(MAX_AGE_S, until_news.close)
            until_news.callback(expiry.cancel)
        else:
            until_news.close()
