"""The record that each topic holds, and the parts that they share."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, NamedTuple

from remit.schemas.model import Model, Name, Since, schema

JSON = "application/json"
HEADER = "remit-signature"
_PLACE, _COMMAND, _ATTESTATION = "remit-place", "remit-command", "remit-attestation"


class Record(NamedTuple):
    """A Kafka record as Remit sees it: stored bytes, and what its headers hold."""

    partition: int
    key: bytes
    value: bytes
    signature: bytes | None
    offset: int = -1
    appended_ms: int = 0
    # Only on a decision:
    place: bytes | None = None  # the signed offset at which it counts, even if it is aborted
    command: bytes | None = None  # one that came directly: its signature, a newline, its bytes
    attestation: bytes | None = None  # that a decider wrote it, for those with only a public key

    def headers(self) -> list[tuple[str, bytes]]:
        named = (HEADER, self.signature), (_PLACE, self.place), (_COMMAND, self.command)
        return [
            (name, value) for name, value in (*named, (_ATTESTATION, self.attestation)) if value
        ]


def record_of(
    partition: int,
    key: bytes | None,
    value: bytes | None,
    headers: Iterable[tuple[str, Any]] | None,
    offset: int,
    appended_ms: int,
) -> Record:
    """From the parts of a message, as any Kafka library gives them."""
    header = dict(headers or ()).get
    more = header(_PLACE), header(_COMMAND), header(_ATTESTATION)
    return Record(partition, key or b"", value or b"", header(HEADER), offset, appended_ms, *more)


@schema(1)
class Payload(Model, frozen=True):
    """Arguments, a result or free text. `digest` and `size` describe the stored bytes.

    With no `inline` bytes it is in the blob store under its digest. With a `key_id` it is
    encrypted, and is gone for good when that key is erased. `redactions` names the kinds of
    secret that were taken out first.
    """

    digest: bytes
    size: int
    inline: bytes | None = None
    key_id: Name | None = None
    media_type: Name = JSON
    redactions: tuple[Name, ...] = ()


class Message(Model, frozen=True):
    """An event as stored. The body is itself Confluent-framed Avro."""

    type: str
    version: int
    body: bytes


class Outgoing(Model, frozen=True):
    """A command that a decision sends to another session."""

    session: str
    message: Message


@schema(2)
class Command(Model, frozen=True, kw_only=True):
    """An intent from an actor, on the commands topic."""

    id: Name
    expires_ms: int
    session: Name
    actor: Name
    on_behalf_of: Name | None = None
    source_ms: int
    causation: Name | None = None
    correlation: Name | None = None
    type: Name
    version: int
    body: bytes


@schema(3)
class Decision(Model, frozen=True, kw_only=True):
    """The one record that answers a command, on the events topic.

    `index` counts the partition's decisions from 0 and `sequence` the session's from 1.
    A timer has no `command_offset`, and nor has a command that came by the direct route.
    """

    namespace: str
    partition: int
    index: int
    session: str
    sequence: int
    previous_hash: bytes
    command_id: str
    command_type: str
    command_offset: int | None
    command_digest: bytes
    command_expires_ms: int
    actor: str
    on_behalf_of: str | None
    grant: str
    source_ms: int
    now_ms: int
    causation: str | None
    correlation: str | None
    control_offset: int
    policy_version: str
    kernel_version: int
    outcome: Literal["accepted", "refused", "duplicate"]
    refusal: str | None
    detail: str | None
    duplicate_of: int | None
    events: tuple[Message, ...]
    outgoing: tuple[Outgoing, ...]


@schema(4)
class Order(Model, frozen=True, kw_only=True):
    """Work for a worker, on the outbox topic. Only a `grant` lets it write.

    `hint` invites a claim, which `grant` or `declined` answers. `read`, `facts` and `probe`
    are safe to repeat. All are void after the deadline.
    """

    kind: str
    session: str
    issued_ms: int
    deadline_ms: int
    key: str = ""
    agent: str = ""
    task: str = ""
    name: str = ""
    tool: str = ""
    tool_version: str = ""
    attempt: int = 0
    claim: str = ""
    args: Payload | None = None
    facts: Payload | None = None
    undoes: str | None = None
    undone_result: Payload | None = None
    key_id: str | None = None
    correlation: str | None = None
    brief: Message | None = None  # for work on a whole task: `verify` and `handle`
    starts_afresh: Annotated[bool, Since(2)] = False  # no earlier attempt can have happened
    wants_forecast: Annotated[bool, Since(2)] = False  # with the facts


@schema(5)
class ControlRecord(Model, frozen=True, kw_only=True):
    """A change of policy, grants or halts, on the control topic.

    `previous` is the offset of the last record that its author saw, or -1. It is void if another
    change took effect since, which also stops anyone from publishing an old record again.
    """

    previous: int
    actor: Name
    source_ms: int
    message: Message
