"""The one fenced writer of a partition: take over, then decide and commit until told to stop."""

import logging
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

from confluent_kafka import KafkaError, KafkaException, Message, Producer, TopicPartition

from remit.kernel.drafting.opened import Unreadable
from remit.kernel.partition.ledger import BrokenLedger, Ledger
from remit.kernel.partition.ports import wall_clock
from remit.kernel.partition.turns import Batch, Partition
from remit.kernel.tools import DomainTools
from remit.schemas.envelopes import Record
from remit.schemas.errors import RemitError
from remit.schemas.keys import HEADER
from remit.streams import log
from remit.streams.decider.blob_reads import ImpatientVault
from remit.streams.decider.control_follower import ControlFollower
from remit.streams.decider.pacing import Pace
from remit.streams.decider.sealing import sealing
from remit.streams.decider.snapshot_taker import Snapshotter
from remit.streams.decider.snapshots import Snapshots
from remit.streams.decider.sqlite_store import SqliteStore, state_version
from remit.streams.instrumentation import meter
from remit.streams.kafka import clients
from remit.streams.kafka.topics import Layout
from remit.streams.pardons import PardonedHashes
from remit.streams.settings import Settings

_log = logging.getLogger("remit.decider")

COMMANDS_PER_TURN = 500
_KAFKA_TIMEOUT_S = 15
_IDLE_S = 0.5
_TIMERS_WAIT_AT_MOST_S = 5.0
_LAST_TURNS_S = 1.0


class Overtaken(Exception):
    """The events partition holds something that this owner has not read."""


@dataclass(frozen=True)
class Shared:
    """What the owners in one process have in common."""

    settings: Settings
    layout: Layout
    follower: ControlFollower
    relay: Producer  # for commands to other sessions; a lost one is resent by its timer
    handlers: DomainTools | None = None
    # Threads that take turns run faster than threads that trade the GIL at every SQLite call.
    deciding: threading.Lock = field(default_factory=threading.Lock)

    @cached_property
    def vault(self) -> ImpatientVault:
        return ImpatientVault(self.settings.vault().blobs)


