import asyncio
from collections import defaultdict

from msgspec.structs import replace

import remit
from remit.projections.engine.rebuild import rebuild
from remit.projections.queries.views import Views
from remit.schemas.codec import decode
from remit.schemas.envelopes import Decision, Record
from remit.schemas.hashing import sha256
from remit.streams import log
from remit.streams.kafka import topics
from remit.streams.kafka.admin import Admin
from tests.audit.verbs import cli
from tests.bank import Bank, bank_app
from tests.cluster import eventually, running, serving

CENTS = range(1, 21)


async def refund(client, cents, task="first", **more):
    async with client.task(task, agent="support", session=f"s{cents}", **more) as run:
        return await run.step("refund").submit("refund", order_id="A2", cents=cents)


async def refund_all(client, task):
    return await asyncio.gather(*(refund(client, cents, task) for cents in CENTS))


def sessions(settings):
    """Each one's decisions with no place or link, and each checked against its command."""
    asked = {(it.partition, it.offset): it.value for it in log.everything(settings, "commands")}
    found = defaultdict(list)
    for record in log.everything(settings):
        it = decode(record.value, Decision)
        if it.command_offset is not None:
            assert sha256(asked[it.partition, it.command_offset]) == it.command_digest
        bare = replace(it, partition=0, index=0, previous_hash=b"", command_offset=0)
        found[it.session].append((bare, record.command))
    return found


async def event_ids(client, session):
    async with client.subscribe(session=session) as events:
        following = aiter(events)
        return [(await anext(following)).id for _ in range(5)]


def delete_topics(settings):
    admin = Admin(settings)
    for removed in admin.client.delete_topics([*map(settings.topic, topics.CONFIG)]).values():
        removed.result()


def has_no_topics(settings):
    listed = Admin(settings).client.list_topics(timeout=15).topics
    return not any(name.startswith(settings.namespace) for name in listed)


async def test_a_namespace_moves_to_more_partitions_with_its_order_and_keys(settings, tmp_path):
    limit = remit.Limit("refunds", 2 * len(CENTS) + 3)
    app = bank_app(bank := Bank(), timeout=2, limits=[limit])
    stale, export = tmp_path / "stale", tmp_path / "export"
    async with running(app, settings) as client:
        await cli(settings, "export", "--all", "-o", stale)
        await client.link.exchange(Record(1, b"junk", b"junk", None))
        keys = [outcome.key for outcome in await refund_all(client, "first")]
        await refund(client, 99, subject="ada@example.com")
        held = await refund(client, 6_000)
        ids = await event_ids(client, "s1")
    await asyncio.to_thread(rebuild, settings, app)
    await cli(settings, "export", "--all", "-o", export)
    before = sessions(settings)
    delete_topics(settings)
    await eventually(lambda: has_no_topics(settings))

    assert "such as 4" in await cli(settings, "restore", export, "--partitions", 5, code=1)
    assert "older than" in await cli(settings, "restore", stale, "--partitions", 6, code=1)
    assert "now has 6 partitions" in await cli(settings, "restore", export, "--partitions", 6)
    assert sessions(settings) == before
    assert {record.partition for record in log.everything(settings)} == set(range(6))

    async with serving(app, settings, "decider", "outbox"), remit.connect(settings) as client:
        await client.human().resume()
        assert await event_ids(client, "s1") == ids
        again = await refund_all(client, "first")
        assert [(outcome.key, outcome.skipped) for outcome in again] == [(k, True) for k in keys]
        assert (await refund(client, 99, subject="ada@example.com")).result == "paid 99"
        await client.human("lead").approve("s6000", held.key, held.binding)
        await refund_all(client, "second")
        await eventually(lambda: 6_000 in bank.amounts)
        assert isinstance(await refund(client, 100), remit.Done)
        assert (await refund(client, 101)).rule == "limit:refunds"
    assert sorted(bank.amounts) == sorted([*CENTS, *CENTS, 99, 100, 6_000])

    report = await cli(settings, "verify", "--json")
    assert (report["effects"], report["sealed"]) == (len(bank.paid), report["decisions"])
    assert (await cli(settings, "verify", export, "--json"))["sealed"] > 0
    await asyncio.to_thread(rebuild, settings, app)
    async with Views(settings) as views:
        assert (await views.session("s1")).executed == 2
