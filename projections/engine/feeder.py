"""Folding batches of records into builds. Faust and the bulk reader both end here.

However many builds and partitions a batch has, it costs three trips to Redis: places, rows, write.
"""

import logging
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from importlib import resources
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from remit.projections.advance import Changes, Place, Stop, advance, keys_read
from remit.projections.engine import redis_layout
from remit.projections.engine.builds import Builds
from remit.projections.engine.redis_layout import Build
from remit.projections.engine.revival import revive
from remit.projections.projection import NO_DECISION, Projection, Step, steps_of
from remit.schemas.envelopes import Record
from remit.streams import log
from remit.streams.attestation_check import UNATTESTED, AttestationCheck

_log = logging.getLogger("remit.projector")

_COMMIT = (resources.files("remit.projections.engine") / "commit.lua").read_text()
_BULK_RECORDS = 5000  # a row is written once in each batch, however often it changes
_offset = attrgetter("offset")

Fed = Mapping[Build, Projection[Any]]


class Chunk(NamedTuple):
    """Every committed record of a partition from `start` up to `end`."""

    partition: int
    start: int
    end: int
    records: Sequence[Record]


class _Work(NamedTuple):
    build: Build
    chunk: Chunk
    stored_place: bytes
    place: Place
    steps: list[Step]
    end: int | Stop


class Gap(NamedTuple):
    """A build that could not take a chunk, because it has yet to read `offsets` before it."""

    build: Build
    partition: int
    offsets: int


def feed(builds: Builds, fed: Fed, chunks: Sequence[Chunk]) -> list[Gap]:
    """At most one chunk for each partition. Records that a build has had are passed over."""
    gaps, was_written = _try(builds, fed, chunks) if fed and chunks else ([], True)
    # An eviction may have come between reading and writing.
    return gaps if was_written else _try(builds, fed, chunks)[0]


def _try(builds: Builds, fed: Fed, chunks: Sequence[Chunk]) -> tuple[list[Gap], bool]:
    with builds.redis.pipeline(transaction=False) as pipe:
        for build in fed:
            pipe.hmget(builds.keys.of(build, "places"), [chunk.partition for chunk in chunks])
        places = pipe.execute()
    wanted = frozenset().union(*(view.wants for view in fed.values()))
    works: list[_Work] = []
    gaps: list[Gap] = []
    for chunk, stored in zip(chunks, zip(*places, strict=True), strict=True):
        for each in _plan(chunk, dict(zip(fed, stored, strict=True)), wanted, builds.attestations):
            works.append(each) if isinstance(each, _Work) else gaps.append(each)
    return gaps, _commit(builds, list(_fold(builds, fed, works))) == len(works)


def _plan(
    chunk: Chunk,
    stored: Mapping[Build, bytes | None],
    wanted: frozenset[str],
    attestations: AttestationCheck | None,
) -> Iterator[_Work | Gap]:
    places = [(build, raw, redis_layout.place_of(raw)) for build, raw in stored.items() if raw]
    places = [each for each in places if not each[2].stop and each[2].offset < chunk.end]
    if not places:
        return
    first = bisect_left(chunk.records, min(place.offset for *_, place in places), key=_offset)
    records = chunk.records[first:]
    end: int | Stop = chunk.end
    if attestations and (unattested := attestations.first_unattested(records)):
        records = records[: records.index(unattested)]
        end = Stop(chunk.partition, unattested.offset, f"{UNATTESTED}. Run: remit verify")
    steps, unreadable = steps_of(records, wanted)
    if unreadable is not None:
        end = Stop(chunk.partition, unreadable, NO_DECISION)
    for build, raw, place in places:
        # Between two decisions that follow each other lie only markers and aborted records.
        follows = steps and steps[0].decision.index == place.index
        if place.offset >= chunk.start or follows:
            unseen = steps[bisect_left(steps, place.offset, key=_offset) :]
            yield _Work(build, chunk, raw, place, unseen, end)
        else:
            yield Gap(build, chunk.partition, chunk.start - place.offset)


def _fold(builds: Builds, fed: Fed, works: list[_Work]) -> Iterator[tuple[_Work, Changes]]:
    """Rows are read at one instant with their place, which a failover can take back in time."""
    asked = []
    with builds.redis.pipeline() as pipe:
        for work in works:
            keys = list(keys_read(fed[work.build], work.steps))
            sessions = list({step.decision.session for step in work.steps})
            pipe.hmget(builds.keys.of(work.build, "rows"), keys or [""])
            pipe.hmget(builds.keys.of(work.build, "sequences"), sessions or [""])
            pipe.hget(builds.keys.of(work.build, "places"), work.chunk.partition)
            asked.append((keys, sessions))
        answers = iter(pipe.execute())
    for work, (keys, sessions) in zip(works, asked, strict=True):
        rows = {key: row for key, row in zip(keys, next(answers), strict=False) if row}
        seen = {name: int(n) for name, n in zip(sessions, next(answers), strict=False) if n}
        if next(answers) == work.stored_place:
            view = fed[work.build]
            revived = revive(builds, work.build, view, work.steps, seen)
            rows, seen = rows | revived.rows, seen | revived.sequences
            yield work, revived.add_to(advance(view, work.place, work.steps, work.end, rows, seen))


def _commit(builds: Builds, done: list[tuple[_Work, Changes]]) -> int:
    """Return how many were written."""
    with builds.redis.pipeline(transaction=False) as pipe:
        for work, changes in done:
            arguments: list[Any] = [work.chunk.partition, work.stored_place]
            arguments.append(msgspec.json.encode(changes.place))
            for values in (
                list(chain.from_iterable(changes.written.items())),
                changes.removed,
                [part for entry in changes.entered for part in (b"0", entry)],
                changes.left,
                list(chain.from_iterable(changes.sequences.items())),
            ):
                arguments += (len(values), *values)
            keys = [builds.keys.of(work.build, part) for part in redis_layout.WRITTEN]
            pipe.eval(_COMMIT, len(keys), *keys, *arguments)
        written = pipe.execute()
    for (work, changes), was_written in zip(done, written, strict=True):
        if was_written and changes.place.stop:
            _log.error("The view %s stops at %s", work.build.view, changes.place.stop)
    return int(sum(written))


def catch_up(
    builds: Builds, fed: Fed, ends: Mapping[int, int], within: int = 2**63
) -> Iterator[None]:
    """Read in bulk until the builds reach `ends`, leaving out places that are not `within` reach.

    Yields after each batch, so that the caller can report or give up.
    """
    starts = dict(ends)
    for build in fed:
        for number, place in builds.progress(build).places.items():
            if number in ends and not place.stop and ends[number] - place.offset <= within:
                starts[number] = min(starts[number], place.offset)
    for batch in log.read(builds.settings, "events", dict(starts), ends, most=_BULK_RECORDS):
        records = defaultdict(list)
        for record in batch:
            records[record.partition].append(record)
        chunks = [Chunk(n, starts[n], own[-1].offset + 1, own) for n, own in records.items()]
        feed(builds, fed, chunks)
        starts |= {chunk.partition: chunk.end for chunk in chunks}
        yield
    feed(builds, fed, [Chunk(number, starts[number], end, ()) for number, end in ends.items()])
