"""Asking a session's owner to run an errand, and asking again if the owner changes."""

import asyncio
import itertools
from contextlib import suppress
from typing import Any

import msgspec

from remit.schemas.errors import Refusal, RefusalError
from remit.schemas.keys import Key
from remit.schemas.partitions import partition_of
from remit.schemas.sending import COMMAND_LIFE_MS
from remit.storage.blobs import BlobStoreUnavailable
from remit.streams.direct.errands import NOT_HERE, Errand, Job, Reply
from remit.streams.direct.lines import MAX_LINES
from remit.streams.link.requests import Unanswered
from remit.streams.link.router import Router

_PATIENCE_S = COMMAND_LIFE_MS / 1000
_PAUSE_S = 0.1


class Errands:
    def __init__(self, router: Router) -> None:
        self._router, self._numbers = router, itertools.count()
        self._room = asyncio.Semaphore(MAX_LINES)

    async def ask(self, key: Key, session: str, job: Job, answer: Any) -> Any:
        """Return a value of the type `answer`, or raise the refusal."""
        self._router.present(key)
        request = msgspec.msgpack.encode(Errand(key.id, session, job))
        # Shielded: a line that is left half way would stay open at the decider.
        reply = await asyncio.shield(self._until_answered(session, request, answer))
        if reply is None:
            raise Unanswered(
                f"No decider answered in {_PATIENCE_S:g} s. Check that one is running."
            )
        if reply.refusal == Refusal.BLOB_STORE_UNAVAILABLE:
            raise BlobStoreUnavailable(reply.detail)
        if reply.refusal:
            raise RefusalError(reply.refusal, reply.detail)
        return reply.value

    async def _until_answered(self, session: str, request: bytes, answer: Any) -> Reply[Any] | None:
        partition = max(partition_of(session, self._router.partitions), 0)
        with suppress(TimeoutError):
            async with self._room, asyncio.timeout(_PATIENCE_S):
                while True:
                    lines = await self._router.lines_to_owner(partition)
                    with suppress(ConnectionError), lines.open(next(self._numbers)) as line:
                        await line.say(request)
                        reply = msgspec.msgpack.decode(await line.hear(), type=Reply[answer])
                        if reply.refusal != NOT_HERE:
                            return reply
                    await asyncio.sleep(_PAUSE_S)
        return None
