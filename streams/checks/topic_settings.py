"""The Kafka settings on which the ledger depends. Kafka's defaults would lose it in a week."""

import logging
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from confluent_kafka import KafkaException

from remit.schemas.errors import RemitError
from remit.streams.checks.brokers import known_unfit
from remit.streams.checks.findings import Finding, Level, or_else
from remit.streams.kafka import topics
from remit.streams.kafka.admin import Admin, Cluster
from remit.streams.settings import Settings, Topic

_log = logging.getLogger("remit.kafka")

TRANSACTION_LOG = "__transaction_state"
_LEDGER: tuple[Topic, ...] = ("events", "control")
_LIMITS = ("retention.ms", "retention.bytes")
_QUORUM = ("min.insync.replicas", "unclean.leader.election.enable")
_BATCH_BYTES = 1_000_000  # the most that Remit's producers put in a batch


class Unsafe(RemitError):
    """A role will not start on settings that would lose the ledger."""


class Stored(NamedTuple):
    """How a topic is kept. The counts are those of its worst partition."""

    name: str
    replicas: int
    in_sync: int
    config: Mapping[str, str]


class Survey(NamedTuple):
    cluster: Cluster
    partitions: int
    topics: Mapping[Topic, Stored]
    transactions: Stored | None  # unless it is yet to be made, or this user may not see it


def survey(settings: Settings) -> Survey:
    admin = Admin(settings)
    partitions = topics.describe(settings, admin).partitions
    try:
        own = {topic: _stored(admin, settings.topic(topic)) for topic in topics.CONFIG}
    except KafkaException as error:
        raise RemitError(
            f"Cannot read the settings of {settings.namespace}'s topics: {error.args[0].str()} "
            "Allow this Kafka user DescribeConfigs on them."
        ) from None
    try:
        transactions = _stored(admin, TRANSACTION_LOG)
    except KafkaException:
        transactions = None
    return Survey(admin.cluster(), partitions, own, transactions)


def _stored(admin: Admin, name: str) -> Stored:
    partitions = admin.shape(name).partitions
    return Stored(
        name,
        min(len(each.replicas) for each in partitions),
        min(len(each.isr) for each in partitions),
        admin.config(name),
    )


def judge(found: Survey, settings: Settings) -> list[Finding]:
    if unfit := known_unfit(found.cluster, settings):
        return unfit  # what it says of its topics is beside the point
    events = found.topics["events"]
    synced = ", synced to disk" * (_acks(events) < 2)
    copies = f"{events.replicas} replicas, of which {_acks(events)} must have each write{synced}."
    kept = copies if events.replicas > 1 else "One copy, synced to disk at each write."
    return [
        *or_else(_retention(found, settings), "retention", "Kafka deletes nothing by itself."),
        *or_else(_compaction(found, settings), "compaction", "No topic is compacted."),
        *or_else(_replication(found, settings), "replication", kept),
        *_control_times(found.topics["control"], settings),
        *_record_sizes(found, settings),
    ]


def refuse(findings: list[Finding], settings: Settings) -> None:
    """Raise on any failure. Warnings are logged, outside development."""
    for each in findings:
        if each.level == "warn" and not settings.dev:
            _log.warning("%s See: remit doctor", each.found)
    if failures := [each for each in findings if each.level == "fail"]:
        lines = (line for each in failures for line in (each.found, each.mend, each.command))
        raise Unsafe("\n".join(["Not starting: the ledger could be lost.", *filter(None, lines)]))


def _retention(found: Survey, settings: Settings) -> Iterator[Finding]:
    for topic in (*_LEDGER, "commands"):
        stored = found.topics[topic]
        level: Level = "fail" if topic in _LEDGER else "warn"
        yield from _unreported("retention", level, stored, *_LIMITS)
        limits = {name: stored.config.get(name, "-1") for name in _LIMITS}
        if set_to := ", ".join(f"{k}={v}" for k, v in limits.items() if v != "-1"):
            fix = _alter(settings, stored, "retention.ms=-1,retention.bytes=-1")
            yield Finding("retention", level, f"{stored.name} deletes records ({set_to}).", "", fix)


