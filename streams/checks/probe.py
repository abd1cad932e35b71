"""Trying, on the cluster in hand, what a decider takes for granted of Kafka.

A broker can speak Kafka's protocol and still number or fence appends in another way. So this acts
out a takeover, with the decider's own client, on a topic that it makes and then deletes.
"""

import asyncio
import secrets
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from aiokafka import AIOKafkaClient, errors, structs
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.protocol.transaction import InitProducerIdRequest
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from confluent_kafka import IsolationLevel, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import NewTopic, OffsetSpec  # type: ignore[attr-defined]

from remit.streams import log
from remit.streams.checks.findings import Finding
from remit.streams.kafka import clients
from remit.streams.kafka.admin import TIMEOUT_S, Admin
from remit.streams.settings import Settings

_FORBIDDEN = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
)
_FENCED = ("_FENCED", "PRODUCER_FENCED", "INVALID_PRODUCER_EPOCH")
_TRANSACTIONS = 1  # the kind of coordinator
_OFFSETS = "Each append landed where expected, and a commit or an abort took one offset."
_FENCING = "A replaced writer was refused, and so was an append outside its transaction."


class Disproved(Exception):
    def __init__(self, check: str, what: str) -> None:
        super().__init__(what)
        self.check = check


def probe(settings: Settings) -> list[Finding]:
    admin = Admin(settings)
    cluster = f"{admin.cluster().product} at {settings.bootstrap}"
    try:
        with _scratch_topic(settings, admin) as topic:
            _take_over(_Partition(settings, admin, topic))
            asyncio.run(_append_astray(settings, topic))
    except Disproved as error:
        mend = "Remit cannot keep its ledger there. Use Apache Kafka 3.6 or later, as it comes."
        return [Finding(error.check, "fail", f"{cluster} {error}.", mend)]
    except (KafkaException, errors.KafkaError) as error:
        cause = error.args[0] if isinstance(error, KafkaException) else None
        if cause and cause.code() in _FORBIDDEN:
            mend = (
                "Beside an operator's ACLs, allow it Create, Delete, Read and Write on the topics, "
                "and Write on the transactional ids, "
                f"that begin with {settings.namespace}.probe"
            )
            return [Finding("fencing", "warn", "This Kafka user may not run the probe.", mend)]
        what = f"{cluster} did not finish the probe: {cause.str() if cause else error}"
        return [Finding("fencing", "fail", what, "Check that it has transactions, and try again.")]
    return [Finding("offsets", "ok", _OFFSETS), Finding("fencing", "ok", _FENCING)]


@contextmanager
def _scratch_topic(settings: Settings, admin: Admin) -> Iterator[str]:
    """Its name is new each time, so that two probes cannot fence each other."""
    name = f"{settings.namespace}.probe-{secrets.token_hex(4)}"
    topic = NewTopic(name, 1, min(3, admin.brokers()))
    admin.client.create_topics([topic], request_timeout=TIMEOUT_S)[name].result()
    try:
        yield name
    finally:
        with suppress(KafkaException):
            admin.client.delete_topics([name], request_timeout=TIMEOUT_S)[name].result()


class _Partition:
    def __init__(self, settings: Settings, admin: Admin, topic: str) -> None:
        self._settings, self._admin, self._topic = settings, admin, topic

    def new_writer(self) -> Producer:
        writer = clients.producer(self._settings, self._topic)
        writer.init_transactions(TIMEOUT_S)
        return writer

    def append(self, writer: Producer) -> int:
        fates: list[Any] = []
        writer.produce(self._topic, b"probe", partition=0, on_delivery=lambda *it: fates.extend(it))
        try:
            writer.flush(TIMEOUT_S)
        except SystemError as error:  # how it reports being fenced while it calls back
            raise error.__cause__ or error from None
        if not fates or fates[0]:
            raise KafkaException(fates[0] if fates else KafkaError(KafkaError._TIMED_OUT))
        return int(fates[1].offset())

    def expect_append(self, writer: Producer, offset: int) -> None:
        writer.begin_transaction()
        if (landed := self.append(writer)) != offset:
            raise Disproved(
                "offsets", f"put a transaction's first append at {landed}, not {offset}"
            )

    def expect_refusal(self, writer: Producer, state: str) -> None:
        try:
            self.append(writer)
        except KafkaException as error:
            if error.args[0].name() not in _FENCED:
                raise
        else:
            raise Disproved("fencing", f"took an append from a replaced writer {state}")

    def expect_end(self, offset: int) -> None:
        """A new owner asks once, as soon as it has fenced the old."""
        where = TopicPartition(self._topic, 0)
        end = self._admin.ask(
            lambda it, wait_s: it.list_offsets(
                {where: OffsetSpec.latest()},  # type: ignore[no-untyped-call]
                isolation_level=IsolationLevel.READ_UNCOMMITTED,
                request_timeout=wait_s,
            )[where]
        ).offset
        if end != offset:
            raise Disproved(
                "offsets", f"said after a takeover that the log ends at {end}, not {offset}"
            )

    def expect_records(self, offsets: list[int], end: int, *, committed: bool) -> None:
        found, give_up_s = list[int](), time.monotonic() + TIMEOUT_S
        with closing(log.reader(self._settings, committed=committed)) as reader:
            for batch in log.read_with(reader, self._topic, {0: 0}, {0: end}):
                found += [record.offset for record in batch]
                if time.monotonic() > give_up_s:
                    raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
        if found != offsets:
            level = "read_committed" if committed else "read_uncommitted"
            raise Disproved("offsets", f"gave a {level} reader offsets {found}, not {offsets}")


def _take_over(partition: _Partition) -> None:
    """The log should come to hold: append, commit, append, abort, append, commit."""
    first = partition.new_writer()
    partition.expect_append(first, 0)
    first.commit_transaction(TIMEOUT_S)
    partition.expect_append(first, 2)

    second = partition.new_writer()
    partition.expect_refusal(first, "whose transaction was open")
    partition.expect_end(4)
    partition.expect_append(second, 4)
    second.commit_transaction(TIMEOUT_S)

    partition.new_writer()
    second.begin_transaction()
    partition.expect_refusal(second, "that began a new transaction")
    partition.expect_records([0, 4], 6, committed=True)
    partition.expect_records([0, 2, 4], 6, committed=False)  # or the tail could not roll forward


async def _append_astray(settings: Settings, topic: str) -> None:
    """What an append that was held up on the network looks like. No producer would send it."""
    client = AIOKafkaClient(**clients.pythonic(settings), request_timeout_ms=TIMEOUT_S * 1000)
    try:
        await client.bootstrap()
        await client.add_topic(topic)
        coordinator = await client.coordinator_lookup(_TRANSACTIONS, topic)
        given = await client.send(coordinator, InitProducerIdRequest(topic, TIMEOUT_S * 1000))
        if given.error_code:
            raise errors.for_code(given.error_code)()
        batch = DefaultRecordBatchBuilder(2, 0, 1, given.producer_id, given.producer_epoch, 0, 1024)
        batch.append(0, None, None, b"probe", [])
        append = ProduceRequest(topic, -1, TIMEOUT_S * 1000, [(topic, [(0, bytes(batch.build()))])])
        answer = await client.send(
            client.cluster.leader_for_partition(structs.TopicPartition(topic, 0)), append
        )
    finally:
        await client.close()
    code = answer.topics[0][1][0][1]
    if code == 0:
        raise Disproved("fencing", "took an append for a transaction that was not open")
    if code != errors.InvalidTxnState.errno:
        raise errors.for_code(code)()
