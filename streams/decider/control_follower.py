"""A decider's copy of the control topic."""

import logging
import threading
import time

from confluent_kafka import TopicPartition

from remit.kernel.partition.pardons import pardons_in
from remit.policy.control.state import Control
from remit.streams import control_snapshots, log
from remit.streams.checks.root_secret import casts_doubt, prove_root_secret
from remit.streams.kafka import clients
from remit.streams.settings import Settings

_log = logging.getLogger("remit.decider")


class ControlFollower:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._is_secret_proven = settings, False
        self._keyring, self._topic = settings.keyring(), settings.topic("control")
        self._consumer = clients.consumer(settings, enable_partition_eof=True)
        self._position: int | None = None  # unknown after an error, which may have lost records
        self._asker = clients.consumer(settings)  # its own connection, free of waiting fetches
        self._lock = threading.Lock()
        self._control, self._is_secret_doubted = Control(), False
        self._snapshots, self._has_begun = control_snapshots.Taker(settings), False

    def refresh(self) -> Control:
        """Read to the end of the topic as it is now."""
        with self._lock, clients.as_connection_errors():
            if not self._has_begun:
                self._skip_what_is_folded()
                self._has_begun = True
            asked_s = time.monotonic()
            end = log.end_of(self._asker, self._topic, 0)
            while self._position is None or self._position < end:
                if time.monotonic() > asked_s + 60:
                    raise TimeoutError(f"{self._topic} cannot be read to its end")
                self._read_on()
            self._snapshots.consider(self._control, is_secret_doubted=self._is_secret_doubted)
            return self._control

    def _skip_what_is_folded(self) -> None:
        if found := control_snapshots.resumed(
            self._settings, control_snapshots.root_of(self._keyring)
        ):
            snapshot, _ = found
            if snapshot.is_secret_doubted:
                self._doubt_the_secret()
            self._control = snapshot.control()
            self._snapshots.start_from(self._control)

    def _doubt_the_secret(self) -> None:
        """A decider may start before the namespace has a secret, and so have the wrong one."""
        self._is_secret_doubted = True
        self._is_secret_proven = self._is_secret_proven or prove_root_secret(self._settings)

    def _read_on(self) -> None:
        where = TopicPartition(self._topic, 0, self._control.offset + 1)
        if self._position is None:
            self._consumer.assign([where])
        self._position = None
        for record in log.take(self._consumer, 0.1):
            if casts_doubt(record, self._keyring.at(self._control.secret.number)):
                self._doubt_the_secret()
            self._control = self._control.after(record, self._keyring)
            self._snapshots.note(record)
            void = self._control.voids.get(record.offset)
            if void and not any(pardons_in([record], None)):
                _log.warning("Control record %d is void: %s", record.offset, void)
        # Not the last record's offset: a stranger's transaction would leave a marker after it.
        self._position = max(self._consumer.position([where])[0].offset, self._control.offset + 1)

    def close(self) -> None:
        with self._lock:
            self._consumer.close()
            self._asker.close()
