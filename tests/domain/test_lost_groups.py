"""A group that has run before resumes where it was, or stops. It never starts afresh."""

import asyncio
import struct
from contextlib import closing

import pytest
from confluent_kafka import TopicPartition

from remit.streams import log
from remit.streams.kafka import clients
from remit.streams.subscriptions import groups
from tests.cluster import eventually, running
from tests.domain.wallet import Deposited, deposit, take, wallet_app

APP = wallet_app()


def mailer(client, since="start"):
    return client.subscribe(group="mailer", types=[Deposited], app=APP, since=since)


async def cents(subscription, count):
    async with subscription:
        return [each.event.cents for each in await take(subscription, count)]


def delete(settings, group):
    admin = clients.admin(settings)
    admin.delete_consumer_groups([group])[group].result(60)


def save(settings, partitions):
    """As release 0.1.0 and Kafka's own tools do: with no marker, and the broker's retention."""
    places = [TopicPartition(settings.topic("events"), number, 0) for number in partitions]
    with closing(clients.consumer(settings, group_id=groups.group_id(settings, "mailer"))) as old:
        old.commit(offsets=places, asynchronous=False)


def retentions(settings, group):
    """By partition, from the broker's own record of commits. None is the broker's retention."""
    found = {}
    with closing(clients.consumer(settings, enable_partition_eof=True)) as reader:
        topic = "__consumer_offsets"
        numbers = set(reader.list_topics(topic, 60).topics[topic].partitions)
        reader.assign([TopicPartition(topic, number, -2) for number in numbers])
        while numbers:
            record = reader.poll(60)
            if record.error():
                numbers.discard(record.partition())
            elif record.key()[:2] == b"\0\1" and group.encode() in record.key():
                value, (number,) = record.value(), struct.unpack(">i", record.key()[-4:])
                saved_ms, expires_ms = struct.unpack(">qq", value[-16:])
                found[number] = expires_ms - saved_ms if value[:2] == b"\0\1" else None
    return found


async def test_a_deleted_group_stops_until_it_is_given_a_place(settings):
    async with running(APP, settings, roles=["decider"]) as client:
        await deposit(client, "w", 1)
        assert await cents(mailer(client), 1) == [1]
        await asyncio.to_thread(delete, settings, groups.group_id(settings, "mailer"))
        await deposit(client, "w", 2)
        for since in ("start", "now"):
            with pytest.raises(log.LostRecords, match=r"mailer has run before.*--reset-offsets"):
                await cents(mailer(client, since), 1)
        await asyncio.to_thread(save, settings, [0, 1])
        assert await cents(mailer(client, "now"), 2) == [1, 2]


async def test_an_older_group_keeps_its_places_for_good_even_in_idle_partitions(settings):
    group, marker = groups.group_id(settings, "mailer"), groups.marker_id(settings, "mailer")

    async def all_are_kept():
        kept = await asyncio.to_thread(retentions, settings, group)
        return kept == dict.fromkeys([0, 1], groups.RETENTION_MS)

    async def follow():
        async for each in mailer(client, "now"):
            heard.append(each.event.cents)

    async with running(APP, settings, roles=["decider"]) as client:
        await deposit(client, "w", 1)
        await asyncio.to_thread(save, settings, [0, 1])
        assert await asyncio.to_thread(retentions, settings, group) == {0: None, 1: None}
        heard, member = [], asyncio.create_task(follow())
        await eventually(lambda: heard == [1])
        await eventually(all_are_kept)
        member.cancel()
        await asyncio.wait([member])
        assert await asyncio.to_thread(retentions, settings, marker) == {0: groups.RETENTION_MS}


async def test_an_older_group_that_has_lost_one_partitions_place_stops(settings):
    async with running(APP, settings, roles=["decider"]) as client:
        await asyncio.to_thread(save, settings, [0])
        with pytest.raises(log.LostRecords, match=r"\(partitions: 1\)"):
            await cents(mailer(client, "now"), 1)


async def test_members_that_begin_a_group_together_do_not_take_it_for_lost(settings):
    async def enter():
        async with mailer(client, "now"):
            pass

    async with running(APP, settings, roles=["decider"]) as client:
        await asyncio.gather(enter(), enter(), enter())
        await deposit(client, "w", 1)
        assert await cents(mailer(client, "now"), 1) == [1]
