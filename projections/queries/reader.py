"""Reading rows and pages from whichever build of a view is active."""

import asyncio
import base64
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from remit.projections.engine import redis_clients, redis_layout
from remit.projections.engine.redis_layout import Build, BuildProgress, Keys
from remit.projections.projection import END, ViewBehind
from remit.schemas.errors import RemitError
from remit.streams.settings import Settings

T = TypeVar("T")

MAX_PAGE = 1000
_PAST_ALL = b"\xff"  # no byte of UTF-8 is as great


@dataclass(frozen=True, slots=True)
class Page(Generic[T]):
    """Pass `next` as `after` to get the following page. It is None on the last."""

    items: list[T]
    next: str | None
    total: int


class Reader:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._keys = settings, Keys(settings.namespace)
        self._redis: Any = redis_clients.connect_async(settings)

    async def close(self) -> None:
        await self._redis.aclose()

    async def _ask(self, asking: Awaitable[Any]) -> Any:
        with redis_clients.explained(self._settings):
            return await asking

    async def builds(self) -> dict[str, dict[str, Build]]:
        return redis_layout.slots_of(await self._ask(self._redis.hgetall(self._keys.views)))

    async def progress(self, build: Build) -> BuildProgress:
        places = self._redis.hgetall(self._keys.of(build, "places"))
        return redis_layout.progress_of(await self._ask(places))

    async def is_followed(self, build: Build) -> bool:
        return bool(await self._ask(self._redis.exists(self._keys.of(build, "followed"))))

    async def active(self, view: str) -> Build | None:
        field = redis_layout.slot_field(view, "active")
        stored = await self._ask(self._redis.hget(self._keys.views, field))
        return redis_layout.build_of(stored) if stored else None

    async def read(self, view: str, query: Callable[[Build], Awaitable[T]]) -> T:
        """Ask again if the build was replaced or flushed meanwhile."""
        build = await self.active(view)
        while build:
            answer, asked = await query(build), build
            if (build := await self.active(view)) == asked:
                return answer
        if view in await self.builds():
            raise ViewBehind(f"The view {view} is behind: it is being built. See: remit views")
        raise ViewBehind(
            f"The view {view} is behind: Redis does not hold it. "
            "Start a projector, or run: remit rebuild"
        )

    async def rows(self, build: Build, keys: Sequence[str]) -> list[bytes | None]:
        if not keys:
            return []
        return list(await self._ask(self._redis.hmget(self._keys.of(build, "rows"), keys)))

    async def evicted(self, view: str, session: str) -> bytes | None:
        """Its stub, if it has ever been old enough to leave Redis."""
        build = await self.active(view)
        asking = build and self._redis.hget(self._keys.evicted(build), session)
        return await self._ask(asking) if asking else None

    async def has_evicted(self, view: str) -> bool:
        build = await self.active(view)
        return bool(build and await self._ask(self._redis.exists(self._keys.evicted(build))))

    async def page(
        self,
        build: Build,
        ranges: Sequence[str],
        *,
        prefix: str = "",
        after: str | None = None,
        limit: int,
        keep: Callable[[str, bytes], bool] | None = None,
    ) -> Page[tuple[str, bytes]]:
        """Keys and rows, merged in order from index entries that begin with one of `ranges`.

        With `keep`, nothing in the page betrays another row: it is filled from those kept, its
        cursor names one of them, and its `total` counts only its own items.
        """
        if not 1 <= limit <= MAX_PAGE:
            raise RemitError(f"A page holds 1 to {MAX_PAGE} items, not {limit}.")
        start, place = prefix.encode(errors="replace"), _place(after) if after else None
        size = MAX_PAGE if keep else limit + 1
        found: list[tuple[bytes, str, bytes]] = []
        while len(found) <= limit:
            places, total = await self._places(build, ranges, start, place, size)
            keys = [each.decode().rpartition(END)[2] for each in places]
            rows = zip(places, keys, await self.rows(build, keys), strict=True)
            found += [
                (at, key, row) for at, key, row in rows if row and (not keep or keep(key, row))
            ]
            if len(places) < size:
                break
            place = places[-1]
        items = [(key, row) for _, key, row in found[:limit]]
        cursor = base64.urlsafe_b64encode(found[limit - 1][0]).decode() if found[limit:] else None
        return Page(items, cursor, len(items) if keep else total)

    async def _places(
        self, build: Build, ranges: Sequence[str], start: bytes, after: bytes | None, size: int
    ) -> tuple[list[bytes], int]:
        """The next index entries that begin with `start`, and how many do so in all."""
        index = self._keys.of(build, "index")
        heads = [(each + END).encode(errors="replace") for each in ranges]
        bound, place = (b"[", start) if after is None else (b"(", max(after, start))
        async with self._redis.pipeline() as pipe:
            for head in heads:
                last = b"(" + head + start + _PAST_ALL
                pipe.zrangebylex(index, bound + head + place, last, 0, size)
                pipe.zlexcount(index, b"[" + head + start, last)
            answers = await self._ask(pipe.execute())
        found = zip(heads, answers[::2], strict=True)
        places = sorted(entry[len(head) :] for head, entries in found for entry in entries)
        return places[:size], sum(answers[1::2])

    async def wait(
        self, view: str, ends: Mapping[int, int], decisions: Mapping[int, int], timeout_s: float
    ) -> None:
        """Return once the active build has read up to these ends, and that many decisions."""
        clock = asyncio.get_running_loop().time
        give_up, pause_s = clock() + timeout_s, 0.005
        while True:
            build = await self.active(view)
            places = (await self.progress(build)).places if build else {}
            late = [
                at
                for n, at in places.items()
                if redis_layout.lag(at, ends.get(n, 0)) or at.index < decisions.get(n, 0)
            ]
            if places and not late:
                return
            if stop := next((at.stop for at in late if at.stop), None):
                raise ViewBehind(f"The view {view} has stopped at {stop}")
            if clock() > give_up:
                raise ViewBehind(
                    f"The view {view} is still behind after {timeout_s:g} s. "
                    "Check that a projector is running, with: remit views"
                )
            await asyncio.sleep(pause_s := min(pause_s * 1.5, 0.2))


def page_of(places: Mapping[bytes, T], after: str | None, limit: int) -> Page[T]:
    """A page of rows that are all at hand, with the cursors that Redis's index would give."""
    left = sorted(place for place in places if not after or place > _place(after))
    cursor = base64.urlsafe_b64encode(left[limit - 1]).decode() if left[limit:] else None
    return Page([places[place] for place in left[:limit]], cursor, len(places))


def _place(cursor: str) -> bytes:
    try:
        return base64.b64decode(cursor, b"-_", validate=True)
    except ValueError:
        raise RemitError("That is no page's `next`. Start again from the first page.") from None
