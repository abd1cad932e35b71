import asyncio
import re
from contextlib import AsyncExitStack, ExitStack

import httpx
import pytest

import remit
from remit.infra.kafka import LocalKafka
from remit.infra.process import stop_all
from remit.infra.roles import ROLES
from remit.projections.queries.views import Views
from remit.streams.kafka import clients
from tests.api.support import begin
from tests.cluster import apply, eventually, fresh_settings, role_process, start_ready
from tests.streams import till
from tests.streams.support import assert_one_chain, load

OVER_HTTP = 999_999


@pytest.fixture
def settings(redis_url, tmp_path):
    with ExitStack() as stack:
        kafka = LocalKafka(tmp_path / "kafka", brokers=3)
        stack.callback(kafka.kill)
        kafka.start()
        yield fresh_settings(kafka.bootstrap, redis_url, tmp_path / "home", partitions=4)


def shares(settings):
    """For each role that has a group, how many partitions each of its members has."""
    admin = clients.admin(settings)
    names = [group.group_id for group in admin.list_consumer_groups().result().valid]
    groups = [asked.result() for asked in admin.describe_consumer_groups(names).values()]
    return {
        group.group_id.split(".")[1]: [len(it.assignment.topic_partitions) for it in group.members]
        for group in groups
        if group.members
    }


async def shared_out(settings, *counts):
    wanted = {group: list(counts) for group in ("deciders", "workers", "projectors")}
    await eventually(lambda: asyncio.to_thread(lambda: shares(settings) == wanted))


async def more_are_paid(begun):
    before = len(begun)
    await eventually(lambda: len(begun) > before + 20)


@pytest.mark.timeout(600)
async def test_a_second_process_of_each_role_takes_half_the_work_and_then_all_of_it(
    settings, tmp_path, monkeypatch
):
    monkeypatch.setenv("TILL", str(tmp_path))
    (tmp_path / "paid").touch()
    await apply(till.app, settings)
    old, new = (
        {role: role_process(till.NAME, settings, role, f"{role}-{n}") for role in ROLES}
        for n in (1, 2)
    )
    async with AsyncExitStack() as stack:
        for child in (*old.values(), *new.values()):
            stack.callback(child.kill)
        client = await stack.enter_async_context(remit.connect(settings))
        await client.identity.key("system", "worker")
        bearer = {"Authorization": f"Bearer {(await client.identity.key('agent', 'web')).token}"}

        def http(child):
            url = re.findall(r"Listening on (\S+)", child.output())[0]
            it = httpx.AsyncClient(base_url=url, headers=bearer, timeout=60, trust_env=False)
            return stack.enter_async_context(it)

        await start_ready(*old.values())
        async with load(client, callers=2) as begun:
            await more_are_paid(begun)
            await start_ready(*new.values())
            await shared_out(settings, 2, 2)
            await more_are_paid(begun)

            replicas = [await http(each["http"]) for each in (old, new)]
            step = f"{await begin(replicas[0])}/steps/pay"
            for replica in reversed(replicas):
                answer = await replica.put(
                    step, json={"tool": "pay", "args": {"number": OVER_HTTP}}
                )
                assert answer.status_code in (200, 202), answer.text

            await asyncio.to_thread(stop_all, old.values())
            await shared_out(settings, 4)
            await more_are_paid(begun)
        await eventually(lambda: OVER_HTTP in till.paid())
        async with Views(settings) as views:
            await views.catch_up(timeout_s=60)
            assert {(await views.session(f"task-{n}")).executed for n in begun} == {1}
    assert till.paid() == [*begun, OVER_HTTP]
    assert_one_chain(settings)
    topic = clients.admin(settings).list_topics().topics[settings.topic("events")]
    assert {len(partition.replicas) for partition in topic.partitions.values()} == {3}
