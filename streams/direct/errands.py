"""What a client with no Kafka and no blob store asks a decider to do for it.

An errand changes no session, and is safe to ask again. No erasure key ever leaves the decider.
"""

from typing import Generic, TypeVar

import msgspec

from remit.schemas.control import ToolSpec
from remit.schemas.envelopes import Payload

T = TypeVar("T")

NOT_HERE = "not_here"  # the code of a decider that does not own the session


class _Job(msgspec.Struct, array_like=True, tag=True):
    pass


class Wrap(_Job):
    """Answered with a `Payload`."""

    data: bytes
    key_id: str | None


class Open(_Job):
    """Answered with the payload's bytes, in which personal values are still tokens."""

    payload: Payload


class Hide(_Job):
    """Answered with a token for each secret."""

    secrets: list[str]


class Conceal(_Job):
    """Answered with a token for each subject and personal value."""

    values: list[tuple[str, str]]


class Reveal(_Job):
    """Answered with each token's personal value, or with None if that is erased."""

    tokens: list[str]


class Enrol(_Job):
    """Answered with the id of the subject's key."""

    subject: str


class ListTools(_Job):
    """Answered with `Tools`, or with None if the rules have not changed."""

    known_offset: int


class Tools(msgspec.Struct):
    """What one key needs to know of the rules, as they were at this offset of their topic."""

    offset: int = -1
    granted: dict[str, ToolSpec] = {}
    secret_schemas: dict[str, str] = {}  # by tool, granted or not, if it has a field to hide


Job = Wrap | Open | Hide | Conceal | Reveal | Enrol | ListTools


class Errand(msgspec.Struct, array_like=True):
    key_id: str
    session: str
    job: Job


class Reply(msgspec.Struct, Generic[T], array_like=True):
    value: T | None = None
    refusal: str = ""
    detail: str = ""
