"""Redis holds open and recent sessions, and every question about the others has its old answer."""

import asyncio

import pytest
from redis import Redis

import remit
from remit.projections.engine import feeder
from remit.projections.engine.builds import open_builds
from remit.projections.engine.eviction import Evictor
from remit.projections.known import known
from remit.projections.queries.views import Views
from tests.archive.support import changed, digests, refund, trim
from tests.cluster import eventually, running, serving


@pytest.fixture
async def closed(app, settings):
    """The key of a refund in `long`. That session and `short` are closed, and `open` is not."""
    async with running(app, settings) as client:
        async with client.task("long", agent="support") as run:
            for number in range(33):  # more than a row of offsets
                await run.step(f"small-{number}").call("refund", order_id="A2", cents=10 + number)
            paid = await run.step("refund").submit("refund", order_id="A2", cents=1)
            await run.step("refund").call("refund", order_id="A2", cents=1)
        await asyncio.gather(refund(client, "short", 2), refund(client, "open", 3))
        for name in ("long", "short"):
            await client.human().close_session(name)
    return paid.key


def in_redis(settings):
    """All that the active builds hold."""
    with open_builds(settings) as builds, Redis.from_url(settings.redis_url) as redis:
        active = {view: slots["active"] for view, slots in builds.all().items()}
        return {
            view: (
                redis.hgetall(builds.keys.of(build, "rows")),
                redis.zrange(builds.keys.of(build, "index"), 0, -1),
                redis.hgetall(builds.keys.of(build, "sequences")),
            )
            for view, build in active.items()
        }


def is_held(settings, session):
    return session in str(in_redis(settings))


async def answers(settings, key):
    async with Views(settings) as views:
        first = await views.operations("long", limit=30)
        return [
            await views.session("long"),
            first,
            await views.operations("long", after=first.next),
            await views.operation(key[:12]),
            await views.records("long"),
            await views.records("long", after=63, limit=2),
            await views.within(lambda name: name == "open").operation(key),
            await views.within(lambda name: name == "open").operations("long"),
            await views.session("never"),
            await views.operation("0" * 32),
        ]


async def test_closed_sessions_leave_redis_and_no_answer_or_digest_changes(closed, app, settings):
    views, before = await digests(settings), await answers(settings, closed)
    assert await digests(changed(settings, redis_days=1)) == views and is_held(settings, "long")
    await trim(settings)
    async with serving(app, changed(settings, redis_days=0), "projector"):
        await eventually(lambda: not (is_held(settings, "long") or is_held(settings, "short")))
    assert is_held(settings, "open") and await answers(settings, closed) == before
    assert await digests(changed(settings, redis_days=0)) == views
    assert not is_held(settings, "long") and await answers(settings, closed) == before


@pytest.mark.parametrize("when", ["before", "between reading and writing"])
async def test_a_late_decision_brings_an_evicted_session_back_whole(
    closed, app, settings, monkeypatch, when
):
    def evict():
        with open_builds(changed(settings, redis_days=0)) as builds:
            list(Evictor(builds).evict(slots["active"] for slots in builds.all().values()))
        assert not is_held(settings, "long")

    def catch_up():
        with open_builds(settings) as builds:
            folds, active = known(None, settings.vault()), builds.all().values()
            fed = {(it := each["active"]): folds[it.view, it.version] for each in active}
            list(feeder.catch_up(builds, fed, builds.ends()))

    await digests(settings)
    async with serving(app, settings, "decider"), remit.connect(settings) as client:
        for name in ("long", "short"):
            with pytest.raises(remit.RemitError, match="session_closed"):
                await refund(client, name, 1)
    commit, pending = feeder._commit, [evict]

    def evict_then_commit(builds, done):
        if pending and any("long" in changes.sequences for _, changes in done):
            pending.pop()()
        return commit(builds, done)

    if when == "before":
        pending.pop()()
    monkeypatch.setattr(feeder, "_commit", evict_then_commit)
    catch_up()
    revived = in_redis(settings)
    async with Views(settings) as views:
        live = {view.name: view.active.digest for view in await views.status()}
    assert not pending and await digests(settings) == live
    if when == "before":
        assert in_redis(settings) == revived
    for view, (rows, index, _) in in_redis(settings).items():
        assert [it for it in index if b"long" in it] == [
            it for it in revived[view][1] if b"long" in it
        ]
        assert rows.get(b"long") == revived[view][0].get(b"long")
