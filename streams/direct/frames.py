"""The frames of the direct route. One WebSocket message is a MessagePack list of them.

Commands, decisions and orders travel as the same signed bytes that the topics hold.
"""

import msgspec

VERSION = "remit.direct.1"  # the WebSocket subprotocol


class Frame(msgspec.Struct, array_like=True, tag=True, gc=False):
    pass


class Hello(Frame):
    """The decider speaks first."""

    namespace: str
    partitions: int
    challenge: bytes


class Prove(Frame):
    """The challenge, signed with each of the caller's keys. More keys may be proved later."""

    signatures: list[bytes]
    challenge: bytes = b""  # for the decider


class Welcome(Frame):
    """Signed with one of the caller's keys, which only a holder of the root secret can do."""

    signature: bytes
    serving: list[int]


class Unwelcome(Frame):
    code: str
    detail: str


class Serving(Frame):
    """The partitions that this decider now owns. One that is left out is no longer attached."""

    partitions: list[int]


class Locate(Frame):
    """Ask where the namespace's deciders are."""


class Located(Frame):
    addresses: list[str]


class Attach(Frame):
    """Hear a partition from `since` on: the watched sessions, and the answers that are awaited."""

    partition: int
    token: int
    since: int | None  # an offset in the events topic, or None for now
    watched: list[bytes]
    awaited: list[tuple[bytes, bytes]]  # each command's session and digest


class Attached(Frame):
    """What follows for this partition belongs to the `Attach` with this token."""

    partition: int
    token: int


class Watch(Frame):
    partition: int
    session: bytes
    is_on: bool


class Ask(Frame):
    """A command."""

    partition: int
    session: bytes
    value: bytes
    signature: bytes | None


class Told(Frame):
    """A decision. `answers` is the digest of the caller's own command, if it answers one."""

    partition: int
    session: bytes
    value: bytes
    signature: bytes | None
    offset: int
    answers: bytes


class Reached(Frame):
    """The caller has been told all that concerns it before this offset."""

    partition: int
    offset: int


class Enlist(Frame):
    """A worker names its process, and the tool versions and duties that it has."""

    process: str
    abilities: list[str]


class Heartbeat(Frame):
    """The worker is alive, takes orders from these partitions, and stands by these offers."""

    partitions: list[int]
    offering: list[str]  # tool versions


class Ordered(Frame):
    partition: int
    session: bytes
    value: bytes
    signature: bytes | None


class Part(Frame):
    """A piece of an errand or of its reply. An empty one asks for the next piece."""

    line: int
    data: bytes
    is_last: bool


FromCaller = Prove | Locate | Attach | Watch | Ask | Enlist | Heartbeat | Part
FromDecider = (
    Hello | Welcome | Unwelcome | Serving | Located | Attached | Told | Reached | Ordered | Part
)
