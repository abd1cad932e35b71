"""A place in the events topic, as text that a subscriber can store and give back."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from remit.schemas.errors import RemitError

_PLACE = re.compile(r"([0-9]{1,4})-([0-9]{1,18})-([0-9]{1,6})")


class Place(NamedTuple):
    """The next decision to read in a partition, and how many of its events to pass over."""

    offset: int
    events: int = 0


def cursor_at(places: Mapping[int, Place]) -> str:
    return ".".join(f"{number}-{at.offset}-{at.events}" for number, at in places.items())


def places_in(cursor: str, partitions: Collection[int]) -> dict[int, Place]:
    found = [_PLACE.fullmatch(part) for part in cursor.split(".")]
    places = {int(each[1]): Place(int(each[2]), int(each[3])) for each in found if each}
    if not all(found) or not places.keys() >= set(partitions):
        raise RemitError(
            "`since` is 'start', 'now', a time, or a cursor from a subscription to these sessions."
        )
    return {number: places[number] for number in partitions}
