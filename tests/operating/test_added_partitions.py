"""Kafka lets a topic grow, which would send a session to a partition that does not know it."""

import asyncio

import pytest
from confluent_kafka.admin import NewPartitions

import remit
from remit.infra.doctor import examine
from remit.infra.roles import ROLES, run_roles
from remit.insight.audit.export_folder import Export, write_export
from remit.insight.audit.restoring import restore
from remit.insight.audit.sources import Cluster
from remit.kernel.partition.ports import wall_clock
from remit.projections.engine.rebuild import rebuild
from remit.streams.kafka import clients, partition_count, topics
from tests.bank import Bank, bank_app
from tests.cluster import apply, eventually, running

SHARED = ("commands", "events", "outbox")
BY_NAME = "began with 2 partitions, but now has 3"


async def grow(settings, *which):
    admin, names = clients.admin(settings), [settings.topic(topic) for topic in which]
    for grown in admin.create_partitions([NewPartitions(name, 3) for name in names]).values():
        grown.result()
    await eventually(
        lambda: all(len(admin.list_topics(name).topics[name].partitions) == 3 for name in names)
    )


async def refund_each(client):
    for name in "abcdef":
        async with client.task(name, agent="support") as run:
            await run.step("refund").call("refund", order_id="A1", cents=1)


async def test_roles_clients_and_the_doctor_refuse_topics_that_all_grew_alike(settings):
    await apply(app := bank_app(Bank()), settings)
    await grow(settings, *SHARED)
    for role in ROLES:
        with pytest.raises(partition_count.Misshapen, match=BY_NAME):
            await run_roles(app, settings, [role], asyncio.Event(), pytest.fail)
    with pytest.raises(partition_count.Misshapen, match=BY_NAME):
        async with remit.connect(settings):
            pass
    [finding] = await examine(settings)
    assert finding[:2] == ("partitions", "fail")
    assert BY_NAME in finding.found


async def test_one_topic_that_grew_alone_is_named(settings):
    topics.create(settings)
    await grow(settings, "outbox")
    with pytest.raises(
        partition_count.Misshapen, match="commands 2, events 2, outbox 3, control 1"
    ):
        topics.describe(settings)


async def test_an_export_and_a_restore_undo_the_growth_and_repeat_no_write(settings, tmp_path):
    app = bank_app(bank := Bank())
    async with running(app, settings) as client:
        await refund_each(client)
    await asyncio.to_thread(rebuild, settings)
    await grow(settings, *SHARED)
    write_export(Cluster(settings), tmp_path / "export", wall_clock(), with_keys=True)
    admin, names = clients.admin(settings), {settings.topic(topic) for topic in topics.CONFIG}
    for deletion in admin.delete_topics(list(names)).values():
        deletion.result()
    await eventually(lambda: not names & admin.list_topics().topics.keys())

    await restore(Export(tmp_path / "export"), settings, "admin")
    assert partition_count.pinned(settings) == 2
    assert ("views", "fail") in [finding[:2] for finding in await examine(settings)]
    await asyncio.to_thread(rebuild, settings)
    assert ("views", "ok") in [finding[:2] for finding in await examine(settings)]
    async with running(app, settings) as client:
        await client.human("admin").resume()
        await refund_each(client)
    assert bank.amounts == [1] * 6
