"""An export as it would be on more partitions.

With a multiple of the old count, each new partition holds some sessions of one old one, in their
old order. A decision keeps all but its place and its link, and an operation's key rests on neither.
"""

from collections.abc import Iterator
from contextlib import closing

from msgspec.structs import replace

from remit.insight.audit.export_folder import Export
from remit.insight.audit.scratch import Scratch
from remit.insight.audit.sessions import Tip
from remit.insight.audit.sources import Kept
from remit.kernel.partition.checkpoints import checkpoint_of
from remit.schemas.codec import decode, encode
from remit.schemas.envelopes import Decision, Record
from remit.schemas.errors import RemitError
from remit.schemas.hashing import sha256
from remit.schemas.keys import Keyring, Purpose
from remit.schemas.partitions import partition_of
from remit.storage.blobs import Blobs
from remit.storage.seals import seal_folder


class Split(Export):
    """It signs what it reads, so verify the old export before reading this one."""

    def __init__(self, old: Export, partitions: int, keyring: Keyring) -> None:
        if partitions % old.partitions:
            raise RemitError(
                f"Nothing was restored. The export has {old.partitions} partitions, so "
                f"--partitions takes a multiple of that, such as {2 * old.partitions}."
            )
        for record in (it for n in range(old.partitions) for it in old.records("events", n)):
            if record.key.startswith(b"_") and checkpoint_of(decode(record.value, Decision)):
                raise RemitError(
                    "Nothing was restored. Retention has deleted some of this export's history, "
                    "so it cannot move to more partitions. Leave --partitions out."
                )
        self._old, self._keyring, self.partitions = old, keyring, partitions
        self.manifest, self.namespace, self.blobs = old.manifest, old.namespace, old.blobs
        self.ends = {number: old.ends[number % old.partitions] for number in range(partitions)}
        self.seals = []

    def records(self, topic: Kept, partition: int) -> Iterator[Record]:
        if topic == "control":
            return self._old.records(topic, partition)
        return self._events(partition) if topic == "events" else self._commands(partition)

    def _moving_to(self, number: int) -> Iterator[tuple[Record, Decision]]:
        for record in self._old.records("events", number % self._old.partitions):
            if partition_of(record.key.decode(), self.partitions) == number:
                yield record, decode(record.value, Decision)

    def _events(self, number: int) -> Iterator[Record]:
        key, answered = self._keyring.for_decisions, 0
        with closing(Scratch()) as tips:
            for index, (record, old) in enumerate(self._moving_to(number)):
                is_asked = old.command_offset is not None
                new = replace(
                    old,
                    partition=number,
                    index=index,
                    previous_hash=(tips.get(Tip, old.session) or Tip()).hash,
                    command_offset=answered if is_asked else None,
                )
                answered, stored = answered + is_asked, encode(new)
                tips.put(Tip(hash=sha256(stored)), old.session)
                signature = key.sign(Purpose.DECISION, self.namespace, stored)
                yield record._replace(
                    partition=number, value=stored, signature=signature, offset=index
                )

    def _commands(self, number: int) -> Iterator[Record]:
        """Each follows its decision, since a rejected one may name no session."""
        commands = self._old.records("commands", number % self._old.partitions)
        asked = (decision.command_offset for _, decision in self._moving_to(number))
        for offset, old_offset in enumerate(each for each in asked if each is not None):
            command = next((each for each in commands if each.offset == old_offset), None)
            if command is None:
                raise RemitError(f"Nothing was restored. The export lacks command {old_offset}.")
            yield command._replace(partition=number, offset=offset)


def retire_seals(blobs: Blobs, namespace: str, exported_ms: int) -> None:
    """They vouch for the export, and would read as faults of the new log."""
    for name in blobs.names(seal_folder(namespace)):
        blobs.write(f"retired/{exported_ms}/{name}", blobs.read(name) or b"[]")
        blobs.delete(name)
