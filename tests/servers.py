"""Real Kafka and Redis, shared by the whole test run: so give each test a namespace of its own.

They are the servers named by REMIT_TEST_KAFKA and REMIT_TEST_REDIS; or else containers, where a
Docker engine answers; or else local processes.
"""

import functools
import os
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import docker
import pytest

from remit.infra.folder import LOOPBACK, remembered_ports
from remit.infra.jars import KAFKA_VERSION
from remit.infra.kafka import LocalKafka
from remit.infra.redis import LocalRedis


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """The bootstrap address of a Kafka cluster."""
    with any_kafka(tmp_path_factory.mktemp("kafka")) as bootstrap:
        yield bootstrap


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory):
    """The URL of a Redis server."""
    with any_redis(tmp_path_factory.mktemp("redis")) as url:
        yield url


def pytest_xdist_setupnodes(config):
    """A parallel run starts the servers once, and names them to its workers."""
    servers = ExitStack()
    config.add_cleanup(servers.close)
    for name, server in ("REMIT_TEST_KAFKA", any_kafka), ("REMIT_TEST_REDIS", any_redis):
        folder = Path(servers.enter_context(TemporaryDirectory(prefix="remit-test-")))
        os.environ[name] = servers.enter_context(server(folder))


@contextmanager
def any_kafka(folder):
    if named := os.environ.get("REMIT_TEST_KAFKA"):
        yield named
    elif docker_answers():
        with kafka_container(folder) as bootstrap:
            yield bootstrap
    else:
        with LocalKafka(folder) as local:
            yield local.bootstrap


@contextmanager
def any_redis(folder):
    if named := os.environ.get("REMIT_TEST_REDIS"):
        yield named
    elif docker_answers():
        with redis_container(folder) as url:
            yield url
    else:
        with LocalRedis(folder) as local:
            yield local.url


@functools.cache
def docker_answers():
    if not (os.environ.get("DOCKER_HOST") or Path("/var/run/docker.sock").exists()):
        return False
    try:
        with closing(docker.from_env(timeout=3)) as engine:
            return engine.ping()
    except (docker.errors.DockerException, OSError):
        return False


@contextmanager
def kafka_container(folder):
    # A broker must advertise its port, so the port is chosen before the container starts.
    port = remembered_ports(folder, ["kafka"])["kafka"]
    properties = {
        "node.id": "1",
        "process.roles": "broker,controller",
        "listeners": "HOST://:9092,INNER://:9094,CONTROLLER://:9093",
        "advertised.listeners": f"HOST://{LOOPBACK}:{port},INNER://localhost:9094",
        "listener.security.protocol.map": "HOST:PLAINTEXT,INNER:PLAINTEXT,CONTROLLER:PLAINTEXT",
        "inter.broker.listener.name": "INNER",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": "1@localhost:9093",
        "log.retention.ms": "-1",
        "auto.create.topics.enable": "false",
        "group.initial.rebalance.delay.ms": "0",
        "group.min.session.timeout.ms": "1000",
        "offsets.topic.replication.factor": "1",
        "transaction.state.log.replication.factor": "1",
        "transaction.state.log.min.isr": "1",
    }
    # Not testcontainers' KafkaContainer, which rejects Apache's image.
    container = published(f"apache/kafka:{KAFKA_VERSION}", 9092, port, "Kafka Server started")
    for name, value in properties.items():
        container.with_env(f"KAFKA_{name.upper().replace('.', '_')}", value)
    with container:
        yield f"{LOOPBACK}:{port}"


@contextmanager
def redis_container(folder):
    port = remembered_ports(folder, ["redis"])["redis"]
    with published("redis:8", 6379, port, "Ready to accept connections"):
        yield f"redis://{LOOPBACK}:{port}/0"


def published(image, inner_port, loopback_port, ready_message):
    from testcontainers.core.container import DockerContainer
    from testcontainers.core.wait_strategies import LogMessageWaitStrategy

    return (
        DockerContainer(image)
        .with_bind_ports(inner_port, (LOOPBACK, loopback_port))
        .waiting_for(LogMessageWaitStrategy(ready_message))
    )
