"""Each fault is made on a real server, found, and mended with the remedy that was printed."""

import asyncio
import shlex
import time

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource
from redis import Redis

from remit.infra import doctor
from remit.infra.folder import remembered_ports
from remit.infra.kafka import LocalKafka
from remit.infra.redis import LocalRedis
from remit.infra.roles import ROLES, run_roles
from remit.infra.route_checks import check_routes
from remit.projections.queries.views import InboxItem, Views
from remit.streams.checks import brokers, log_health, topic_settings
from remit.streams.kafka import clients, topics
from remit.streams.kafka.admin import Admin
from tests.audit.verbs import cli
from tests.bank import Bank, bank_app
from tests.cluster import apply, eventually, fresh_settings, running, serving
from tests.projections.support import ledger_app

WITH_VIEWS = ("decider", "outbox", "projector")
HOUR_MS = 3_600_000


def alter(settings, topic, config):
    pairs = (pair.split("=") for pair in config.split(","))
    entries = [ConfigEntry(*pair, incremental_operation=AlterConfigOpType.SET) for pair in pairs]
    admin, resource = (
        clients.admin(settings),
        ConfigResource("topic", topic, incremental_configs=entries),
    )
    admin.incremental_alter_configs([resource])[resource].result()


def follow(settings, finding):
    """What kafka-configs.sh does with the printed options."""
    words = shlex.split(finding.command)
    assert words[:5] == [
        "kafka-configs.sh",
        "--bootstrap-server",
        settings.kafka,
        "--alter",
        "--topic",
    ]
    assert words[6] == "--add-config"
    alter(settings, words[5], words[7])


async def troubles(settings, check):
    """Leaving out the transaction log, which is the cluster's."""
    found = (each for each in await doctor.examine(settings) if each.check == check)
    own = (each for each in found if topic_settings.TRANSACTION_LOG not in each.found)
    return [each for each in own if each.level in ("warn", "fail")]


async def clears(settings, check):
    async def is_clear():
        return not await troubles(settings, check)

    await eventually(is_clear)


async def refuses(settings, *roles):
    for role in roles:
        with pytest.raises(topic_settings.Unsafe) as refusal:
            await run_roles(bank_app(Bank()), settings, [role], asyncio.Event(), pytest.fail)
    return str(refusal.value)


async def break_and_mend(settings, topic, config, check, level):
    alter(settings, settings.topic(topic), config)
    [finding] = await eventually(lambda: troubles(settings, check))
    assert (finding.level, finding.found.split()[0]) == (level, settings.topic(topic))
    if level == "fail":
        assert finding.command in await refuses(settings, *ROLES)
    else:
        topic_settings.refuse([finding], settings)
    follow(settings, finding)
    await clears(settings, check)


async def refund(client, ticket="ticket"):
    async with client.task(ticket, agent="support") as run:
        return await run.step("refund").submit("refund", order_id="A1", cents=5)


async def test_a_sound_deployment_passes_every_check(settings):
    async with running(bank_app(Bank()), settings, WITH_VIEWS) as client, Views(settings) as views:
        await refund(client)
        await views.catch_up("sessions", "operations", "inbox")
        report = await cli(settings, "doctor", "--json")
        assert "WARN  replication" in await cli(settings, "doctor", "--strict", code=1)
    passed = {each["check"] for each in report["findings"] if each["level"] == "ok"}
    assert passed == {
        "format",
        "root secret",
        "blob store",
        "transactions",
        "direct route",
        *("deciders", "disk"),
        *("retention", "compaction", "partitions", "clocks", "eviction", "views", "operations"),
    }


def test_a_broker_that_does_not_verify_appends_fails():
    on, off = ({brokers.VERIFICATION: word} for word in ("true", "false"))
    found = brokers.verification({1: on, 2: off, 3: {}})
    assert (found.level, found.found[:11]) == ("fail", "Broker 2, 3")


async def test_a_decider_that_cannot_be_dialled_is_named(settings, tmp_path):
    url = f"ws://127.0.0.1:{remembered_ports(tmp_path, ['closed'])['closed']}"
    async with running(
        bank_app(Bank()), settings.model_copy(update={"direct_url": url}), ["decider"]
    ):
        (found,) = await check_routes(settings)
    assert (found.level, url in found.found) == ("warn", True)


@pytest.mark.parametrize(
    ("topic", "config", "check", "level"),
    [
        ("events", "retention.ms=604800000", "retention", "fail"),
        ("control", "retention.bytes=1000000", "retention", "fail"),
        ("commands", "retention.ms=604800000", "retention", "warn"),
        ("events", "cleanup.policy=compact", "compaction", "fail"),
        ("outbox", "cleanup.policy=compact", "compaction", "warn"),
        ("control", "message.timestamp.type=CreateTime", "timestamps", "warn"),
    ],
)
async def test_a_topics_setting_is_found_and_mended(settings, topic, config, check, level):
    await apply(bank_app(Bank()), settings)
    await break_and_mend(settings, topic, config, check, level)


async def test_one_broker_must_fsync_unless_that_is_waived(settings):
    await apply(app := bank_app(Bank()), settings)
    real = settings.model_copy(update={"dev": False})
    alter(real, real.topic("events"), "flush.messages=1000")
    await eventually(lambda: troubles(real, "replication"))
    assert "one copy and no fsync" in await refuses(real, "decider")
    async with serving(app, real.model_copy(update={"unsafe_no_fsync": True}), "decider"):
        pass
    for finding in await troubles(real, "replication"):
        follow(real, finding)
    await clears(real, "replication")


