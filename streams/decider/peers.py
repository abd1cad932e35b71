"""A caller on the direct route: an agent's client, a human's, the HTTP service or a worker."""

from dataclasses import dataclass, field

from remit.streams.direct.frames import FromCaller
from remit.streams.direct.sockets import Channel


@dataclass(eq=False, slots=True)
class Peer:
    channel: Channel[FromCaller]
    challenge: bytes
    key_ids: set[str] = field(default_factory=set)  # that it has proved it holds
    actors: set[str] = field(default_factory=set)

    # A worker's:
    process: str = ""
    abilities: frozenset[str] = frozenset()
    partitions: frozenset[int] = frozenset()
    alive_until_ms: int = 0
