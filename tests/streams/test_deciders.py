import asyncio
import shutil
import sqlite3
from contextlib import closing

import pytest
from confluent_kafka import TopicPartition

from remit.infra.roles import run_roles
from remit.kernel.partition.ledger import BrokenLedger
from remit.streams import log
from remit.streams.kafka import clients, topics
from tests.chaos.rewinding import publish_again
from tests.cluster import eventually, serving, start_ready
from tests.streams import till
from tests.streams.support import (
    assert_one_chain,
    frozen,
    load,
    lone_owner,
    pay,
    pay_on_each_partition,
    session_on,
)


def both_roles(settings):
    return serving(till.app, settings, "decider", "outbox")


async def test_a_frozen_decider_is_replaced_and_can_write_nothing_when_it_wakes(
    client, settings, processes
):
    first, second = processes("decider", "decider")  # in one folder
    await start_ready(first)
    async with serving(till.app, settings, "outbox"), load(client) as begun:
        await eventually(lambda: len(till.paid()) > 20)
        with frozen(first):
            await start_ready(second)
            before = len(begun)
            await eventually(lambda: len(begun) > before + 40)
        await eventually(lambda: first.output().count("Serving partition") > 2)
    assert till.paid() == begun
    assert_one_chain(settings)


async def test_two_owners_that_both_believe_in_themselves_write_one_chain(client, settings, caplog):
    paying = load(client, session=session_on(0))
    async with both_roles(settings), paying as begun, lone_owner(settings, 0):
        await eventually(lambda: caplog.text.count("starts over") >= 3)
    assert till.paid() == begun
    assert_one_chain(settings)


async def test_a_takeover_aborts_what_the_last_owner_left_open(client, settings):
    crashed = clients.producer(settings, f"{settings.namespace}.decider.0")
    crashed.init_transactions(30)
    crashed.begin_transaction()
    crashed.produce(settings.topic("events"), b"half a batch", partition=0)
    crashed.flush(30)
    async with both_roles(settings):
        assert await pay_on_each_partition(client, 0) == [0, 1]
    assert_one_chain(settings)


def change_a_byte_of_each_row(file):
    with closing(sqlite3.connect(file)) as db, db:
        db.create_function("changed", 1, lambda body: body.replace(b"executed", b"approved"))
        db.execute("UPDATE rows SET body = changed(body)")


DAMAGE = (
    lambda file: shutil.rmtree(file.parent, ignore_errors=True),
    lambda file: file.write_bytes(b"not a database" * 100),
    lambda file: file.write_bytes(file.read_bytes()[:4096].ljust(file.stat().st_size, b"\0")),
    change_a_byte_of_each_row,
)


async def test_a_file_that_is_deleted_or_damaged_is_rebuilt_from_the_log(client, settings):
    for damage in (*DAMAGE, None):
        async with both_roles(settings), asyncio.timeout(60):
            assert await pay_on_each_partition(client, 0) == [0, 1]
        files = list((settings.home / "decider").glob("*.db"))
        assert len(files) == 2
        for file in files if damage else ():
            damage(file)
    assert till.paid() == [0, 1]


@pytest.mark.parametrize("forgery", ["altered", "repeated"])
async def test_a_forged_decision_stops_its_partition_and_no_other(
    client, settings, caplog, forgery
):
    async with both_roles(settings):
        await pay_on_each_partition(client, 0)
        real = [record for record in log.everything(settings) if record.partition == 0][-1]
        altered = real._replace(value=real.value.replace(b"worker", b"wurker"))
        publish_again(settings, "events", [altered if forgery == "altered" else real])
        stopped = asyncio.create_task(pay(client, 2, session=session_on(0)))
        await eventually(lambda: "Partition 0 stops at events offset" in caplog.text)
        assert await pay(client, 3, session=session_on(1)) == 3
        stopped.cancel()
    assert till.paid() == [0, 1, 3]


async def test_a_missing_decision_stops_its_partition(client, settings):
    async with both_roles(settings):
        await pay_on_each_partition(client, 0)
    records = list(log.everything(settings))
    admin = clients.admin(settings)
    admin.delete_topics([settings.topic("events")])[settings.topic("events")].result()
    await eventually(lambda: settings.topic("events") not in admin.list_topics().topics)
    topics.create(settings)
    publish_again(settings, "events", [record for record in records if record.offset != 0])
    with pytest.raises(BrokenLedger, match="decision 0 should come next"):
        await run_roles(till.app, settings, ["decider"], asyncio.Event(), lambda: None)


async def test_a_log_that_retention_has_cut_is_never_read_from_the_middle(client, settings):
    async with both_roles(settings):
        await pay_on_each_partition(client, 0)
    admin = clients.admin(settings)
    heads = [TopicPartition(settings.topic("events"), number, 2) for number in (0, 1)]
    for deletion in admin.delete_records(heads).values():
        deletion.result()
    shutil.rmtree(settings.home / "decider")
    with pytest.raises(log.LostRecords, match="no longer holds"):
        await run_roles(till.app, settings, ["decider"], asyncio.Event(), lambda: None)
