"""Pardoning a ledger's marks, and setting aside the seals of a mistyped secret.

It needs no decider, since none may be able to start.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import reduce
from itertools import chain

from remit.insight.audit.missigned import Survey
from remit.insight.audit.sources import Kept, Source
from remit.policy.control.grants import ADMIN
from remit.policy.control.state import Control
from remit.schemas.envelopes import Record
from remit.schemas.errors import Refusal, RemitError, require
from remit.schemas.keys import Keyring, checked_actor
from remit.schemas.pardons import Pardoned
from remit.schemas.sending import signed_change
from remit.storage.blobs import Blobs
from remit.storage.seals import dump_seals, parse_seals, seal_folder
from remit.streams.client.identity import local_human
from remit.streams.settings import Settings

MAX_REASON_CHARS = 500
_MARKS_PER_RECORD = 500  # a record stays under Kafka's 1 MB, whatever the sessions' names


class Amended:
    """A namespace as it would be with more records on its control topic."""

    def __init__(self, source: Source, added: Sequence[Record]) -> None:
        self.namespace, self.partitions = source.namespace, source.partitions
        self.blobs, self.seals, self.ends = source.blobs, source.seals, source.ends
        self._source, self._added = source, added

    def records(self, topic: Kept, partition: int) -> Iterator[Record]:
        if topic != "control":
            return self._source.records(topic, partition)
        own = list(self._source.records(topic, partition))
        numbered = enumerate(self._added, own[-1].offset + 1 if own else 0)
        return chain(own, (record._replace(offset=offset) for offset, record in numbered))


def pardon_records(
    survey: Survey,
    seal_keys: Collection[str],
    keyring: Keyring,
    by: str,
    reason: str,
    now_ms: int,
) -> list[Record]:
    """`keyring` is of the root secret in force."""
    assert not survey.objections
    root, records = keyring.root, []
    for start in range(0, len(survey.marks) or 1, _MARKS_PER_RECORD):
        pardon = Pardoned(
            by=by,
            reason=reason,
            at_ms=now_ms,
            marks=tuple(survey.marks[start : start + _MARKS_PER_RECORD]),
            seal_keys=() if start else tuple(seal_keys),
        )
        record = signed_change(pardon, -1, root, keyring.namespace, now_ms)
        records.append(record._replace(appended_ms=now_ms))
    return records


def pardoning_admin(source: Source, settings: Settings, name: str | None, now_ms: int) -> str:
    """Who answers for the pardon: the admin whose key is at hand, or in development anyone."""
    keyring, key = settings.keyring(), settings.own_key()
    named = name and checked_actor(f"human:{name}")
    if key is None:
        if not settings.dev:
            raise RemitError("A repair is recorded under an admin's name. Set REMIT_KEY to theirs.")
        return named or local_human()
    if named and named != key.actor:
        raise RemitError(f"REMIT_KEY is for {key.actor}, not for {named}.")
    number = keyring.number_of(key) or 0
    require(number, Refusal.BAD_SIGNATURE, "REMIT_KEY is not from this namespace and root secret")
    changes = source.records("control", 0)
    control = reduce(lambda before, record: before.after(record, keyring), changes, Control())
    control.secret.require_unretired(number, key.id, now_ms)
    is_admin = control.grant(key.id, now_ms).has_role(ADMIN)
    require(is_admin, Refusal.ROLE_NOT_GRANTED, f"{key.actor} is not an {ADMIN}")
    return key.actor


def set_seals_aside(blobs: Blobs, namespace: str, keys: Collection[str], now_ms: int) -> None:
    """They are kept under `retired/`, where no audit takes them for the namespace's word."""
    for name in blobs.names(seal_folder(namespace)):
        seals = parse_seals(blobs.read(name) or b"[]", name)
        if mistaken := [seal for seal in seals if seal.key in keys]:
            blobs.write(f"retired/{now_ms}/{name}", dump_seals(mistaken))
            if others := [seal for seal in seals if seal.key not in keys]:
                blobs.write(name, dump_seals(others))
            else:
                blobs.delete(name)
