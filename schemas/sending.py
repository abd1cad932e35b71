"""Turning an intent or a change into a signed record."""

from remit.schemas.codec import encode, pack
from remit.schemas.envelopes import Command, ControlRecord, Record
from remit.schemas.errors import Refusal, require
from remit.schemas.keys import Key, Purpose
from remit.schemas.model import Change, Intent
from remit.schemas.partitions import partition_of

COMMAND_LIFE_MS = 120_000
MAX_CONTROL_BYTES = 990_000  # so that every Kafka client can write it, as a restore must


def command_for(
    session: str,
    intent: Intent,
    *,
    id: str,
    actor: str,
    now_ms: int,
    life_ms: int = COMMAND_LIFE_MS,
    on_behalf_of: str | None = None,
    causation: str | None = None,
    correlation: str | None = None,
) -> Command:
    message = pack(intent)
    return Command(
        id=id,
        expires_ms=now_ms + life_ms,
        session=session,
        actor=actor,
        on_behalf_of=on_behalf_of,
        source_ms=now_ms,
        causation=causation,
        correlation=correlation,
        type=message.type,
        version=message.version,
        body=message.body,
    )


def signed(command: Command, key: Key, namespace: str, partitions: int) -> Record:
    value, session = encode(command), command.session
    signature = key.sign(Purpose.COMMAND, namespace, value)
    return Record(partition_of(session, partitions), session.encode(), value, signature)


def signed_change(change: Change, previous: int, key: Key, namespace: str, now_ms: int) -> Record:
    message = pack(change)
    value = encode(
        ControlRecord(previous=previous, actor=key.actor, source_ms=now_ms, message=message)
    )
    require(
        len(value) <= MAX_CONTROL_BYTES,
        Refusal.OVERSIZED,
        f"a change may take {MAX_CONTROL_BYTES:,} bytes, and this one takes {len(value):,}",
    )
    return Record(0, message.type.encode(), value, key.sign(Purpose.CONTROL, namespace, value))
