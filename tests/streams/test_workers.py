"""Failures that have made other runtimes repeat a write."""

import asyncio

from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition

from remit.outbox.service import POLL_INTERVAL_MS
from remit.schemas.operations import AttemptGranted, Dispatched
from remit.streams import log
from remit.streams.kafka import clients
from tests.chaos.rewinding import publish_again
from tests.cluster import eventually, serving, start_ready
from tests.connectors.endpoint import endpoint_server
from tests.streams import till
from tests.streams.support import events, frozen, pay, pay_on_each_partition, session_on


async def test_a_crash_on_the_third_of_three_parallel_calls_repeats_none(
    client, settings, processes
):
    async def three_calls():
        async with client.task("ticket", agent="clerk") as run:
            calls = (run.step(f"pay-{n}").call(till.pay_traceably, n) for n in (1, 2, 3))
            return await asyncio.gather(*calls)

    async with serving(till.app, settings, "decider"):
        await start_ready(*(worker := processes("outbox")))
        till.hold(3).touch()
        first_run = asyncio.create_task(three_calls())
        await eventually(lambda: till.paid() == [1, 2, 3])
        worker[0].kill()
        first_run.cancel()
        till.hold(3).unlink()
        await start_ready(*worker)
        assert await three_calls() == [1, 2, 3]
    assert till.paid() == [1, 2, 3]


async def test_a_tool_slower_than_the_poll_interval_is_not_sent_again(client, settings, processes):
    """One waits. The other blocks its worker, which so loses its partitions to the second."""
    slow_s = POLL_INTERVAL_MS / 1000 + 2
    async with serving(till.app, settings, "decider"):
        await start_ready(*processes("outbox", "outbox"))
        waits = asyncio.create_task(pay(client, 1, session=session_on(0), wait_s=slow_s))
        await eventually(till.paid)
        assert [await pay(client, 2, session=session_on(1), block_s=slow_s), await waits] == [2, 1]
    assert till.paid() == [1, 2]


async def test_a_frozen_worker_that_wakes_after_a_rebalance_can_claim_nothing_more(
    client, settings, processes
):
    first, second = processes("outbox", "outbox")
    async with serving(till.app, settings, "decider"):
        await start_ready(first)
        till.hold(0).touch()
        in_flight = asyncio.create_task(pay(client, 0, till.pay_in_turn))
        await eventually(till.paid)
        queued = asyncio.gather(*(pay(client, n, till.pay_in_turn) for n in range(1, 6)))
        await eventually(lambda: len({each.key for each in events(settings, Dispatched)}) == 6)
        with frozen(first):
            till.hold(0).unlink()
            await start_ready(second)
            await queued
        assert await in_flight == 0
        await asyncio.to_thread(first.stop)  # so it has done all that it ever will
    assert till.paid() == list(range(6))
    assert len(events(settings, AttemptGranted)) == 6


async def test_rewinding_everything_to_zero_causes_no_write_and_no_notice(
    client, settings, monkeypatch
):
    def deliver_it_all_again():
        for topic in ("commands", "outbox"):
            publish_again(settings, topic, list(log.everything(settings, topic)))

    async with endpoint_server() as endpoint:
        monkeypatch.setenv("NOTICES", endpoint.url)
        monkeypatch.setenv("WEBHOOK_SECRET", endpoint.secret)
        async with serving(till.app, settings, "decider", "outbox"):
            await pay_on_each_partition(client, 0)
            async with client.task("large", agent="clerk") as run:
                await run.step("pay").submit(till.pay, till.NEEDS_A_HUMAN)
            await eventually(lambda: endpoint.requests)
            groups = groups_of(settings)
            deliver_it_all_again()  # to the worker that made the claims
            await pay_on_each_partition(client, 2)
        rewind(settings, groups)
        async with serving(till.app, settings, "decider", "outbox"):
            deliver_it_all_again()
            await pay_on_each_partition(client, 4)  # these queue behind the old records
    assert (till.paid(), len(endpoint.requests), len(groups)) == (list(range(6)), 1, 2)


def groups_of(settings):
    admin = clients.admin(settings)
    names = (group.group_id for group in admin.list_consumer_groups().result().valid)
    return [name for name in names if name.startswith(settings.namespace)]


def rewind(settings, groups):
    admin, topics = clients.admin(settings), ("commands", "events", "outbox")
    zeros = [TopicPartition(settings.topic(name), n, 0) for name in topics for n in (0, 1)]
    for group in groups:
        asked = admin.alter_consumer_group_offsets([ConsumerGroupTopicPartitions(group, zeros)])
        assert not any(each.error for each in asked[group].result().topic_partitions)
