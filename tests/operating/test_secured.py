"""Every role on a broker and a Redis that want TLS and passwords, with the documented ACLs."""

import asyncio
import re
import ssl
from contextlib import AsyncExitStack

import httpx
import pytest
from aiokafka.errors import TopicAuthorizationFailedError
from confluent_kafka.admin import (
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

import remit
from remit import events
from remit.infra.folder import remembered_ports
from remit.infra.roles import ROLES, run_roles
from remit.schemas.errors import RemitError
from remit.streams.checks.probe import probe
from remit.streams.kafka import clients, decider_group, topics
from remit.streams.kafka.admin import TurnedAway
from remit.streams.settings import Settings
from tests.archive.support import archive, trim
from tests.audit.verbs import cli
from tests.bank import Bank, bank_app
from tests.cluster import ROOT, apply, eventually, fresh_settings, serving
from tests.domain.wallet import take
from tests.secured import SecuredKafka, SecuredRedis, make_certificates
from tests.streams.support import frozen, session_on

COLUMNS = [
    (["READ"], "TOPIC"),
    (["WRITE"], "TOPIC"),
    (["DESCRIBE", "DESCRIBE_CONFIGS"], "TOPIC"),
    (["READ"], "GROUP"),
    (["DESCRIBE"], "GROUP"),
    (["WRITE"], "TRANSACTIONAL_ID"),
]
PAGE = (ROOT / "docs/security.md").read_text()
TABLE = {user: cells.split("|") for user, cells in re.findall(r"(?m)^\| `(\w+)` \|(.*)\|$", PAGE)}


def documented_grants(namespace):
    for user, cells in TABLE.items():
        for (operations, kind), cell in zip(COLUMNS, cells, strict=True):
            for name in re.findall(r"`(.+?)`", cell):
                yield from (
                    (user, may, kind, f"{namespace}.{name.strip('*')}") for may in operations
                )


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with SecuredKafka(tmp_path_factory.mktemp("kafka"), [*TABLE, "stranger", "prober"]) as kafka:
        yield kafka


@pytest.fixture(scope="module")
def user(broker, tmp_path_factory):
    """Call it with a Kafka user's name, for its settings. Only `admin` is in development."""
    with SecuredRedis(folder := tmp_path_factory.mktemp("redis")) as redis:
        shared = fresh_settings(None, redis.url, folder / "home").model_dump()

        def settings_of(name, **more):
            secret = (
                shared["root_secret"] if name in ("admin", "archiver", "decider", "http") else None
            )
            own = {"dev": name == "admin", "unsafe_no_fsync": True, "root_secret": secret}
            return Settings(**shared | broker.login(name) | own | more)

        broker.allow(documented_grants(shared["namespace"]))
        asyncio.run(apply(bank_app(Bank()), settings_of("admin")))
        yield settings_of


async def test_every_role_does_its_work_with_no_more_than_its_documented_acls(user, tmp_path):
    app, port = bank_app(bank := Bank()), remembered_ports(tmp_path, ["http"])["http"]
    worker, support, lead = [
        (await cli(user("admin"), "key", *words, "--json"))["token"]
        for words in (["system:worker"], ["agent:support"], ["human:lead", "--role", "operator"])
    ]
    more = {"outbox": {"key": worker}, "http": {"http_port": port}}
    async with AsyncExitStack() as stack:
        for role in ROLES:
            await stack.enter_async_context(serving(app, user(role, **more.get(role, {})), role))
        async with remit.connect(user("agent", key=support)) as agent, agent.task("t") as run:
            await run.step("refund").call("refund", order_id="A1", cents=7)
            await eventually(lambda: agent.link.bus.has_every_route)
        assert await decider_group.addresses(user("subscriber")) == []  # so it uses the topics
        assert bank.amounts == [7]

        async with remit.connect(user("subscriber")) as reader:
            [receipt] = await take(reader.subscribe(group="mailer", types=[events.Executed]), 1)
        assert receipt.session == "t"

        operator = user("operator", key=lead)
        await cli(operator, "halt")
        assert "refund" in await cli(operator, "show", "t")
        assert (await cli(operator, "doctor", "--json"))["ok"]
        await cli(operator, "export", "--all", "-o", tmp_path / "export")
        headers = {"Authorization": f"Bearer {lead}"}
        async with httpx.AsyncClient(headers=headers, trust_env=False, timeout=60) as http:
            assert (await http.get(f"http://127.0.0.1:{port}/v1/sessions/t")).status_code == 200
            assert (await http.post(f"http://127.0.0.1:{port}/v1/resume", json={})).is_success


async def test_the_archiver_copies_with_its_acls_and_trims_only_once_it_may_delete(broker, user):
    app, admin = bank_app(Bank()), user("admin")
    async with serving(app, admin, "decider"), remit.connect(admin) as client:
        for number in (0, 1):
            async with client.task(session_on(number), agent="support"):
                pass
    archiver = user("archiver", blobs=admin.blobs_url)
    assert await archive(archiver) == []
    assert "needs Delete on that topic" in (await archive(archiver, trim_after_days=0))[0]
    broker.allow(("archiver", "DELETE", "TOPIC", admin.topic(it)) for it in ("commands", "events"))
    await trim(archiver)


@pytest.mark.parametrize("name", sorted(TABLE.keys() - {"decider"}))
async def test_only_a_decider_may_write_decisions_or_orders(user, name):
    settings = user(name)
    async with clients.async_producer(settings) as producer:
        for topic in ("events", "outbox"):
            with pytest.raises(TopicAuthorizationFailedError):
                await producer.send_and_wait(settings.topic(topic), b"forged")


async def test_closing_does_not_wait_for_a_broker_that_is_silent(broker, user, monkeypatch):
    monkeypatch.setattr(asyncio.constants, "SSL_SHUTDOWN_TIMEOUT", 3600)
    async with clients.async_producer(user("agent")) as producer:
        await producer.client.fetch_all_metadata()
        with frozen(broker.brokers[0]):
            await asyncio.wait([closing := asyncio.create_task(producer.stop())], timeout=20)
            has_closed = closing.done()
    assert has_closed


async def refused(settings, kind, why):
    """By both libraries: a role begins with confluent-kafka, and a client with aiokafka."""
    with pytest.raises(kind, match=why) as role:
        await run_roles(bank_app(Bank()), settings, ["projector"], asyncio.Event(), pytest.fail)
    with pytest.raises(kind, match=why) as client:
        async with remit.connect(settings):
            pass
    return f"{role.value} {client.value}"


async def test_a_wrong_password_is_named_and_not_quoted(user):
    mistyped = user("agent", kafka_password="not-the-password")
    assert "not-the-password" not in await refused(mistyped, TurnedAway, "REMIT_KAFKA_PASSWORD")


async def test_a_broker_that_another_authority_signed_is_not_trusted(user, tmp_path):
    other_ca, _ = make_certificates(tmp_path)
    await refused(user("agent", kafka_ca_file=other_ca), TurnedAway, "REMIT_KAFKA_CA_FILE")


async def test_a_user_with_no_acls_is_told_so(user):
    await refused(user("stranger"), RemitError, "ACLs")


def test_the_probe_names_the_acls_that_it_lacks_and_needs_no_others(broker, user):
    [lacking] = probe(settings := user("prober"))
    prefix = f"{settings.namespace}.probe"
    assert (lacking.level, lacking.mend.endswith(prefix)) == ("warn", True)
    on_topics = [("prober", may, "TOPIC", prefix) for may in ("CREATE", "DELETE", "READ", "WRITE")]
    readers = ("prober", "READ", "GROUP", f"{settings.namespace}.readers")  # as every role has
    broker.allow([*on_topics, readers, ("prober", "WRITE", "TRANSACTIONAL_ID", prefix)])
    assert [each.level for each in probe(settings)] == ["ok", "ok"]


async def test_a_certificate_that_only_python_refuses_is_not_blamed_on_the_network(
    user, monkeypatch
):
    context = clients.pythonic(settings := user("agent"))["ssl_context"]
    monkeypatch.setattr(context, "verify_flags", context.verify_flags | ssl.VERIFY_X509_STRICT)
    with pytest.raises(TurnedAway, match="Python does not trust the certificate"):
        async with remit.connect(settings):
            pass


async def test_scram_and_client_certificates_work_in_both_libraries(broker, user):
    admin, scram = clients.admin(user("admin")), ScramMechanism.SCRAM_SHA_512
    login = UserScramCredentialUpsertion("admin", ScramCredentialInfo(scram, 4096), b"scrambled")
    admin.alter_user_scram_credentials([login])["admin"].result()
    await eventually(lambda: admin.describe_user_scram_credentials().result())
    certificate = {"kafka": broker.mutual_bootstrap, "kafka_cert_file": broker.server_file}
    for settings in (
        user("admin", kafka_mechanism="scram-sha-512", kafka_password="scrambled"),
        user("admin", kafka_username=None, kafka_password=None, **certificate),
    ):
        assert topics.describe(settings).partitions == 2
        async with remit.connect(settings) as client:
            assert (await client.governor.control()).applied.app == "bank"


@pytest.mark.parametrize(("right", "wrong"), [("://:", "://:mistyped"), (r"\?.*", "")])
async def test_redis_is_refused_a_wrong_password_and_an_unknown_authority(user, right, wrong):
    settings = user("operator")
    broken = user("operator", redis=re.sub(right, wrong, settings.redis))
    printed = await cli(broken, "doctor", code=1)
    assert re.search(r"FAIL +redis", printed)
    assert not any(secret in printed for secret in settings.secrets())
