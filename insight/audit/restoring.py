"""Restoring an export into an empty cluster, halted, with nothing sent twice.

The outbox topic is made last. No role starts without it, so none sees half a log.
"""

import asyncio
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
)

from remit.insight.audit.export_folder import Export, copy_blobs
from remit.insight.audit.sources import Kept
from remit.insight.audit.splitting import Split, retire_seals
from remit.insight.audit.unfinished import Open, Unfinished
from remit.insight.audit.verifying import Progress, Trust, verify
from remit.kernel.partition.ports import wall_clock
from remit.policy.control.root_secrets import last_in_force
from remit.schemas.codec import decode, events_of
from remit.schemas.envelopes import Decision, Record
from remit.schemas.errors import RemitError
from remit.schemas.keys import DECIDER, Keyring
from remit.schemas.restoring import Suspect
from remit.schemas.sending import command_for, signed
from remit.storage.blobs import Blobs
from remit.storage.seals import stored_seals
from remit.storage.subjects import is_erased
from remit.streams import log
from remit.streams.checks import blob_store
from remit.streams.client.connection import connect
from remit.streams.client.rotating import vouch_for
from remit.streams.kafka import clients, partition_count, topics
from remit.streams.settings import Settings

_STAMP = "message.timestamp.type"
_WRITE_TIMEOUT_S = 120


@dataclass(frozen=True, slots=True)
class Restored:
    decisions: int
    open_writes: list[Open]
    keys_written_off: int = 0


async def restore(
    export: Export,
    settings: Settings,
    human: str | None,
    progress: Progress = lambda *_: None,
    partitions: int | None = None,
) -> Restored:
    """It takes the old root secret, and an operator who had a key in the old cluster."""
    count = partitions or export.partitions
    settings = settings.model_copy(update={"namespace": export.namespace, "partitions": count})
    keyring = last_in_force(export.records("control", 0), settings.keyring())
    split = Split(export, count, keyring) if count != export.partitions else None
    blobs = Blobs(settings.blobs_url)  # it may be new, and is marked below
    # A split retires the store's seals, so they must not know of more than the export does.
    kept = await asyncio.to_thread(stored_seals, blobs, export.namespace) if split else ()
    trust = Trust(settings.keyring(), kept=kept)
    report = await asyncio.to_thread(verify, export, trust, progress)
    if report.faults:
        is_stale = " or older than the seals in REMIT_BLOBS," if kept else ""
        raise RemitError(
            f"Nothing was restored. The export is damaged,{is_stale} or REMIT_ROOT_SECRET is not "
            f"the one that it was written under: {report.faults[0]}"
        )
    export = split or export
    await asyncio.to_thread(_require_empty, settings)
    try:
        await asyncio.to_thread(restore_control, export, settings)
        async with connect(settings) as client:
            reason = "Restored from an export. Stop the old cluster, then resume."
            await client.human(human).halt(reason=reason, wait=False)
        await asyncio.to_thread(restore_blobs, export, blobs)
        open_writes = await asyncio.to_thread(_restore_partitions, export, settings, keyring)
        await _vouch(settings)
        if split:
            await asyncio.to_thread(retire_seals, blobs, export.namespace, export.manifest.at_ms)
        written_off = await asyncio.to_thread(_adopt, export, blobs, settings)
    except BaseException:
        _remove_topics(settings)
        raise
    await asyncio.to_thread(topics.create, settings)
    return Restored(report.decisions, open_writes, written_off)


def restore_control(export: Export, settings: Settings) -> None:
    """A control record is judged by its time, so the broker must keep the old one for now."""
    configs = dict(topics.CONFIG)
    del configs["outbox"]
    configs["control"] = configs["control"] | {_STAMP: "CreateTime"}
    topics.make(settings, configs)
    give_up_s = time.monotonic() + topics.TIMEOUT_S
    while len(_existing(settings)) < len(configs) and time.monotonic() < give_up_s:
        time.sleep(0.05)  # brokers learn of a new topic a moment after the controller
    write(settings, "control", 0, at_their_offsets(export.records("control", 0)))
    stamp = ConfigEntry(_STAMP, "LogAppendTime", incremental_operation=AlterConfigOpType.SET)
    topic = ConfigResource("topic", settings.topic("control"), incremental_configs=[stamp])
    admin = clients.admin(settings)
    admin.incremental_alter_configs([topic])[topic].result()


