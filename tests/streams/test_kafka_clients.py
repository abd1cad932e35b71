"""What Remit relies on in confluent-kafka and aiokafka, where their defaults would mislead."""

import asyncio
import gc
import socket
import subprocess
import sys
import weakref
from contextlib import closing, suppress
from unittest import mock

import pytest
from aiokafka import AIOKafkaClient
from confluent_kafka import KafkaError, KafkaException

from remit.infra import startup_checks
from remit.schemas.errors import RemitError
from remit.schemas.partitions import partition_of
from remit.streams import log
from remit.streams.decider.control_follower import ControlFollower
from remit.streams.kafka import clients, decider_group, topics
from remit.streams.kafka.admin import Admin
from remit.streams.link.kafka_bus import KafkaBus
from tests.cluster import eventually


@pytest.fixture
def begin(settings):
    """Opens a transaction that has written these values to partition 0."""
    topics.create(settings)

    def begin(*values, topic="events"):
        producer = clients.producer(settings, f"{settings.namespace}.writer")
        producer.init_transactions(30)
        producer.begin_transaction()
        for value in values:
            producer.produce(settings.topic(topic), value, partition=0)
        producer.flush(30)
        return producer

    return begin


async def test_both_libraries_place_a_session_where_the_decider_expects_it(settings):
    topics.create(settings)
    native, names = clients.producer(settings), [f"Zoë-{n}".encode() for n in range(20)]
    async with clients.async_producer(settings) as pythonic:
        for name in names:
            native.produce(settings.topic("commands"), b"", name)
            await pythonic.send_and_wait(settings.topic("commands"), b"", name)
    native.flush(30)
    placed = [(each.key, each.partition) for each in log.everything(settings, "commands")]
    assert sorted(placed) == sorted((name, partition_of(name.decode(), 2)) for name in names * 2)


def test_an_open_transaction_is_before_the_end_so_that_a_reader_waits_for_it(settings, begin):
    producer = begin(b"a", b"b")
    assert log.ends(settings, "events", [0]) == {0: 2}
    producer.abort_transaction(30)


def test_a_new_owner_fences_the_old_and_a_read_ends_on_markers_and_aborted_records(settings, begin):
    begin(b"kept").commit_transaction(30)
    old = begin(b"aborted")
    begin()
    with pytest.raises(KafkaException) as refusal:
        old.commit_transaction(30)
    assert refusal.value.args[0].code() == KafkaError._FENCED
    assert log.ends(settings, "events", [0]) == {0: 4}
    assert [each.value for each in log.everything(settings)] == [b"kept"]


async def test_a_client_hears_only_commits_and_outlives_a_listener_that_raises(settings, begin):
    heard = []
    async with KafkaBus(settings) as bus:
        bus.listen(lambda record: heard.append(record.value))
        bus.listen(lambda _: 1 / 0)
        await asyncio.to_thread(lambda: begin(b"aborted").abort_transaction(30))
        await asyncio.to_thread(lambda: begin(b"one", b"two").commit_transaction(30))
        await eventually(lambda: b"two" in heard)
    assert heard == [b"one", b"two"]


def test_the_control_topic_is_read_whole_past_an_error_and_a_marker(settings, begin, monkeypatch):
    begin(b"void", topic="control").commit_transaction(30)
    take = log.take

    def lose_a_batch(*args):
        if take(*args):
            monkeypatch.setattr(log, "take", take)
            raise KafkaException(KafkaError(KafkaError._TRANSPORT))
        return []

    monkeypatch.setattr(log, "take", lose_a_batch)
    with closing(ControlFollower(settings)) as follower:
        while log.take is not take:
            with suppress(ConnectionError):
                follower.refresh()
        assert list(follower.refresh().voids) == [0]


async def test_a_reader_closes_quietly_while_a_fetch_waits_to_be_retried(settings):
    async with clients.async_consumer(settings) as reader:
        reader._fetcher._pending_tasks.add(backing_off := asyncio.create_task(asyncio.sleep(60)))
    assert backing_off.cancelled()
    assert not any(each.connected() for each in reader._client._conns.values())


