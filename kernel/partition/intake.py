"""Authenticating a command: its bytes must be signed by a key whose grant is still live."""

from remit.policy.control.grants import Grant
from remit.policy.control.state import Control
from remit.schemas.codec import decode, is_known, unpack
from remit.schemas.envelopes import Command, Message, Record
from remit.schemas.errors import Refusal, RefusalError, require
from remit.schemas.keys import Keyring, Purpose
from remit.schemas.model import Intent
from remit.schemas.partitions import REJECTS, partition_of

MAX_COMMAND_BYTES = 256 * 1024
_TOO_LONG = f"a command may take {MAX_COMMAND_BYTES:,} bytes"


def authenticate(
    record: Record, partitions: int, keyring: Keyring, control: Control, now_ms: int
) -> tuple[Command, Grant]:
    """A refusal from here goes on the reject chain, since the session that it names is unproven."""
    require(len(record.value) <= MAX_COMMAND_BYTES, Refusal.OVERSIZED, _TOO_LONG)
    key_id, _ = control.secret.signer(keyring, Purpose.COMMAND, record, now_ms)
    by = control.grant(key_id, now_ms)
    command = decode(record.value, Command)
    require(command.actor == by.actor, Refusal.WRONG_ACTOR, f"it was signed by {by.actor}")
    require(
        partition_of(command.session, partitions) == record.partition
        and not command.session.startswith(REJECTS),
        Refusal.MISROUTED,
        "key the record by its session, and partition with murmur2",
    )
    return command, by


def intent_of(command: Command) -> Intent:
    message = Message(command.type, command.version, command.body)
    require(is_known(message), Refusal.UNKNOWN_COMMAND, f"{command.type} v{command.version}")
    try:
        return unpack(message, Intent)
    except RefusalError as why:
        raise RefusalError(Refusal.MALFORMED_COMMAND, why.detail) from None
