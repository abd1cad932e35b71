import asyncio
import threading
from itertools import islice

import pytest

import remit
from remit.projections.engine import rebuild
from remit.projections.engine import rebuild_processes as helpers
from remit.projections.engine.builds import open_builds
from remit.projections.engine.feeder import Chunk, feed
from remit.projections.known import SESSIONS
from remit.projections.queries.views import ViewBehind
from remit.schemas.errors import RemitError
from remit.streams import log as reading
from remit.streams.kafka import clients, topics
from tests.cluster import eventually, fresh_settings, role_process, serving, start_ready
from tests.projections.support import digests, ledger_app, status


@pytest.fixture
async def settings(kafka, redis_url, tmp_path):
    """A namespace begins with its first key. The log's unsigned decisions prove no root secret."""
    settings = fresh_settings(kafka, redis_url, tmp_path / "home", partitions=3)
    await asyncio.to_thread(topics.create, settings)
    async with remit.connect(settings) as client:
        await client.governor.issue("human:admin", roles=["admin"])
    return settings


class Killed(Exception):
    pass


async def test_a_rebuild_under_load_across_aborted_and_open_transactions_equals_the_live_view(
    settings, views, log
):
    app, calm, has_ends = ledger_app(2), threading.Event(), threading.Event()

    def rebuild_all():
        rebuild.rebuild(settings, app, progress=lambda *_: has_ends.set())

    def load():
        while not calm.is_set():
            log.grow(0, 40)
            log.abort(0, 5)

    async with serving(app, settings, "projector"):
        log.grow(0, 3_000)  # partition 1 is short, and partition 2 is empty
        log.abort(1, 20)
        log.grow(1, 10)
        still_open = log.begin(1, islice(log.traffic[1], 7))
        loading = asyncio.create_task(asyncio.to_thread(load))
        rebuilding = asyncio.create_task(asyncio.to_thread(rebuild_all))
        try:
            # An open transaction's decisions may have been answered, so a rebuild waits for them.
            await eventually(has_ends.is_set)
            assert not rebuilding.done()
            still_open.commit_transaction()
            await rebuilding
        finally:
            calm.set()
            await loading
        await views.catch_up("sessions", "operations", "inbox", "paid")
        assert {each.active.decisions for each in await views.status()} == {log.decisions}
        await eventually(lambda: has_read(views, log.decisions))

    # The build that was fed live is now the previous one. Bring it level, and compare three ways.
    switched_to = await digests(views)
    for name in switched_to:
        await asyncio.to_thread(rebuild.roll_back, settings, name, app)
    assert await digests(views) == switched_to
    await asyncio.to_thread(rebuild.rebuild, settings, app)
    assert await digests(views) == await digests(views, "previous") == switched_to
    assert len(set(switched_to.values())) == 5


async def has_read(views, decisions):
    builds = [each.active for each in await views.status()]
    return all(build and (build.decisions, build.lag) == (decisions, 0) for build in builds)


async def test_readers_keep_the_old_version_until_a_killed_rebuild_is_resumed(
    settings, views, log, monkeypatch
):
    monkeypatch.setattr(rebuild, "_REPORT_EVERY_S", 0)
    log.session(0, "ticket")
    log.grow(0, 4_500)
    both = ledger_app(1, 2)
    await asyncio.to_thread(rebuild.rebuild, settings, ledger_app(1), ["paid"])

    def die(done, total):
        if done:
            raise Killed

    with pytest.raises(Killed):
        await asyncio.to_thread(rebuild.rebuild, settings, both, ["paid"], die)
    half = (await status(views, "paid")).next
    assert 0 < half.progress < 1
    assert await views.get("paid", "ticket") == 2

    seen = []
    await asyncio.to_thread(rebuild.rebuild, settings, both, ["paid"], lambda n, _: seen.append(n))
    assert min(seen) >= half.decisions
    assert await views.get(both.views["paid", 2], "ticket") == 300

    log.session(1, "missed", writes=3)
    with pytest.raises(RemitError, match="needs the fold of version 1"):
        rebuild.roll_back(settings, "paid", ledger_app(2))
    await asyncio.to_thread(rebuild.roll_back, settings, "paid", both)
    assert [await views.get("paid", name) for name in ("ticket", "missed")] == [2, 3]