async def test_replicas_that_could_lose_a_commit_are_found(tmp_path, redis_url, monkeypatch):
    with LocalKafka(tmp_path / "kafka", brokers=3) as three:
        settings = fresh_settings(three.bootstrap, redis_url, tmp_path / "home")
        await apply(bank_app(Bank()), settings)
        await clears(settings, "replication")
        for config in ("min.insync.replicas=1", "unclean.leader.election.enable=true"):
            await break_and_mend(settings, "events", config, "replication", "fail")
        pair = fresh_settings(three.bootstrap, redis_url, tmp_path / "pair", partitions=3)
        with monkeypatch.context() as two_brokers:  # the third node keeps the controllers' quorum
            two_brokers.setattr(Admin, "brokers", lambda _: 2)
            topics.create(pair)
        [few] = await troubles(pair, "replication")
        assert (few.level, "only two copies" in few.found) == ("warn", True)
        await asyncio.to_thread(three.brokers[2].stop)
        async with clients.async_producer(pair) as producer:
            for number in range(3):
                await producer.send_and_wait(pair.topic("outbox"), b"goes on", partition=number)
        first, *_ = await eventually(lambda: troubles(settings, "replication"))
        assert (first.level, "2 of 3 replicas in sync" in first.found) == ("warn", True)
        three.kill()


async def test_decisions_that_were_already_deleted_are_reported(settings):
    async with running(bank_app(Bank()), settings) as client:
        await refund(client)
    ends = [TopicPartition(settings.topic("events"), number, -1) for number in (0, 1)]
    admin = clients.admin(settings)
    for deletion in admin.delete_records(ends).values():
        deletion.result()
    [finding] = await troubles(settings, "retention")
    assert (finding.level, "have been deleted" in finding.found) == ("fail", True)


async def test_a_redis_that_evicts_is_found_and_mended_and_a_dead_one_named(kafka, tmp_path):
    with LocalRedis(tmp_path / "redis", arguments=["--maxmemory-policy", "allkeys-lru"]) as own:
        topics.create(settings := fresh_settings(kafka, own.url, tmp_path / "home"))
        assert [each.level for each in await troubles(settings, "eviction")] == ["warn"]
        with Redis.from_url(own.url) as redis:
            redis.config_set("maxmemory", "1gb")
            [finding] = await troubles(settings, "eviction")
            assert finding.level == "fail"
            redis.execute_command(*shlex.split(finding.command)[1:])
        assert await troubles(settings, "eviction") == []
    assert "FAIL  redis        Redis does not answer" in await cli(settings, "doctor", code=1)


async def test_what_is_missing_is_named_with_the_verb_that_supplies_it(settings):
    assert "remit apply" in (await troubles(settings, "kafka"))[0].found
    topics.create(settings)
    assert "--role decider" in (await troubles(settings, "deciders"))[0].mend
    assert "--role projector" in (await troubles(settings, "views"))[0].mend


async def test_a_stopped_view_fails_until_its_fold_is_mended(settings):
    async with running(ledger_app(1, fails_on="poison"), settings, WITH_VIEWS) as client:
        await refund(client, "poison")

        async def failures():
            return [each for each in await troubles(settings, "views") if each.level == "fail"]

        [finding] = await eventually(failures)
    assert "The view paid has stopped" in finding.found
    async with serving(ledger_app(1), settings, "projector"):
        await clears(settings, "views")


async def test_an_operation_of_unknown_fate_is_stuck_until_it_is_resolved(settings):
    (bank := Bank()).faults.append(("after", ConnectionError()))
    async with running(bank_app(bank, probe=False), settings, WITH_VIEWS) as client:
        key = (await refund(client)).key[:8]
        [finding] = await eventually(lambda: troubles(settings, "operations"))
        assert (finding.level, finding.found) == ("fail", f"Of unknown fate: {key} (ticket).")
        assert finding.mend.endswith("remit resolve")
        await cli(settings, "resolve", key, "--happened", "--as", "lead")
        await clears(settings, "operations")
    assert bank.amounts == [5]


@pytest.mark.parametrize(
    ("kind", "age_ms", "level"),
    [
        ("ambiguous", 1000, "ok"),
        ("ambiguous", HOUR_MS, "fail"),
        ("escalated", 0, "fail"),
        ("duplicate", 0, "fail"),
        ("pending", HOUR_MS, "ok"),
        ("pending", 25 * HOUR_MS, "warn"),
        ("stopped", 25 * HOUR_MS, "warn"),
    ],
)
def test_each_kind_of_wait_has_its_patience(kind, age_ms, level):
    [finding] = doctor.stuck([InboxItem(kind, "ab" * 16, "s", 0, None, None, None)], age_ms)
    assert finding.level == level


@pytest.mark.parametrize(("skew_s", "says"), [(20, "ahead of a decider's"), (-20, "is behind")])
async def test_a_senders_clock_is_compared_through_the_log(settings, skew_s, says):
    async with running(bank_app(Bank()), settings) as client:
        await client.identity.key("agent", "support")
        client.link.clock = lambda: int((time.time() + skew_s) * 1000)
        for _ in range(2):
            await refund(client)
    assert any(
        "agent:support" in f.found and says in f.found for f in await troubles(settings, "clocks")
    )
    decisions = list(log_health.newest(settings, log_health.spans(settings, 2)))
    *_, finding = log_health.clocks(decisions, decisions[0].now_ms - 60_000)
    assert (finding.level, "ahead of this machine's" in finding.found) == ("fail", True)
