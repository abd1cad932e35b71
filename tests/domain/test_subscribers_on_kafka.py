import asyncio
import sys

import pytest

from remit.infra.process import Child
from remit.schemas.partitions import partition_of
from remit.streams import log
from remit.streams.kafka import clients
from tests.cluster import ROOT, environment, eventually, running
from tests.domain.wallet import Deposited, deposit, take, wallet_app

APP = wallet_app()

SUBSCRIBER = """
import asyncio, remit
from tests.domain.wallet import Deposited, wallet_app

async def main():
    async with remit.connect() as client:
        async for each in client.subscribe(group="g", types=[Deposited], app=wallet_app()):
            print("got", each.event.cents, flush=True)
            if each.event.cents == 3:
                await asyncio.Event().wait()
            await asyncio.sleep(1.1)  # slow work, so that its place is saved after each

asyncio.run(main())
"""


async def test_a_killed_subscriber_loses_nothing_and_does_not_start_over(settings):
    async with running(APP, settings, roles=["decider"]) as client:
        await deposit(client, "w", 1, 2, 3, 4)
        command = [sys.executable, "-c", SUBSCRIBER]
        child = Child("subscriber", command, settings.home, cwd=ROOT, env=environment(settings))
        child.start()
        try:
            await eventually(lambda: "got 3" in child.output())
        finally:
            child.kill()
        async with client.subscribe(group="g", types=[Deposited], app=APP) as heir:
            assert [each.event.cents for each in await take(heir, 2)] == [3, 4]


async def test_two_members_of_a_group_share_the_sessions_and_miss_nothing(settings):
    sessions = {partition_of(name, 2): name for name in "abcdefgh"}.values()
    heard, numbers = {}, iter(range(1, 10_000))

    async def member(name):
        async with client.subscribe(group="g", types=[Deposited], app=APP) as subscription:
            async for each in subscription:
                heard.setdefault(each.event.cents, name)

    async def a_round_is_shared():
        sent = {session: next(numbers) for session in sessions}
        await asyncio.gather(*(deposit(client, to, cents) for to, cents in sent.items()))
        await eventually(lambda: heard.keys() >= set(sent.values()))
        return len({heard[cents] for cents in sent.values()}) == 2

    async with running(APP, settings, roles=["decider"]) as client, asyncio.TaskGroup() as group:
        members = [group.create_task(member("first"))]
        assert not await a_round_is_shared()
        members.append(group.create_task(member("second")))
        await eventually(a_round_is_shared)
        for each in members:
            each.cancel()
    assert sorted(heard) == list(range(1, next(numbers)))


async def test_an_aborted_decision_is_never_delivered(settings):
    def abort_a_copy():
        last = [record for record in log.everything(settings) if record.key == b"w"][-1]
        producer = clients.producer(settings, f"{settings.namespace}.doomed")
        producer.init_transactions(60)
        producer.begin_transaction()
        producer.produce(settings.topic("events"), last.value, last.key)
        producer.flush(60)
        producer.abort_transaction(60)

    async with running(APP, settings, roles=["decider"]) as client:
        await deposit(client, "w", 1)
        await asyncio.to_thread(abort_a_copy)
        await deposit(client, "w", 2)
        async with client.subscribe(types=[Deposited], app=APP) as subscription:
            assert [each.event.cents for each in await take(subscription, 2)] == [1, 2]
        with pytest.raises(log.LostRecords):
            await take(client.subscribe(since="0-9999-0.1-9999-0"), 1)
