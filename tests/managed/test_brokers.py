"""Brokers that compress, that hide their settings, or that number and fence in another way."""

import secrets

import pytest

from remit import events
from remit.projections.queries.views import Views
from remit.streams.checks import brokers, topic_settings
from remit.streams.kafka import clients, topics
from remit.streams.kafka.admin import Admin
from tests.audit.verbs import cli
from tests.bank import Bank, bank_app
from tests.cluster import eventually, running
from tests.domain.wallet import take
from tests.operating.test_doctor import refund, refuses


async def test_every_codec_is_read_by_clients_subscribers_and_views(settings):
    """Each topic has its own, and every client reads the control topic and the events."""
    codecs = {"commands": "gzip", "events": "lz4", "outbox": "snappy", "control": "zstd"}
    topics.make(
        settings, {t: topics.CONFIG[t] | {"compression.type": c} for t, c in codecs.items()}
    )
    assert Admin(settings).config(settings.topic("events"))["compression.type"] == "lz4"
    by_kafka = settings.model_copy(update={"direct": False})
    roles = ("decider", "outbox", "projector")
    async with (
        running(bank_app(bank := Bank()), by_kafka, roles) as client,
        Views(settings) as views,
    ):
        key = (await refund(client)).key
        [receipt] = await take(client.subscribe(group="mailer", types=[events.Executed]), 1)
        await views.catch_up()
        assert (await views.operation(key)).status == "executed"
    assert (receipt.session, bank.amounts) == ("ticket", [5])


def hiding(monkeypatch, *names):
    config = Admin.config

    def without(*arguments):
        return {name: value for name, value in config(*arguments).items() if name not in names}

    monkeypatch.setattr(Admin, "config", without)


@pytest.mark.parametrize("name", ["retention.ms", "retention.bytes", "cleanup.policy"])
async def test_a_setting_that_the_broker_does_not_report_is_not_called_safe(
    settings, monkeypatch, name
):
    topics.create(settings)
    hiding(monkeypatch, name)
    assert f"events may lose records: its broker does not report {name}." in await refuses(
        settings, "decider"
    )


def replicated(settings, replicas, config):
    found = topic_settings.survey(settings)
    own = {
        t: it._replace(replicas=replicas, in_sync=replicas, config=config(it.config))
        for t, it in found.topics.items()
    }
    judged = topic_settings.judge(found._replace(topics=own, transactions=None), settings)
    return [each for each in judged if each.check == "replication" and ".events" in each.found]


def test_a_quorum_that_is_hidden_fails_and_one_of_every_replica_is_warned_of(settings):
    topics.create(settings)
    [hidden] = replicated(
        settings, 3, lambda it: {k: v for k, v in it.items() if k != "min.insync.replicas"}
    )
    assert (hidden.level, hidden.found.endswith("report min.insync.replicas.")) == ("fail", True)
    [both] = replicated(settings, 2, lambda it: it | {"min.insync.replicas": "2"})
    assert (both.level, "needs all 2 replicas" in both.found) == ("warn", True)
    assert both.command.endswith("min.insync.replicas=1,flush.messages=1")


def topics_of(settings):
    return [
        it
        for it in clients.admin(settings).list_topics(timeout=15).topics
        if it.startswith(settings.namespace)
    ]


async def test_the_probe_passes_on_kafka_and_shows_what_a_hosted_broker_hides(
    settings, monkeypatch
):
    topics.create(settings)
    hiding(monkeypatch, brokers.VERIFICATION)
    assert "--probe" in await cli(settings, "doctor", code=1)
    report = await cli(settings, "doctor", "--probe", "--json")
    assert {"offsets", "fencing"} <= {
        it["check"] for it in report["findings"] if it["level"] == "ok"
    }
    await eventually(lambda: len(topics_of(settings)) == 4)


class Writer:
    def __init__(self, real):
        self.real = real

    def __getattr__(self, name):
        return getattr(self.real, name)


def marking_beginnings(settings, topic, make):
    """The start of a transaction takes an offset, as on Redpanda."""

    class Marking(Writer):
        def begin_transaction(self):
            plain = make(settings)
            plain.produce(topic, b"begin", partition=0)
            plain.flush()
            self.real.begin_transaction()

    return Marking(make(settings, topic))


def fencing_nobody(settings, topic, make):
    """A new writer leaves the old one be."""
    return make(settings, f"{topic}-{secrets.token_hex(4)}")


@pytest.mark.parametrize(
    ("fault", "says"),
    [
        (marking_beginnings, "put a transaction's first append at 1, not 0"),
        (fencing_nobody, "took an append from a replaced writer"),
    ],
)
async def test_no_ledger_is_begun_on_a_cluster_that_fails_the_probe(
    settings, monkeypatch, fault, says
):
    make = clients.producer
    monkeypatch.setattr(clients, "producer", lambda settings, id: fault(settings, id, make))
    printed = await cli(settings, "key", "human:lead", code=1, REMIT_DEV="false")
    assert f"Not making the topics. Kafka at {settings.kafka} {says}" in " ".join(printed.split())
    await eventually(lambda: topics_of(settings) == [])


async def test_redpanda_is_refused_by_name(settings, monkeypatch):
    cluster = Admin.cluster
    monkeypatch.setattr(Admin, "cluster", lambda *it: cluster(*it)._replace(id="redpanda.7d1c"))
    assert "is Redpanda" in await cli(settings, "key", "human:lead", code=1)
    assert topics_of(settings) == []
    topics.create(settings)
    assert "is Redpanda" in await refuses(settings, "decider")
    assert "is Redpanda" in await cli(settings, "doctor", code=1)
