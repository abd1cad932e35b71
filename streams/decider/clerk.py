"""A decider runs errands for clients that cannot reach the control topic or the blob store.

Each is for one session, and takes a key that may act there. The store is read on other threads.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from functools import partial
from typing import TypeVar
from weakref import WeakValueDictionary

import msgspec

from remit.kernel.partition.ports import Clock
from remit.kernel.state.session import Session
from remit.schemas.errors import Refusal, RefusalError, RemitError, require
from remit.schemas.model import checked_name
from remit.storage import personal_fields
from remit.storage.blobs import BlobStoreUnavailable, aside
from remit.storage.secret_fields import tokens_for
from remit.storage.subjects import Subject
from remit.storage.vault import Vault
from remit.streams.decider.peers import Peer
from remit.streams.decider.ports import Rules
from remit.streams.direct import errands as e
from remit.streams.direct.frames import Part
from remit.streams.direct.lines import MAX_LINES, PART_BYTES, Line, Lines
from remit.streams.direct.tools import tools_for

T = TypeVar("T")

FindSession = Callable[[str], Session | None]  # None if another decider owns it

_ERRAND_S = 60
_STORE_S = 30
_THREADS, _LONG_AT_ONCE = 16, 4
_AWAY = "The decider cannot reach the blob store, so it did nothing. Try again later."


class Clerk:
    def __init__(self, namespace: str, vault: Vault, rules: Rules, clock: Clock) -> None:
        self._namespace, self._vault, self._rules, self._clock = namespace, vault, rules, clock
        self._lines: dict[Peer, Lines] = {}
        self._running: set[asyncio.Task[None]] = set()
        self._threads, self._long = asyncio.Semaphore(_THREADS), asyncio.Semaphore(_LONG_AT_ONCE)
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def take(self, peer: Peer, part: Part, find: FindSession) -> None:
        lines = self._lines.setdefault(peer, Lines(peer.channel))
        if lines.take(part):
            return
        if len(lines) >= MAX_LINES:
            peer.channel.cut()
            return
        opened = ExitStack()
        line = opened.enter_context(lines.open(part.line))
        lines.take(part)
        self._running.add(task := asyncio.create_task(self._serve(peer, line, find, opened)))
        task.add_done_callback(self._running.discard)

    def forget(self, peer: Peer) -> None:
        if (lines := self._lines.pop(peer, None)) is not None:
            lines.close()

    async def _serve(self, peer: Peer, line: Line, find: FindSession, opened: ExitStack) -> None:
        has_room, held = False, AsyncExitStack()

        async def make_room() -> None:
            nonlocal has_room
            if not has_room:
                await held.enter_async_context(self._room_for(peer))
                has_room = True

        try:
            with opened:
                async with asyncio.timeout(_ERRAND_S), held:
                    errand = msgspec.msgpack.decode(await line.hear(make_room), type=e.Errand)
                    if isinstance(errand.job, e.Open) and errand.job.payload.size > PART_BYTES:
                        await make_room()
                    await line.say(msgspec.msgpack.encode(await self._reply(peer, errand, find)))
        except (OSError, ValueError, msgspec.DecodeError):
            peer.channel.cut()  # a client asks again, once it has reconnected

    @asynccontextmanager
    async def _room_for(self, peer: Peer) -> AsyncIterator[None]:
        """A few long messages at a time, and one for each actor, so none shuts others out."""
        async with self._turns.setdefault(min(peer.actors), asyncio.Lock()), self._long:
            yield

    async def _reply(self, peer: Peer, errand: e.Errand, find: FindSession) -> e.Reply[object]:
        try:
            return e.Reply(await self._run(peer, errand, find))
        except RefusalError as refusal:
            return e.Reply(None, refusal.code, refusal.detail)
        except BlobStoreUnavailable:  # its own words say where the store is
            return e.Reply(None, Refusal.BLOB_STORE_UNAVAILABLE, _AWAY)
        except RemitError as error:
            return e.Reply(None, Refusal.BAD_PAYLOAD, str(error))

    async def _run(self, peer: Peer, errand: e.Errand, find: FindSession) -> object:
        require(errand.key_id in peer.key_ids, Refusal.BAD_SIGNATURE, "the key was not proved")
        job, control = errand.job, await self._rules.fresh()
        if isinstance(job, e.ListTools) or errand.key_id not in control.grants:
            control = await self._rules.newest()
        grant = peer.grant(errand.key_id, control, self._clock())
        if (session := find(checked_name(errand.session, "session"))) is None:
            raise RefusalError(e.NOT_HERE)
        require(
            grant.may_watch(session.name, session.head.owner or grant.name),
            Refusal.SESSION_NOT_GRANTED,
            f"{grant.actor} may not act in this session",
        )
        held, vault = session.head.key_id, self._vault
        match job:
            case e.ListTools() if job.known_offset == control.offset:
                return None
            case e.ListTools():
                return await self._aside(partial(tools_for, control, grant.key_id))
            case e.Wrap():
                _require_own_key(held in (None, job.key_id))
                return await self._aside(partial(vault.wrap_bytes, job.data, job.key_id))
            case e.Open():
                _require_own_key(job.payload.key_id in (None, held))
                return await self._aside(partial(vault.with_tokens, job.payload))
            case e.Hide():
                return await self._aside(partial(tokens_for, vault, session.name, job.secrets))
            case e.Conceal():
                return await self._aside(partial(personal_fields.tokens_for, vault, job.values))
            case e.Reveal():
                return await self._aside(partial(vault.texts_of, job.tokens))
            case e.Enrol():
                person = Subject(vault.blobs, self._namespace, job.subject)
                return await self._aside(partial(person.enrol_where, held))

    async def _aside(self, work: Callable[[], T]) -> T:
        try:
            async with asyncio.timeout(_STORE_S), self._threads:
                return await asyncio.shield(asyncio.wrap_future(aside(work)))
        except TimeoutError:
            raise BlobStoreUnavailable(_AWAY) from None


def _require_own_key(is_own: bool) -> None:
    require(is_own, Refusal.WRONG_SUBJECT, "the payload is not under this session's key")