def restore_blobs(export: Export, target: Blobs) -> None:
    assert export.blobs
    source = export.blobs
    copy_blobs(source, target, (n for n in source.names() if not is_erased(n, source, target)))


def _adopt(export: Export, blobs: Blobs, settings: Settings) -> int:
    """Keys that neither the export nor the store has are written off. Return how many."""
    decisions = (it for n in range(export.partitions) for it in export.records("events", n))
    missing = blob_store.missing_keys(blobs, decisions)
    blob_store.write_off_keys(blobs, missing)
    blob_store.mark(settings)
    return len(missing)


def at_their_offsets(records: Iterable[Record]) -> Iterator[Record]:
    """Decisions name offsets. Where a transaction's marker took one, an empty record does."""
    offset = 0
    for record in records:
        yield from (Record(record.partition, b"", b"", None) for _ in range(offset, record.offset))
        yield record
        offset = record.offset + 1


def write(settings: Settings, topic: Kept, partition: int, records: Iterable[Record]) -> None:
    producer, name, errors = clients.producer(settings), settings.topic(topic), list[KafkaError]()
    pin = [partition_count.header(settings.partitions)] if topic == "control" else []

    def delivered(error: KafkaError | None, _: object) -> None:
        errors.extend([error] if error else [])

    def flush() -> None:
        if producer.flush(_WRITE_TIMEOUT_S) or errors:
            why = errors[0].str() if errors else "it timed out"
            raise RemitError(f"Nothing was restored. Cannot write to {name}: {why}")

    for count, record in enumerate(records, 1):
        producer.produce(
            name,
            record.value,
            record.key,
            partition,
            on_delivery=delivered,
            timestamp=max(record.appended_ms, 0),
            headers=[*record.headers(), *pin] if record.signature else [],
        )
        if count % 1000 == 0:
            flush()
    flush()


async def _vouch(settings: Settings) -> None:
    """A decision's attestation was for its old offset. The export has been verified instead."""
    ends = await asyncio.to_thread(log.ends, settings, "events", [*range(settings.partitions)])
    async with connect(settings) as client:
        if (await client.governor.control()).has_switched:
            await vouch_for(client, list(ends.values()))


def _restore_partitions(export: Export, settings: Settings, keyring: Keyring) -> list[Open]:
    found: list[Open] = []
    for number in range(export.partitions):
        unfinished = Unfinished()
        for record in export.records("events", number):
            decision = decode(record.value, Decision)
            unfinished.follow(decision.session, events_of(decision))
        writes = [op for op in unfinished.values() if not op.is_read]
        write(settings, "events", number, export.records("events", number))
        write(settings, "commands", number, at_their_offsets(export.records("commands", number)))
        write(settings, "commands", number, (_suspect(op, export, keyring) for op in writes))
        found += writes
    return found


def _suspect(op: Open, export: Export, keyring: Keyring) -> Record:
    now_ms, intent = wall_clock(), Suspect(op.key, export.manifest.at_ms)
    command = command_for(op.session, intent, id=f"{op.key}.{now_ms}", actor=DECIDER, now_ms=now_ms)
    return signed(command, keyring.decider, export.namespace, export.partitions)


def _existing(settings: Settings) -> list[str]:
    try:
        found = clients.admin(settings).list_topics(timeout=topics.TIMEOUT_S).topics
    except KafkaException:
        raise topics.Unreachable(settings) from None
    return [name for name in map(settings.topic, topics.CONFIG) if name in found]


def _require_empty(settings: Settings) -> None:
    if found := _existing(settings):
        raise RemitError(
            f"Nothing was restored: {settings.bootstrap} already has {', '.join(found)}. "
            "Point REMIT_KAFKA at a cluster without them."
        )


def _remove_topics(settings: Settings) -> None:
    """Only those that this restore made: there were none before it."""
    admin, made = clients.admin(settings), _existing(settings)
    for removed in admin.delete_topics(made).values() if made else ():
        removed.result()
