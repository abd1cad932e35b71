"""Answering a repeated proposal from memory, so that polling a step does not grow the log.

The decider answers every command, with a decision. So while nothing has happened in a session, a
client that has been told how a step stands does not ask again.
"""

import asyncio
from collections.abc import Callable, Hashable
from contextlib import ExitStack, suppress
from typing import NamedTuple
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


class _Standing(NamedTuple):
    """How a step stood, for as long as its session has no news."""

    watch: OperationWatch
    outdated: asyncio.Event


_kept: WeakKeyDictionary[Link, dict[Hashable, _Standing]] = WeakKeyDictionary()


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


def is_news(decided: Decided) -> bool:
    return not all(isinstance(event, Skipped | Restated) for event in decided.events)


def remember(link: Link, session: str, asked: Hashable, watch: OperationWatch) -> None:
    """Only if the session has had no news since it was asked."""
    kept = _kept.setdefault(link, {})
    if asked in kept or len(kept) >= MAX_KEPT:
        return
    standing = kept[asked] = _Standing(watch, asyncio.Event())
    until_news = ExitStack()

    def hear(decided: Decided) -> None:
        if is_news(decided):
            until_news.close()

    until_news.callback(standing.outdated.set)
    until_news.callback(kept.pop, asked)
    until_news.enter_context(link.watch(session, hear))
    until_news.callback(asyncio.get_running_loop().call_later(MAX_AGE_S, until_news.close).cancel)
