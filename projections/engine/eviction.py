"""Taking sessions out of Redis some time after they have closed. No digest changes."""

import time
from collections.abc import Iterable, Iterator
from importlib import resources
from itertools import islice
from typing import Any

from remit.kernel.partition.ports import wall_clock
from remit.projections.engine.builds import Builds
from remit.projections.engine.redis_layout import WRITTEN, Build
from remit.projections.evicted import Stub, stub_of
from remit.projections.known import OPERATIONS, SESSIONS
from remit.projections.projection import END, Projection, entry
from remit.projections.sessions import OFFSETS_PER_ROW, SessionRecord, offsets_key
from remit.streams.settings import DAY_MS

_EVICT = (resources.files("remit.projections.engine") / "evict.lua").read_text()
_AT_ONCE = 200  # sessions
_LEAST_REST_S, _REST_EACH_S = 1, 0.0002
_FOLDS: dict[str, Projection[Any]] = {view.name: view for view in (OPERATIONS, SESSIONS)}


class Evictor:
    """Each round looks at every session in Redis, so it rests between them in proportion."""

    def __init__(self, builds: Builds) -> None:
        self._builds, self._next_s = builds, 0.0

    @property
    def is_due(self) -> bool:
        return self._builds.settings.redis_days is not None and time.monotonic() >= self._next_s

    def evict(self, some: Iterable[Build]) -> Iterator[None]:
        """Yields between batches, so that the caller can give up."""
        if (days := self._builds.settings.redis_days) is None:
            return
        some, stay = list(some), 0
        for build in some:
            if build.view == SESSIONS.name:
                yield from _keep_stubs(self._builds, build, wall_clock() - int(days * DAY_MS))
        for build in some:
            for count in _evict(self._builds, build):
                stay += count
                yield
        self._next_s = time.monotonic() + max(_LEAST_REST_S, stay * _REST_EACH_S)


def _keep_stubs(builds: Builds, build: Build, before_ms: int) -> Iterator[None]:
    redis, rows = builds.redis, builds.keys.of(build, "rows")
    head = entry("name", "", "closed", "").encode()
    after, last = b"[" + head, b"(" + head + b"\xff"
    while found := redis.zrangebylex(builds.keys.of(build, "index"), after, last, 0, _AT_ONCE):
        after, stubs = b"(" + found[-1], {}
        for stored in filter(None, redis.hmget(rows, [each[len(head) :] for each in found])):
            session = SESSIONS.load(stored)
            assert isinstance(session, SessionRecord)
            if session.status == "closed" and session.updated_ms <= before_ms:
                older = _offsets_keys(session.name, session.sequence)
                full: list[bytes | None] = redis.hmget(rows, older) if older else []
                parts = [SESSIONS.load(row) for row in full if row]
                offsets = [offset for part in (*parts, session) for offset in part.offsets]
                if len(offsets) == session.sequence:
                    stubs[session.name] = Stub(session.partition, offsets).packed()
        if stubs:
            _keep_longer(builds, build, stubs)
        yield


def _keep_longer(builds: Builds, build: Build, stubs: dict[str, bytes]) -> None:
    """A build that is catching up may know less of a session than one that has evicted it."""
    name = builds.keys.evicted(build)

    def change(pipe: Any) -> None:
        before = zip(stubs.items(), pipe.hmget(name, list(stubs)), strict=True)
        longer = {session: new for (session, new), old in before if len(new) > len(old or b"")}
        pipe.multi()
        if longer:
            pipe.hset(name, mapping=longer)

    builds.redis.transaction(change, name)


def _evict(builds: Builds, build: Build) -> Iterator[int]:
    """Each session that the build has folded exactly as far as its stub. Yields how many stay."""
    keys, redis = builds.keys, builds.redis
    held = redis.hscan_iter(keys.of(build, "sequences"), count=5 * _AT_ONCE)
    while sequences := dict(islice(held, _AT_ONCE)):
        packed = zip(sequences, redis.hmget(keys.evicted(build), list(sequences)), strict=True)
        stubs = {name: stub_of(each) for name, each in packed if each}
        due = {n.decode(): it for n, it in stubs.items() if len(it.offsets) == int(sequences[n])}
        arguments: list[Any] = []
        found = _of(builds, build, due)
        for (name, stub), (rows, entries) in zip(due.items(), found, strict=True):
            arguments += (name, stub.partition, len(stub.offsets))
            arguments += (len(rows), *rows, len(entries), *entries)
        if arguments:
            redis.eval(_EVICT, len(WRITTEN), *(keys.of(build, it) for it in WRITTEN), *arguments)
        yield len(sequences) - len(due)


def _of(
    builds: Builds, build: Build, sessions: dict[str, Stub]
) -> Iterator[tuple[list[str], list[str]]]:
    """For each session, the keys of its rows in this build, and their index entries."""
    if (view := _FOLDS.get(build.view)) is None:
        yield from (([], []) for _ in sessions)
        return
    keys = [[name, *_offsets_keys(name, len(it.offsets))] for name, it in sessions.items()]
    with builds.redis.pipeline(transaction=False) as pipe:
        if view is OPERATIONS:
            for name in sessions:
                head = entry("session", name, "").encode()
                pipe.zrangebylex(builds.keys.of(build, "index"), b"[" + head, b"(" + head + b"\xff")
            keys = [[it.decode().rpartition(END)[2] for it in own] for own in pipe.execute()]
        for own in keys:
            pipe.hmget(builds.keys.of(build, "rows"), own or [""])
        for own, rows in zip(keys, pipe.execute(), strict=True):
            found = [(key, view.load(row)) for key, row in zip(own, rows, strict=False) if row]
            yield own, [each for key, row in found for each in view.entries(key, row)]


def _offsets_keys(session: str, sequence: int) -> list[str]:
    return [offsets_key(session, number) for number in range(sequence // OFFSETS_PER_ROW)]
