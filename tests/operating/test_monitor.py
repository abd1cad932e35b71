"""Health, readiness and metrics, as an orchestrator and Prometheus get them."""

import asyncio
import os
import re

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

import remit
from remit.infra.kafka import LocalKafka
from remit.infra.redis import LocalRedis
from remit.schemas.errors import RemitError
from tests.bank import Bank, bank_app
from tests.cluster import ROOT, apply, eventually, fresh_settings, running, serving
from tests.domain.wallet import deposit
from tests.operating import watched

ROLES = ("decider", "outbox", "projector")


@pytest.fixture
def settings(kafka, redis_url, tmp_path, port):
    return fresh_settings(kafka, redis_url, tmp_path / "home", monitor_port=port)


@pytest.fixture
async def monitor(port):
    address = f"http://127.0.0.1:{port}"
    async with httpx.AsyncClient(base_url=address, trust_env=False, timeout=60) as http:
        yield http


async def scrape(monitor):
    """Each sample's value, by its name and its labels' values."""
    families = text_string_to_metric_families((await monitor.get("/metrics")).text)
    return {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}


async def shows(monitor, wanted):
    async def is_shown():
        return (found := await scrape(monitor)).items() >= wanted.items() and found

    return await eventually(is_shown)


async def says(monitor, path, status, **body):
    async def is_said():
        answer = await monitor.get(path)
        return answer.status_code == status and answer.json().items() >= body.items()

    await eventually(is_said)


async def test_metrics_count_what_happened_and_are_those_of_the_runbook(settings, monitor):
    app = bank_app(bank := Bank(), probe=False)
    async with running(app, settings, ROLES) as client, client.task("t", agent="a") as run:
        await run.step("paid").call("refund", order_id="A1", cents=1)
        await run.step("held").submit("refund", order_id="A2", cents=90_000)
        bank.faults.append(ConnectionError())
        await run.step("lost").submit("refund", order_id="A1", cents=2)
        wanted = {
            ("remit_inbox_items", "pending"): 1,
            ("remit_inbox_items", "ambiguous"): 1,
            ("remit_attempt_seconds_count", "done", "refund"): 1,
            ("remit_attempt_seconds_count", "unknown", "refund"): 1,
            ("remit_view_lag", "inbox"): 0,
            **{("remit_command_lag", number): 0 for number in "01"},
            **{("remit_ready", role): 1 for role in ROLES},
        }
        found = await shows(monitor, wanted)
        page = (await monitor.get("/metrics")).text
    assert 0 < found["remit_inbox_oldest_seconds", "pending"] < 240
    assert found["remit_decisions_total",] >= found["remit_decision_seconds_count",] > 3
    exposed = set(re.findall(r"# TYPE (remit_\w+)(?<!_created) ", page))
    runbook = (ROOT / "docs/runbook.md").read_text()
    assert exposed == set(re.findall(r"\bremit_\w+", runbook.replace("_bucket", "")))


async def test_readiness_follows_kafka_and_redis_and_health_does_not(tmp_path, port, monitor):
    with LocalKafka(tmp_path / "kafka") as kafka, LocalRedis(tmp_path / "redis") as redis:
        settings = fresh_settings(kafka.bootstrap, redis.url, tmp_path / "home", monitor_port=port)
        async with running(bank_app(bank := Bank()), settings, ROLES) as client:
            await says(monitor, "/ready", 200, **dict.fromkeys(ROLES, "ready"))
            redis.kill()
            await says(
                monitor, "/ready", 503, decider="ready", projector="the views cannot be read"
            )
            kafka.kill()
            await says(monitor, "/ready", 503, **dict.fromkeys(ROLES, "Kafka does not answer"))
            await says(monitor, "/health", 200)
            await shows(monitor, {("remit_ready", role): 0 for role in ROLES})
            await asyncio.gather(*(asyncio.to_thread(each.start) for each in (kafka, redis)))
            await says(monitor, "/ready", 200)
            async with client.task("after", agent="a") as run:
                await run.step("refund").call("refund", order_id="A1", cents=3)
        kafka.kill()
    assert bank.amounts == [3]


async def test_a_taken_port_is_named(settings):
    await apply(app := bank_app(Bank()), settings)
    async with serving(app, settings, "decider"):
        with pytest.raises(RemitError, match="its own REMIT_MONITOR_PORT"):
            await serving(app, settings, "outbox").__aenter__()


async def test_a_handler_that_never_returns_is_ended_and_its_partition_goes_on(settings):
    async with running(watched.app, settings, ["decider"]) as client:
        async with client.task("w", agent="a") as run:
            with pytest.raises(remit.RefusalError, match=r"spin raised TookTooLong at watched\.py"):
                await run.step("spin").call("spin")
        await deposit(client, "w", 5)
        await client.human("lead").halt(tool="spin")
        async with client.task("again", agent="a") as run:
            assert isinstance(await run.step("spin").submit("spin"), remit.Pending)


async def test_a_handler_that_cannot_be_ended_fails_the_health_check(settings, monitor, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    async with running(watched.app, settings, ["decider"]) as client:
        async with client.task("w", agent="a") as run:
            blocked = asyncio.create_task(run.step("block").call("block", on=str(pipe)))
            try:
                await says(monitor, "/ready", 503, decider="the domain tool block does not return")
                assert (await monitor.get("/health")).status_code == 503
                found = await scrape(monitor)
                assert found["remit_command_lag", "0"] + found["remit_command_lag", "1"] >= 1
            finally:
                pipe.write_text("")
            with pytest.raises(remit.RefusalError, match="TookTooLong"):
                await blocked
        await says(monitor, "/health", 200)