async def test_a_projector_builds_a_new_version_and_respects_a_rollback(settings, views, log):
    log.session(0, "ticket")
    await asyncio.to_thread(rebuild.rebuild, settings, ledger_app(1))
    async with serving(both := ledger_app(1, 2), settings, "projector"):
        await eventually(lambda: has_version(views, 2))
        await asyncio.to_thread(rebuild.roll_back, settings, "paid", both)
        await asyncio.to_thread(rebuild.begin, settings, "inbox")
        await eventually(lambda: has_previous(views, "inbox"))
        log.session(1, "later", writes=3)
        await views.catch_up("paid")
        paid = await status(views, "paid")
        assert (paid.active.version, paid.next, await views.get("paid", "later")) == (1, None, 3)


async def has_version(views, version):
    return (await status(views, "paid")).active.version == version


async def has_previous(views, name):
    return (await status(views, name)).previous


async def test_a_fold_that_raises_stops_only_its_view_until_it_is_mended(settings, views, log):
    async with serving(ledger_app(1, fails_on="poison"), settings, "projector"):
        for name in ("before", "poison", "after"):
            log.session(0, name)
        await views.catch_up()
        with pytest.raises(ViewBehind, match="has stopped") as stopped:
            await views.catch_up("paid")
        assert (await views.session("after")).executed == 2
        assert [await views.get("paid", name) for name in ("before", "after")] == [2, None]
        assert (await status(views, "paid")).state == "stopped"
    assert "partition 0, offset 8 (decision 2 of poison)" in str(stopped.value)
    assert "on remit.Proposed, the fold raised KeyError at support.py:" in str(stopped.value)
    assert "cents" not in str(stopped.value)

    async with serving(ledger_app(1), settings, "projector"):
        await eventually(lambda: views.get("paid", "after"))


async def test_a_new_version_that_raises_never_reaches_readers(settings, views, log):
    log.session(0, "poison")
    await asyncio.to_thread(rebuild.rebuild, settings, ledger_app(2))
    with pytest.raises(RemitError, match="Version 1 of paid stops at partition 0, offset 1"):
        await asyncio.to_thread(rebuild.rebuild, settings, ledger_app(1, fails_on="poison"))
    assert await views.get("paid", "poison") == 300
    rebuild.discard(settings)
    assert (await status(views, "paid")).next is None


async def test_a_writer_that_lost_a_race_changes_nothing(settings, views, log, monkeypatch):
    await asyncio.to_thread(rebuild.rebuild, settings, views=["sessions"])
    log.session(0, "ticket")
    records = list(reading.everything(settings))
    with open_builds(settings) as builds:
        fed, keys = {builds.all()["sessions"]["active"]: SESSIONS}, SESSIONS.keys

        def overtaken(steps):
            monkeypatch.undo()
            feed(builds, fed, [Chunk(0, 0, 6, records)])
            return keys(steps)

        monkeypatch.setattr(SESSIONS, "keys", overtaken)
        feed(builds, fed, [Chunk(0, 0, 2, records[:2])])
    assert (await views.session("ticket")).sequence == 6
    assert (await status(views, "sessions")).active.stops == ()


async def test_helper_processes_give_the_same_digests(settings, views, log, monkeypatch):
    for partition in range(3):
        log.grow(partition, 100)
    await asyncio.to_thread(rebuild.rebuild, settings)
    monkeypatch.setattr(helpers, "OFFSETS_PER_PROCESS", 1)
    monkeypatch.setattr(helpers.os, "cpu_count", lambda: 2)
    own, catch_up = [], rebuild.catch_up

    def only_its_share(builds, fed, ends):
        own.append(ends)
        return catch_up(builds, fed, own[0])

    monkeypatch.setattr(rebuild, "catch_up", only_its_share)
    await asyncio.to_thread(rebuild.rebuild, settings)
    assert len(own[0]) < 3
    assert await digests(views) == await digests(views, "previous")


async def test_projectors_share_partitions_and_outlive_each_other(settings, views, log):
    pair = [role_process("tests.projections.support:app", settings, "projector", n) for n in "ab"]
    try:
        await start_ready(*pair)
        admin = clients.admin(settings)

        def shares():
            (group,) = admin.describe_consumer_groups([f"{settings.namespace}.projectors"]).values()
            return sorted(len(each.assignment.topic_partitions) for each in group.result().members)

        await eventually(lambda: shares() == [1, 2])
        for victim in (None, pair[0]):
            if victim:
                victim.kill()
            for partition in range(3):
                log.grow(partition, 200)
            await eventually(lambda: has_read(views, log.decisions))
        pair[1].stop()
        assert "Traceback" not in pair[1].output()
    finally:
        for projector in pair:
            projector.kill()
    await asyncio.to_thread(rebuild.rebuild, settings, ledger_app(2))
    assert await digests(views) == await digests(views, "previous")