def test_the_end_of_a_partition_is_found_while_it_changes_leader():
    consumer = mock.Mock()
    moved = KafkaException(KafkaError(KafkaError.NOT_LEADER_FOR_PARTITION))
    consumer.get_watermark_offsets.side_effect = [moved, (0, 7)]
    assert log.end_of(consumer, "events", 0) == 7


def test_the_end_of_a_partition_is_asked_again_when_a_dead_broker_keeps_silent(monkeypatch):
    now_s = [0]

    def silent_until_the_leader_is_looked_up(_, timeout):
        now_s[0] += timeout + 0.01
        return (0, 7) if consumer.list_topics.called else None

    consumer = mock.Mock()
    consumer.get_watermark_offsets.side_effect = silent_until_the_leader_is_looked_up
    monkeypatch.setattr(log, "time", mock.Mock(monotonic=lambda: now_s[0]))
    assert log.end_of(consumer, "events", 0) == 7


def test_a_role_that_loses_kafka_as_it_starts_says_so_in_one_line(settings, monkeypatch):
    silence = mock.Mock(side_effect=KafkaException(KafkaError(KafkaError._TIMED_OUT)))
    monkeypatch.setattr(startup_checks, "PROOFS", [silence])
    with pytest.raises(RemitError, match="from Kafka: Local: Timed out"):
        startup_checks.require_proofs(settings, ["outbox"])


async def read_nothing(settings):
    async with clients.async_consumer(settings):
        pass


async def send_nothing(settings):
    async with clients.async_producer(settings):
        pass


@pytest.mark.parametrize("work", [decider_group.addresses, read_nothing, send_nothing])
async def test_a_task_that_is_cancelled_as_it_closes_a_client_ends(settings, monkeypatch, work):
    close = AIOKafkaClient.close

    async def cancelled_meanwhile(client):
        asyncio.current_task().cancel()
        await close(client)

    monkeypatch.setattr(AIOKafkaClient, "close", cancelled_meanwhile)
    await asyncio.wait([task := asyncio.create_task(work(settings))])
    assert task.cancelled()


def test_a_request_that_fails_leaves_no_client_for_the_garbage_collector(settings, request):
    gc.disable()
    request.addfinalizer(gc.enable)
    admin = Admin(settings)
    client = weakref.ref(admin.client)
    with suppress(KafkaException):
        admin.shape(settings.topic("events"))
        pytest.fail("The topic should not exist.")
    del admin
    assert client() is None


# Each leaves a client in a reference cycle, and collects garbage on that client's own thread.
COLLECTING = """
import gc, sys, threading, time
from concurrent.futures import Future
import psutil
from remit.streams.kafka import bearers, clients, tokens
from remit.streams.settings import Settings

kind, bootstrap, token_file = sys.argv[1:]
dropped, collected, threads = threading.Event(), threading.Event(), psutil.Process().num_threads

def collect(*_):
    if dropped.is_set():
        gc.collect()
        collected.set()
    (fetched := Future()).set_result(tokens.Token("any", time.time() + 1))
    return fetched

gc.disable()
before = threads()
if kind == "answer":
    cycle = [clients.admin(Settings(kafka=bootstrap))]
    cycle[0].describe_cluster(request_timeout=1).add_done_callback(collect)
else:
    bearers._fetchers.submit = collect
    login = {"kafka_mechanism": "OAUTHBEARER", "kafka_token_file": token_file}
    cycle = [getattr(clients, kind)(Settings(kafka=bootstrap, **login))]
    for thread in threading.enumerate():
        if thread.name == "remit-kafka-login":
            thread.join()
cycle.append(cycle)
del cycle
dropped.set()
collected.wait()
while threads() > before:
    time.sleep(0.1)
for module in sys, threading, clients:
    module.kept_until_exit = clients.admin(Settings(kafka=bootstrap))
"""


@pytest.mark.parametrize("kind", ["answer", "admin", "producer", "consumer"])
def test_a_client_that_is_collected_on_its_own_thread_is_freed_and_the_process_lives(
    kind, tmp_path
):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        bootstrap = f"127.0.0.1:{silent.getsockname()[1]}"
        command = [sys.executable, "-P", "-c", COLLECTING, kind, bootstrap, tmp_path / "token"]
        ran = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (ran.returncode, ran.stderr) == (0, "")
