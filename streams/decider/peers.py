"""A caller on the direct route: an agent's client, a human's, the HTTP service or a worker."""

from dataclasses import dataclass, field

from remit.policy.control.grants import Grant
from remit.policy.control.state import Control
from remit.streams.direct.frames import FromCaller
from remit.streams.direct.sockets import Channel


@dataclass(eq=False, slots=True)
class Peer:
    channel: Channel[FromCaller]
    challenge: bytes
    # Those that it has proved it holds, each with the number of its root secret.
    key_ids: dict[str, int] = field(default_factory=dict)
    actors: set[str] = field(default_factory=set)

    # A worker's:
    process: str = ""
    abilities: frozenset[str] = frozenset()
    partitions: frozenset[int] = frozenset()
    alive_until_ms: int = 0

    def grant(self, key_id: str, control: Control, now_ms: int) -> Grant:
        """Refused once the key is revoked or has expired, or its root secret is retired."""
        control.secret.require_unretired(self.key_ids[key_id], key_id, now_ms)
        return control.grant(key_id, now_ms)
