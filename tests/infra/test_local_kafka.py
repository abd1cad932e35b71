import socket
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from confluent_kafka.admin import AdminClient, ConfigResource

from remit.infra.errors import InfraError
from remit.infra.kafka import LocalKafka
from remit.streams.checks import topic_settings as safeguards
from remit.streams.kafka import topics
from tests.cluster import fresh_settings
from tests.infra.support import commit, create_topic, eventually, is_gone, read


def client(kafka):
    return {"bootstrap.servers": kafka.bootstrap, "log_level": 0, "reconnect.backoff.max.ms": 200}


def topic_settings(kafka, topic):
    admin = AdminClient(client(kafka))
    [described] = admin.describe_configs([ConfigResource("topic", topic)]).values()
    return {name: entry.value for name, entry in described.result().items()}


def in_sync_replicas(kafka, topic):
    topics = AdminClient(client(kafka)).list_topics(timeout=60).topics
    return len(topics[topic].partitions[0].isrs)


def test_a_commit_outlives_a_crash_and_a_change_of_port(tmp_path):
    folder = tmp_path / "Zoë's data"
    with LocalKafka(folder, fsync=True) as first:
        create_topic(client(first), "ledger")
        commit(client(first), "ledger", b"kept")
        settings = topic_settings(first, "ledger")
        assert (settings["flush.messages"], settings["retention.ms"]) == ("1", "-1")
        sockets = psutil.Process(first.brokers[0].pid).net_connections()
        listening = [each.laddr for each in sockets if each.status == psutil.CONN_LISTEN]
        assert {address.ip.removeprefix("::ffff:") for address in listening} == {"127.0.0.1"}
        first.kill()

    with (
        socket.create_server(("127.0.0.1", listening[0].port)),
        socket.create_server(("127.0.0.1", listening[1].port)),
        LocalKafka(folder) as second,
    ):
        assert second.bootstrap != first.bootstrap
        assert read(client(second), "ledger", 1) == [b"kept"]
        pid = second.brokers[0].pid
    assert is_gone(pid)

    with pytest.raises(InfraError, match="made with brokers=1"):
        LocalKafka(folder, brokers=3).start()


def test_three_brokers_lose_one_and_take_it_back(tmp_path):
    notice_soon = {"broker.heartbeat.interval.ms": "300", "broker.session.timeout.ms": "3000"}
    with LocalKafka(tmp_path, brokers=3, properties=notice_soon) as kafka:
        for topic in ("__consumer_offsets", "__transaction_state"):
            eventually(lambda topic=topic: in_sync_replicas(kafka, topic) == 3)
            assert topic_settings(kafka, topic)["min.insync.replicas"] == "2"
        create_topic(client(kafka), "ledger")
        commit(client(kafka), "ledger", b"before")
        topics.create(settings := fresh_settings(kafka.bootstrap, "redis://unused", tmp_path))

        kafka.brokers[0].kill()
        with ThreadPoolExecutor(12) as starting_roles:  # each asks a broker of its own choosing
            surveys = starting_roles.map(safeguards.survey, [settings] * 12)
            assert {survey.partitions for survey in surveys} == {settings.partitions}
        commit(client(kafka), "ledger", b"during")
        assert in_sync_replicas(kafka, "ledger") == 2

        kafka.brokers[0].start()
        eventually(lambda: in_sync_replicas(kafka, "ledger") == 3)
        assert read(client(kafka), "ledger", 2) == [b"before", b"during"]


@pytest.mark.parametrize(
    ("name", "value"),
    [("num.io.threads", "many"), ("authorizer.class.name", "no.such.Authorizer")],
)
def test_a_broker_that_cannot_start_says_why(tmp_path, name, value):
    with pytest.raises(InfraError, match=rf"(?s)exited with status 1.*{value}"):
        LocalKafka(tmp_path, properties={name: value}).start()
    assert not list(tmp_path.glob("*.pid"))
