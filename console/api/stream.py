"""The events topic as server-sent events. Each `id` is a cursor, so a client resumes by itself."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from typing import Annotated, Any

from fastapi import Depends, Header, Query, Request
from fastapi.responses import StreamingResponse

from remit.apps.signatures import jsonable
from remit.console.api.bodies import Name
from remit.console.api.errors import HttpError, as_http_error
from remit.console.api.keys import Caller
from remit.console.api.queries import CATCH_UP_S
from remit.console.api.routing import Backend, Calling, Shared, keyed_router
from remit.console.api.stream_memory import StreamMemory
from remit.projections.opening import plain
from remit.schemas.envelopes import Payload
from remit.schemas.errors import Refusal, RemitError, require
from remit.schemas.model import Event
from remit.schemas.tasks import SessionOpened
from remit.streams.subscriptions.subscription import Received, Subscription, types_of

MAX_STREAMS = 16  # for each key; each is a connection to Kafka
HEARTBEAT_S = 10
_OWNERS_KEPT = 1_000
_COPIES = 4  # of a payload, while it is read, parsed and written as a frame
_PIECE_BYTES = 64 << 10  # or the socket's buffer would take a second copy of a large frame

router = keyed_router("events")


class EventStream(StreamingResponse):
    media_type = "text/event-stream"

    def __init__(self, frames: AsyncIterator[str | bytes], status_code: int = 200) -> None:
        unbuffered = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
        super().__init__(frames, status_code, unbuffered)


def error_frame(error: Exception) -> str:
    """The status line has long gone, so the status that it would have had is in the data."""
    known = as_http_error(error)
    problem = {"code": known.code, "detail": known.detail, "status": known.status_code}
    return f"event: error\ndata: {json.dumps(problem)}\n\n"


class Stream:
    def __init__(
        self,
        backend: Backend,
        caller: Caller,
        source: Subscription[Any],
        types: list[str],
        hold: Callable[[int], None],
    ) -> None:
        self._backend, self._caller, self._source, self._types = backend, caller, source, types
        self._owners: dict[str, str] = {}
        self._hold = hold

    async def frames(self) -> AsyncIterator[str | bytes]:
        """A frame with an id and no data keeps the connection, and the client's place, fresh."""
        backend, source, beat_s = self._backend, self._source, time.monotonic()
        yield f"retry: 1000\nid: {source.cursor}\n\n"
        try:
            async with aclosing(source.with_pauses()) as events:
                async for received in events:
                    if backend.stopping.is_set():
                        return
                    self._caller = await backend.keys.confirmed(self._caller)
                    if received and await self._shows(received):
                        frame = await self._frame(received)
                        for start in range(0, len(frame), _PIECE_BYTES):
                            yield frame[start : start + _PIECE_BYTES]
                        del frame
                        self._hold(0)
                    elif time.monotonic() > beat_s + HEARTBEAT_S:
                        beat_s = time.monotonic()
                        yield f"id: {source.cursor}\n\n"
        except (RemitError, HttpError) as error:
            yield error_frame(error)

    async def _shows(self, received: Received[Any]) -> bool:
        caller, session = self._caller, received.session
        if len(self._owners) > _OWNERS_KEPT:
            self._owners.clear()
        if isinstance(received.event, SessionOpened):
            self._owners[session] = received.event.owner
        if self._types and received.type not in self._types:
            return False
        return caller.may_see(session, await self._owner(session) if caller.sees_by_owner else "")

    async def _owner(self, name: str) -> str:
        """For a session that was opened before this stream began. An owner never changes."""
        if name not in self._owners:
            views = self._backend.views
            if not ((session := await views.session(name)) and session.agent):
                await views.catch_up("sessions", timeout_s=CATCH_UP_S)
                if not ((session := await views.session(name)) and session.agent):
                    return ""
            self._owners[name] = session.agent
        return self._owners[name]

    async def _frame(self, received: Received[Any]) -> bytes:
        self._hold(_COPIES * self._payload_bytes(received.event))
        data = json.dumps(await self._data(received))
        self._hold(len(data))
        return f"id: {self._source.cursor}\nevent: {received.type}\ndata: {data}\n\n".encode()

    def _payload_bytes(self, event: object) -> int:
        payloads: list[Payload] = []
        if isinstance(event, Event):
            plain(event, self._backend.client.vault, lambda each, _: payloads.append(each))
        return sum(each.size for each in payloads)

    async def _data(self, received: Received[Any]) -> dict[str, Any]:
        event, decision = received.event, received.decision
        if isinstance(event, Event):
            event = await asyncio.to_thread(plain, event, self._backend.client.vault)
        return {
            "id": received.id,
            "type": received.type,
            "session": decision.session,
            "sequence": decision.sequence,
            "time_ms": decision.now_ms,
            "actor": decision.actor,
            "event": jsonable(event),
        }


async def _memory(request: Request, backend: Shared) -> StreamMemory:
    """One for the whole service."""
    if not hasattr(state := request.app.state, "stream_memory"):
        state.stream_memory = StreamMemory(backend.client.settings.http_stream_mb)
    memory: StreamMemory = state.stream_memory
    return memory


async def _opened(
    memory: Annotated[StreamMemory, Depends(_memory)],
    backend: Shared,
    caller: Calling,
    session: Name | None = None,
    types: Annotated[list[str] | None, Query(alias="type", description="Repeatable.")] = None,
    since: Annotated[str, Query(description="`now`, `start`, or an event's `id`.")] = "now",
    last_event_id: Annotated[str | None, Header(description="Wins over `since`.")] = None,
) -> AsyncIterator[Stream]:
    known, key_id = types_of(backend.app), caller.key.id
    if unknown := set(types or ()) - known.keys():
        raise RemitError(f"{min(unknown)[:80]!r} is no event's type, as remit.Executed is.")
    require(
        session is None or caller.may_see(session, caller.grant.name),
        Refusal.SESSION_NOT_GRANTED,
        f"{caller.grant.actor} may not see this session",
    )
    if backend.streams[key_id] >= MAX_STREAMS:
        raise HttpError(429, "too_many_streams", f"a key may hold {MAX_STREAMS} streams open")
    source: Subscription[Any] = backend.client.subscribe(
        types=[SessionOpened, *(known[name] for name in types)] if types else None,
        since=last_event_id or since,
        session=session,
        app=backend.app,
    )
    source.be_frugal()
    backend.streams[key_id] += 1
    try:
        with memory.share() as hold:
            async with source:
                yield Stream(backend, caller, source, types or [], hold)
    finally:
        backend.streams[key_id] -= 1


@router.get("/events", response_class=EventStream)
async def follow_events(stream: Annotated[Stream, Depends(_opened)]) -> EventStream:
    """Committed events of the sessions that the key may see, with their payloads open."""
    return EventStream(stream.frames())