def _compaction(found: Survey, settings: Settings) -> Iterator[Finding]:
    for topic, stored in found.topics.items():
        level: Level = "warn" if topic == "outbox" else "fail"
        yield from _unreported("compaction", level, stored, "cleanup.policy")
        if "compact" in stored.config.get("cleanup.policy", ""):
            what = f"{stored.name} is compacted, which keeps only the last record of each key."
            fix = _alter(settings, stored, "cleanup.policy=delete")
            yield Finding("compaction", level, what, "", fix)


def _replication(found: Survey, settings: Settings) -> Iterator[Finding]:
    for topic, stored in found.topics.items():
        yield from _copies(stored, "warn" if topic == "outbox" else "fail", settings)
    if found.transactions:  # shared by the whole cluster, so Remit only advises
        yield from _copies(found.transactions, "warn", settings)
    brokers = len(found.cluster.brokers)
    if few := [it for it in found.topics.values() if it.replicas < min(brokers, 3)]:
        copies = "one copy" if all(it.replicas == 1 for it in few) else "two copies or fewer"
        what = (
            f"There are {brokers} brokers, but only {copies} of {', '.join(it.name for it in few)}."
        )
        mend = "Add replicas with kafka-reassign-partitions.sh."
        yield Finding("replication", "warn", what, mend)


def _copies(stored: Stored, level: Level, settings: Settings) -> Iterator[Finding]:
    name, is_synced = stored.name, stored.config.get("flush.messages") == "1"
    if stored.replicas == 1:
        if not is_synced:
            what = f"{name} has one copy and no fsync, so a power cut can lose commits."
            fix = _alter(settings, stored, "flush.messages=1")
            yield Finding(
                "replication", "warn" if settings.may_skip_fsync else level, what, "", fix
            )
        return
    yield from _unreported("replication", level, stored, *_QUORUM)
    enough = (
        "min.insync.replicas=2" if stored.replicas > 2 else "min.insync.replicas=1,flush.messages=1"
    )
    if stored.config.get("min.insync.replicas") == "1" and not is_synced:
        what = f"{name} counts a write as made when one replica has it."
        yield Finding("replication", level, what, "", _alter(settings, stored, enough))
    if _acks(stored) >= stored.replicas:
        what = f"{name} needs all {stored.replicas} replicas, so a broker's restart stops writes."
        yield Finding("replication", "warn", what, "", _alter(settings, stored, enough))
    if stored.config.get("unclean.leader.election.enable") == "true":
        what = f"{name} lets a replica that lacks commits become leader."
        fix = _alter(settings, stored, "unclean.leader.election.enable=false")
        yield Finding("replication", level, what, "", fix)
    if stored.in_sync < stored.replicas:
        what = (
            f"{name} has a partition with {stored.in_sync} of {stored.replicas} replicas in sync."
        )
        yield Finding("replication", "warn", what, "Bring back the broker that is down or behind.")


def _unreported(check: str, level: Level, stored: Stored, *needed: str) -> Iterator[Finding]:
    if unsaid := [name for name in needed if name not in stored.config]:
        what = f"{stored.name} may lose records: its broker does not report {' or '.join(unsaid)}."
        yield Finding(check, level, what, "Use a broker that does, such as Apache Kafka.")


def _control_times(control: Stored, settings: Settings) -> Iterator[Finding]:
    if control.config.get("message.timestamp.type") == "CreateTime":
        what = f"{control.name} lets writers date their records, so an expired key could backdate."
        fix = _alter(settings, control, "message.timestamp.type=LogAppendTime")
        yield Finding("timestamps", "warn", what, "", fix)


def _record_sizes(found: Survey, settings: Settings) -> Iterator[Finding]:
    for stored in found.topics.values():
        most = int(stored.config.get("max.message.bytes", _BATCH_BYTES))
        if most < _BATCH_BYTES:
            what = f"{stored.name} takes only {most:,} bytes at once, which can stall a partition."
            fix = _alter(settings, stored, "max.message.bytes=1048588")
            yield Finding("record size", "warn", what, "", fix)


def _acks(stored: Stored) -> int:
    return int(stored.config.get("min.insync.replicas", "1"))


def _alter(settings: Settings, stored: Stored, config: str) -> str:
    login = "" if settings.kafka_protocol == "PLAINTEXT" else " --command-config admin.properties"
    return (
        f"kafka-configs.sh --bootstrap-server {settings.bootstrap}{login} "
        f"--alter --topic {stored.name} --add-config {config}"
    )
