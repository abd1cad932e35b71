"""The memory that a replica's event streams may hold, however slowly their clients read."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from remit.console.api.errors import HttpError

STREAM_BYTES = 4 << 20  # its reader of Kafka, one fetch, and a small event
SMALL_EVENT_BYTES = 256 << 10
_FOR_STREAMS = 0.75  # the rest is kept for large events, so that a full house can still send one


class StreamMemory:
    def __init__(self, most_mb: int) -> None:
        self._most_mb, self._most = most_mb, most_mb << 20
        self._most_streams = int(self._most * _FOR_STREAMS) // STREAM_BYTES
        self._events: dict[object, int] = {}  # for each open stream, what its large event takes

    @property
    def held_bytes(self) -> int:
        return len(self._events) * STREAM_BYTES + sum(self._events.values())

    @contextmanager
    def share(self) -> Iterator[Callable[[int], None]]:
        """Room for one stream. It tells the given function what the event in its hands takes."""
        if len(self._events) >= self._most_streams or self.held_bytes + STREAM_BYTES > self._most:
            raise self._refusal(f"another stream beside its {len(self._events)}")
        own = object()

        def hold(size: int) -> None:
            self._events[own] = 0
            if size > SMALL_EVENT_BYTES:
                if self.held_bytes + size > self._most:
                    raise self._refusal(f"the next event, which takes {-(-size >> 20)} MB")
                self._events[own] = size

        hold(0)
        try:
            yield hold
        finally:
            del self._events[own]

    def _refusal(self, what: str) -> HttpError:
        detail = (
            f"this replica has no memory for {what}: event streams may hold {self._most_mb} MB "
            "(REMIT_HTTP_STREAM_MB). Try again from your last id, or at another replica"
        )
        return HttpError(503, "stream_memory_full", detail, {"Retry-After": "5"})
