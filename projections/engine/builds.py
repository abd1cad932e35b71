"""Beginning, switching and dropping builds. Each change is one Redis transaction."""

import secrets
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any, TypeVar, get_args

import hiredis
import msgspec
from redis import Redis

from remit.projections.advance import Place
from remit.projections.engine import redis_clients, redis_layout
from remit.projections.engine.redis_layout import Build, BuildProgress, Handover, Keys, Part, Slot
from remit.schemas.errors import RemitError
from remit.storage.archive import deletions_in
from remit.storage.blobs import aside
from remit.streams import log
from remit.streams.attestation_check import AttestationCheck
from remit.streams.kafka import topics
from remit.streams.settings import Settings

T = TypeVar("T")
Slots = dict[str, Build]

LEASE_S = 5
_ASK_EVERY_S, _STORE_WAIT_S = 10, 2


class Builds:
    def __init__(self, settings: Settings, redis: Redis) -> None:
        self.settings, self.keys = settings, Keys(settings.namespace)
        self.redis: Any = redis
        self.attestations = AttestationCheck.of(settings)
        shape = topics.describe(settings)
        self.partitions, self.log = list(range(shape.partitions)), shape.events_id
        self._asking: Future[int] | None = None
        self._asked_s, self._deletions = 0.0, 0

    def ends(self) -> dict[int, int]:
        return log.ends(self.settings, "events", self.partitions)

    def deletions(self, wait_s: float = 0) -> int:
        """As lately seen. Asked aside, since Remit's own views must not wait for the blob store."""
        asking = self._asking
        if asking is None or (asking.done() and time.monotonic() > self._asked_s + _ASK_EVERY_S):
            where = self.settings.blobs_url, self.settings.namespace, self.log
            asking = self._asking = aside(lambda: deletions_in(*where))
            self._asked_s = time.monotonic()
        else:
            wait_s = min(wait_s, max(self._asked_s + wait_s - time.monotonic(), 0))
        with suppress(TimeoutError):
            self._deletions = max(self._deletions, asking.result(wait_s))
        return self._deletions

    def all(self) -> dict[str, Slots]:
        return redis_layout.slots_of(self.redis.hgetall(self.keys.views))

    def progress(self, build: Build) -> BuildProgress:
        return redis_layout.progress_of(self.redis.hgetall(self.keys.of(build, "places")))

    def begin(
        self, view: str, version: int, ends: Mapping[int, int], needed: Callable[[Slots], bool]
    ) -> Build | None:
        """Make an empty build the view's next, if that is still `needed`. Return the next."""
        suffix = f"-{count}" if (count := self.deletions(_STORE_WAIT_S)) else ""
        build = Build(view, version, self.log, secrets.token_hex(4) + suffix)
        places = dict.fromkeys(self.partitions, msgspec.json.encode(Place()))

        def change(slots: Slots, pipe: Any) -> Build | None:
            if needed(slots):
                pipe.hset(self.keys.of(build, "places"), mapping=places | _target(ends))
                slots["next"] = build
            return slots.get("next")

        return self._change(view, change)

    def switch(self, build: Build) -> bool:
        """Make the build active, if it is whole and no reader would be taken back in time."""

        def change(slots: Slots, pipe: Any) -> bool:
            if slots.get("next") != build:
                return slots.get("active") == build
            new, old = self._progress_of(build, slots.get("active", build))
            if not _has_caught_up(new, old):
                return False
            if active := slots.get("active"):
                slots["previous"] = active
                is_comparable = active.version == build.version and _read(old) == _read(new)
                handover = msgspec.json.encode(Handover(old.digest, new.digest, is_comparable))
                pipe.hset(self.keys.of(build, "places"), redis_layout.HANDOVER, handover)
            slots["active"] = slots.pop("next")
            pipe.unlink(self.keys.of(build, "lease"))
            return True

        return self._change(build.view, change)

    def _progress_of(self, *builds: Build) -> list[BuildProgress]:
        """All at one instant."""
        with self.redis.pipeline() as pipe:
            for build in builds:
                pipe.hgetall(self.keys.of(build, "places"))
            return list(map(redis_layout.progress_of, pipe.execute()))

    def recall(self, view: str) -> Build:
        """Make the previous build the next, to catch up from where it was left."""
        ends = self.ends()

        def change(slots: Slots, pipe: Any) -> Build:
            build = slots["next"] = earlier(view, slots)
            slots.pop("previous", None)
            pipe.hset(self.keys.of(build, "places"), mapping=_target(ends))
            return build

        return self._change(view, change)

    def drop(self, view: str, unwanted: Callable[[str, Build], bool]) -> None:
        def change(slots: Slots, _: Any) -> None:
            for slot in [slot for slot, build in slots.items() if unwanted(slot, build)]:
                del slots[slot]

        self._change(view, change)

    def retry(self, build: Build, partitions: list[int]) -> None:
        """Lift the stops in these partitions, since the fold may have been mended."""
        name = self.keys.of(build, "places")

        def change(pipe: Any) -> None:
            places = redis_layout.progress_of(pipe.hgetall(name)).places
            pipe.multi()
            for number, place in places.items():
                if place.stop and number in partitions:
                    lifted = msgspec.structs.replace(place, stop=None)
                    pipe.hset(name, number, msgspec.json.encode(lifted))

        self.redis.transaction(change, name)

    def lease(self, build: Build) -> None:
        """Spare projectors from folding the same records. Safety never rests on it."""
        self.redis.set(self.keys.of(build, "lease"), 1, ex=LEASE_S)

    def follow(self, build: Build) -> None:
        self.redis.set(self.keys.of(build, "followed"), 1, ex=LEASE_S)

    def is_followed(self, build: Build) -> bool:
        return bool(self.redis.exists(self.keys.of(build, "followed")))

    def is_leased(self, build: Build) -> bool:
        return bool(self.redis.exists(self.keys.of(build, "lease")))

    def _change(self, view: str, change: Callable[[Slots, Any], T]) -> T:
        """Store the slots as `change` leaves them, and delete each build that it leaves out."""

        def attempt(pipe: Any) -> T:
            views = redis_layout.slots_of(pipe.hgetall(self.keys.views))
            before = views.get(view, {})
            pipe.multi()
            result = change(slots := dict(before), pipe)
            for slot in get_args(Slot):
                if slot in before and slot not in slots:
                    pipe.hdel(self.keys.views, redis_layout.slot_field(view, slot))
                elif slots.get(slot) != before.get(slot):
                    pipe.hset(
                        self.keys.views, redis_layout.slot_field(view, slot), str(slots[slot])
                    )
            left = (build for each in (views | {view: slots}).values() for build in each.values())
            in_use = set(map(self.keys.evicted, left))
            for build in set(before.values()) - set(slots.values()):
                if self.keys.evicted(build) not in in_use:
                    pipe.unlink(self.keys.evicted(build))
                pipe.unlink(*(self.keys.of(build, part) for part in get_args(Part)))
            return result

        result: T = self.redis.transaction(attempt, self.keys.views, value_from_callable=True)
        return result


