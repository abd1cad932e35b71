"""A real Apache Kafka cluster on loopback ports."""

import base64
import json
import logging
import uuid
from collections.abc import Mapping
from pathlib import Path

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

from remit.infra.broker import Broker
from remit.infra.errors import InfraError
from remit.infra.folder import LOOPBACK, remembered_ports
from remit.infra.process import stop_all
from remit.infra.server import LocalServer

_log = logging.getLogger(__name__)
_log.addHandler(logging.NullHandler())

_PROPERTIES = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "log.dirs": "data",
    "log.retention.ms": "-1",
    "auto.create.topics.enable": "false",
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "1000",
    "offsets.topic.num.partitions": "1",
    "transaction.state.log.num.partitions": "1",
    # Sized for a small machine: the cleaner alone would take 128 MB.
    "log.cleaner.dedupe.buffer.size": str(8 * 2**20),
    "num.network.threads": "2",
    "num.io.threads": "4",
    "background.threads": "2",
}
_PROBE = "remit-local-kafka-probe"


class LocalKafka(LocalServer):
    """Keeps its data in `folder`. `properties` override the settings of every broker."""

    def __init__(
        self,
        folder: Path,
        *,
        brokers: int = 1,
        fsync: bool = False,
        properties: Mapping[str, str] | None = None,
    ) -> None:
        if brokers < 1:
            raise ValueError(f"brokers must be 1 or more, not {brokers}")
        super().__init__(folder)
        self.brokers: list[Broker] = []
        self._nodes = range(1, brokers + 1)
        self._fsync = fsync
        self._overrides = dict(properties or {})

    @property
    def bootstrap(self) -> str:
        if not self.brokers:
            raise InfraError("Kafka has not been started. Call start() first.")
        return ",".join(broker.address for broker in self.brokers)

    def check(self) -> None:
        """Raise if a broker has ended without being told to."""
        for broker in self.brokers:
            broker.process.check()

    def _launch(self) -> None:
        cluster_id = self._cluster_id()
        names = [f"{role}-{node}" for node in self._nodes for role in ("broker", "controller")]
        ports = remembered_ports(self.folder, names)
        addresses = {name: f"{LOOPBACK}:{port}" for name, port in ports.items()}
        self.brokers = [Broker(n, addresses[f"broker-{n}"], self.folder) for n in self._nodes]
        for broker in self.brokers:
            broker.prepare(cluster_id, self._properties(broker.node_id, addresses))
        for broker in self.brokers:
            broker.process.start()
        self.brokers[0].process.wait_until(self._serves)

    def _cluster_id(self) -> str:
        file = self.folder / "cluster.json"
        if not file.exists():
            new_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
            draft = file.with_suffix(".new")
            draft.write_text(json.dumps({"id": new_id, "brokers": len(self._nodes)}))
            draft.rename(file)
        cluster = json.loads(file.read_bytes())
        if cluster["brokers"] != len(self._nodes):
            raise InfraError(
                f"{self.folder} was made with brokers={cluster['brokers']}, and cannot be resized. "
                "Start it with that number, or use another folder."
            )
        return str(cluster["id"])

    def _properties(self, node: int, addresses: Mapping[str, str]) -> dict[str, str]:
        controllers = {n: addresses[f"controller-{n}"] for n in self._nodes}
        listeners = f"PLAINTEXT://{addresses[f'broker-{node}']},CONTROLLER://{controllers[node]}"
        replicas, in_sync = ("3", "2") if len(self._nodes) >= 3 else ("1", "1")
        return {
            **_PROPERTIES,
            "node.id": str(node),
            "listeners": listeners,
            "advertised.listeners": listeners,
            # A static quorum keeps addresses out of the data, so ports may change between starts.
            "controller.quorum.voters": ",".join(f"{n}@{at}" for n, at in controllers.items()),
            "default.replication.factor": replicas,
            "min.insync.replicas": in_sync,
            "offsets.topic.replication.factor": replicas,
            "transaction.state.log.replication.factor": replicas,
            "transaction.state.log.min.isr": in_sync,
            "share.coordinator.state.topic.replication.factor": replicas,
            "share.coordinator.state.topic.min.isr": in_sync,
            **({"log.flush.interval.messages": "1"} if self._fsync else {}),
            **self._overrides,
        }

    def _serves(self) -> bool:
        self.check()
        joined = all(broker.has_joined() for broker in self.brokers)
        return joined and _coordinators_answer(self.bootstrap)

    def _shut_down(self) -> None:
        stop_all(broker.process for broker in self.brokers)

    def _kill(self) -> None:
        for broker in self.brokers:
            broker.kill()


def _coordinators_answer(bootstrap: str) -> bool:
    """Kafka makes its group and transaction logs on first use, so be the first to use them."""
    client = {"bootstrap.servers": bootstrap, "logger": _log, "retry.backoff.ms": 20}
    try:
        # Not closed, only dropped: closing would warn that it has no transaction to abort.
        Producer({**client, "transactional.id": _PROBE}).init_transactions(5)
        with Consumer({**client, "group.id": _PROBE}) as consumer:
            consumer.committed([TopicPartition(_PROBE, 0)], timeout=5)
    except KafkaException:
        return False
    return True
