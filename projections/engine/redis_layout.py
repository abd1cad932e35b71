"""Where views are in Redis.

    remit:{NAMESPACE}:views              hash: "VIEW SLOT" -> build
    remit:{NAMESPACE}:BUILD:places       hash: partition -> place; "target" -> offsets to reach;
                                         "handover" -> its digest, and that of the build it replaced
    remit:{NAMESPACE}:BUILD:rows         hash: key -> row
    remit:{NAMESPACE}:BUILD:index        sorted set, read by ranges of text
    remit:{NAMESPACE}:BUILD:sequences    hash: session -> its last folded decision
    remit:{NAMESPACE}:BUILD:lease        present while `remit rebuild` works on the build
    remit:{NAMESPACE}:BUILD:followed     present while a projector feeds it
    remit:{NAMESPACE}:LOG:N:evicted      hash: session -> its offsets, once it may leave the builds

A build is one version of one view, folded from offset zero. Readers use the `active` one, the
`next` is catching up, and the `previous` is kept for a rollback.
"""

from collections.abc import Mapping
from functools import reduce
from operator import xor
from typing import Literal, NamedTuple

import msgspec

from remit.projections.advance import DIGEST_BYTES, Place

Slot = Literal["active", "next", "previous"]
Part = Literal["places", "rows", "index", "sequences", "lease", "followed"]

WRITTEN: tuple[Part, ...] = ("places", "rows", "index", "sequences")  # the scripts' KEYS
TARGET = b"target"
HANDOVER = b"handover"

place_of = msgspec.json.Decoder(Place).decode


class Build(NamedTuple):
    view: str
    version: int
    log: str  # the id of the events topic that it was folded from
    nonce: str

    @property
    def deletions(self) -> int:
        """How far retention had got when it was begun."""
        return int(self.nonce.partition("-")[2] or 0)

    def __str__(self) -> str:
        return ":".join(map(str, self))


class Handover(msgspec.Struct, frozen=True):
    """The digests of two builds, at the moment when the new replaced the old.

    They should match if `is_comparable`: the two were of one version, and had read equally far.
    """

    old: str
    new: str
    is_comparable: bool


class BuildProgress(NamedTuple):
    """A build's places, and the offsets at which the log ended when it began."""

    places: dict[int, Place]
    target: dict[int, int]
    handover: Handover | None = None

    @property
    def digest(self) -> str:
        return (
            reduce(xor, (at.digest for at in self.places.values()), 0).to_bytes(DIGEST_BYTES).hex()
        )

    def offset(self, partition: int) -> int:
        return self.places[partition].offset


class Keys:
    def __init__(self, namespace: str) -> None:
        self._prefix = f"remit:{{{namespace}}}:"
        self.views = self._prefix + "views"

    def of(self, build: Build, part: Part) -> str:
        return f"{self._prefix}{build}:{part}"

    def evicted(self, build: Build) -> str:
        """Builds share it if they were folded from the same log, with the same sessions deleted."""
        return f"{self._prefix}{build.log}:{build.deletions}:evicted"


def slot_field(view: str, slot: Slot) -> str:
    return f"{view} {slot}"


def build_of(stored: bytes) -> Build:
    view, version, log, nonce = stored.decode().split(":")
    return Build(view, int(version), log, nonce)


def slots_of(stored: Mapping[bytes, bytes]) -> dict[str, dict[str, Build]]:
    """Each view's builds, by slot."""
    views: dict[str, dict[str, Build]] = {}
    for name, build in sorted(stored.items()):
        view, slot = name.decode().split()
        views.setdefault(view, {})[slot] = build_of(build)
    return views


def progress_of(stored: Mapping[bytes, bytes]) -> BuildProgress:
    """Empty for a build that is gone."""
    target = msgspec.json.decode(stored.get(TARGET, b"{}"), type=dict[int, int])
    places = {number: place_of(stored[b"%d" % number]) for number in target}
    handover = msgspec.json.decode(stored[HANDOVER], type=Handover) if HANDOVER in stored else None
    return BuildProgress(places, target, handover)


def lag(place: Place, end: int) -> int:
    """In offsets. A partition's last is a transaction marker, which no reader is given."""
    return max(end - place.offset - (place.stop is None), 0)