def earlier(view: str, slots: Slots) -> Build:
    """What a rollback goes to. One that was cut short has already made it the next."""
    active, upcoming = slots.get("active"), slots.get("next")
    if "previous" in slots:
        return slots["previous"]
    if active and upcoming and upcoming.version <= active.version:
        return upcoming
    raise RemitError(f"The view {view} has no previous build to go back to.")


def _has_caught_up(new: BuildProgress, old: BuildProgress) -> bool:
    for number, place in new.places.items():
        rival = old.places.get(number, place)
        # A view that stops is better than none, and no worse than one that stops there too.
        stops_too = place.stop and rival.stop
        if place.index < rival.index or (lag_of(new, number) and not stops_too):
            return False
    return bool(new.places)


def _read(progress: BuildProgress) -> dict[int, int]:
    return {number: place.index for number, place in progress.places.items()}


def lag_of(progress: BuildProgress, partition: int) -> int:
    return redis_layout.lag(progress.places[partition], progress.target[partition])


def _target(ends: Mapping[int, int]) -> dict[Any, bytes]:
    return {redis_layout.TARGET: msgspec.json.encode(ends)}


class _Packer:
    """redis-py would first look at each of a batch's thousands of arguments in Python."""

    def pack(self, name: str | bytes, *arguments: Any) -> list[bytes]:
        return [hiredis.pack_command((*name.split(), *arguments))]


@contextmanager
def open_builds(settings: Settings) -> Iterator[Builds]:
    connecting = redis_clients.connect(settings, command_packer=_Packer())
    with connecting as redis, redis_clients.explained(settings):
        yield Builds(settings, redis)