class Owner(threading.Thread):
    def __init__(self, number: int, shared: Shared) -> None:
        super().__init__(name=f"partition-{number}", daemon=True)
        self.number, self._shared, self._settings = number, shared, shared.settings
        self.stopping = threading.Event()
        self.is_serving = False
        self.failure: RemitError | None = None
        self.next_command: int | None = None  # the first that is not yet answered
        self._next_offset = 0  # where its next decision must land
        self._finish_by_s = 0.0
        self._snapshots = Snapshots(shared.settings, shared.layout.events_id, number)
        self._trusts_snapshots = True

    def finish(self) -> None:
        """Stop, but first answer what is waiting: it may be a worker's last reports."""
        self._finish_by_s = time.monotonic() + _LAST_TURNS_S
        self.stopping.set()

    def run(self) -> None:
        while not self.stopping.is_set():
            try:
                with ExitStack() as stack:
                    self._own(stack)
            except (BrokenLedger, log.LostRecords) as failure:
                _log.critical("%s", failure)
                self.failure = failure
                return
            except Exception as error:
                # The last commit may or may not have happened. Only the log knows, so ask it.
                is_usual = isinstance(error, KafkaException | TimeoutError | Overtaken | Unreadable)
                _log.warning(
                    "Partition %d starts over: %s", self.number, error, exc_info=not is_usual
                )
                if meter.installed:
                    meter.installed.started_over()
                # If it was fenced, this gives the group time to say that it lost the partition.
                self.stopping.wait(1)
            finally:
                self.is_serving = False

    @property
    def _path(self) -> Path:
        topic_id = quote(self._shared.layout.events_id, safe="")
        return self._settings.home / "decider" / f"{topic_id}-{state_version()}-{self.number}.db"

    def _own(self, stack: ExitStack) -> None:
        settings, number = self._settings, self.number
        producer = clients.producer(settings, f"{settings.namespace}.decider.{number}")
        stack.callback(producer.purge)
        with ThreadPoolExecutor(1) as aside:
            # It fences the last owner and ends its work, which can take Kafka a second.
            fenced = aside.submit(producer.init_transactions, _KAFKA_TIMEOUT_S)
            store = stack.enter_context(closing(SqliteStore(self._path)))
            if self._trusts_snapshots:
                self._snapshots.load_into(store)
            fenced.result()
        ledger = Ledger(number, settings.keyring(), store, store.position)
        try:
            if self._restore(ledger, store):
                self._serve(stack, producer, ledger, store)
        except sqlite3.DatabaseError:
            store.discard()
            self._trusts_snapshots, self._snapshots.covered = False, 0  # they copy that file
            raise

    def _serve(
        self, stack: ExitStack, producer: Producer, ledger: Ledger, store: SqliteStore
    ) -> None:
        settings, shared, number = self._settings, self._shared, self.number
        if shared.follower.refresh().offset < ledger.position.control_offset:
            raise BrokenLedger(f"Partition {number} has obeyed control records that are now gone.")

        partition = Partition(
            ledger,
            shared.layout.partitions,
            shared.vault,
            shared.follower.refresh,
            shared.handlers,
        )
        commands = stack.enter_context(closing(clients.consumer(settings)))
        topic = settings.topic("commands")
        backlog_end = log.ends(settings, "commands", [number])[number]
        commands.assign([TopicPartition(topic, number, ledger.position.next_command)])
        stack.enter_context(sealing(settings, number, lambda: store.position))
        snapshotter = Snapshotter(self._snapshots, store, settings.snapshot_every_s)
        stack.callback(snapshotter.close)
        self.is_serving, self.next_command = True, ledger.position.next_command
        _log.info("Serving partition %d from decision %d", number, ledger.position.index)

        timers_by_s = time.monotonic() + _TIMERS_WAIT_AT_MOST_S
        records: list[Record] = []
        unread: list[Record] = []
        pace = Pace()
        while not self.stopping.is_set() or (records and time.monotonic() < self._finish_by_s):
            if not unread and len(records) < COMMANDS_PER_TURN:
                time.sleep(pace.before_reading_s(time.monotonic()))
            wait_s = 0 if partition.has_nudges else (store.next_due_ms - wall_clock()) / 1000
            wait_s = min(max(wait_s, 0.001), _IDLE_S)
            records = unread or log.take(commands, wait_s, COMMANDS_PER_TURN)
            # Reports that are already queued should be read before their deadlines are called.
            is_behind = (
                bool(unread)
                or len(records) == COMMANDS_PER_TURN
                or ledger.position.next_command < backlog_end
            )
            if timers := not is_behind or time.monotonic() > timers_by_s:
                timers_by_s, backlog_end = time.monotonic() + _TIMERS_WAIT_AT_MOST_S, 0
            control = shared.follower.fresh()
            with shared.deciding:
                batch = partition.turn(records, control, wall_clock(), timers=timers)
            offset, unread = store.log_offset, batch.unread
            if batch.decisions:
                time.sleep(pace.before_committing_s(time.monotonic()))
                began_s, offset = time.monotonic(), self._commit(producer, batch)
                pace.committed(len(batch.decisions), began_s, ended_s := time.monotonic())
                if meter.installed:
                    wait = (wall_clock() - records[0].appended_ms) / 1000 if records else None
                    meter.installed.committed(len(batch.decisions), ended_s - began_s, wait)
            self.next_command = ledger.position.next_command
            with shared.deciding:
                store.committed(ledger.position, offset, _size(batch.decisions))
            for record in batch.commands:
                with suppress(BufferError):  # the relay is full
                    _produce(shared.relay, topic, record)
            snapshotter.consider()
        store.flush()

    def _restore(self, ledger: Ledger, store: SqliteStore) -> bool:
        number, pardoned = self.number, PardonedHashes(self._settings)
        # The committed end could be held back by someone's open transaction, and hide decisions.
        end = log.ends(self._settings, "events", [number], committed=False)
        self._next_offset = end[number]
        if end[number] < store.log_offset:
            raise BrokenLedger(
                f"Partition {number} of the events topic is shorter than this decider has seen it. "
                "Kafka has lost committed decisions, so writes could be sent again."
            )
        for records in log.read(self._settings, "events", {number: store.log_offset}, end):
            if self.stopping.is_set():
                return False
            if records:
                with self._shared.deciding:
                    for record in records:
                        ledger.restore(record, pardoned)
                    store.committed(ledger.position, records[-1].offset + 1, _size(records))
                    store.shed()
        return True

    def _commit(self, producer: Producer, batch: Batch) -> int:
        """Return the offset that follows the batch. Any error means that its fate is unknown."""
        fates: list[KafkaError | int | None] = []

        def delivered(error: KafkaError | None, message: Message) -> None:
            fates.append(error or message.offset())

        events, outbox = self._settings.topic("events"), self._settings.topic("outbox")
        producer.begin_transaction()
        for record in batch.decisions[:-1]:
            _produce(producer, events, record)
        _produce(producer, events, batch.decisions[-1], on_delivery=delivered)
        for record in batch.orders:
            _produce(producer, outbox, record)
        try:
            producer.flush(_KAFKA_TIMEOUT_S)
        except SystemError as error:  # how it reports being fenced while it calls `delivered`
            raise error.__cause__ or error from None
        landed = fates[0] if fates else KafkaError(KafkaError._TIMED_OUT)
        if isinstance(landed, KafkaError):
            raise KafkaException(landed)
        # A deposed broker can understate the log's end, and a stranger can write to it. Either
        # way the batch would not follow the last decision, so it is left to be aborted.
        after = self._next_offset + len(batch.decisions)
        if landed != after - 1:
            raise Overtaken(f"its batch should end at offset {after - 1}, not {landed}")
        producer.commit_transaction(_KAFKA_TIMEOUT_S)
        self._next_offset = after + 1  # the commit marker takes one
        return after


def _produce(producer: Producer, topic: str, record: Record, **more: object) -> None:
    headers = [(HEADER, record.signature)]
    producer.produce(topic, record.value, record.key, record.partition, headers=headers, **more)  # type: ignore[arg-type]


def _size(records: list[Record]) -> int:
    return sum(len(record.value) for record in records)
