"""A stock `read_committed` consumer, which follows the events topic through every fault."""

import hashlib
import threading
from collections import Counter
from contextlib import closing, contextmanager

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from remit.schemas.codec import decode
from remit.schemas.envelopes import Decision


class Subscriber:
    """It has none of Remit's settings or checks, so it sees what anyone else's would."""

    def __init__(self):
        self.heard = Counter()  # decisions, by partition
        self.complaints = []
        self._chains = {}  # each session's last sequence number and hash

    @contextmanager
    def following(self, bootstrap, topic, partitions):
        config = {"bootstrap.servers": bootstrap, "group.id": "stock", "log_level": 0}
        config |= {"isolation.level": "read_committed", "enable.auto.commit": False}
        stop = threading.Event()
        with closing(Consumer(config)) as consumer:
            consumer.assign([TopicPartition(topic, n, OFFSET_BEGINNING) for n in range(partitions)])
            (thread := threading.Thread(target=self._read, args=(consumer, stop))).start()
            try:
                yield self
            finally:
                stop.set()
                thread.join()

    def _read(self, consumer, stop):
        while not stop.is_set():
            for message in consumer.consume(500, 0.5):
                if not message.error():
                    self._check(message.partition(), message.value())

    def _check(self, partition, value):
        decision = decode(value, Decision)
        sequence, previous = self._chains.get(decision.session, (0, decision.previous_hash))
        expected = self.heard[partition], sequence + 1, previous
        if (decision.index, decision.sequence, decision.previous_hash) != expected:
            self.complaints.append(
                f"Decision {decision.index} of partition {partition} came out of turn."
            )
        self.heard[partition] = decision.index + 1
        self._chains[decision.session] = decision.sequence, hashlib.sha256(value).digest()
