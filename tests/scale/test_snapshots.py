import asyncio
import shutil
from contextlib import closing

import pytest
import zstandard

from remit.kernel.partition.ledger import BrokenLedger, Ledger, Position
from remit.kernel.state.session import Chain
from remit.policy.control.root_secrets import InForce
from remit.streams import log
from remit.streams.decider import snapshot_taker, snapshots
from remit.streams.decider.snapshot_taker import Snapshotter
from remit.streams.decider.snapshots import SNAPSHOTS, Snapshots
from remit.streams.decider.sqlite_store import SqliteStore, file_of
from remit.streams.decider.warm_up import warming_up
from remit.streams.kafka import clients, topics
from tests.audit.verbs import cli
from tests.bank import Bank, bank_app
from tests.cluster import eventually, running
from tests.outage import marked_vault

PERSON = "ada@example.com"


@pytest.fixture
def settings(settings, monkeypatch):
    for module in (snapshots, snapshot_taker):
        monkeypatch.setattr(module, "WORTHWHILE", 1)
    return settings.model_copy(update={"partitions": 1, "snapshot_every_s": 0.05})


async def refund(client, name, cents, **more):
    async with client.task(name, agent="support", **more) as run:
        return await run.step("refund").submit("refund", order_id="A2", cents=cents)


def names(settings):
    return settings.vault().blobs.names(SNAPSHOTS)


def manifests(settings):
    return [name for name in names(settings) if name.endswith("manifest")]


async def snapshot_of_all(settings):
    def is_taken():
        decisions = len(list(log.everything(settings)))
        return any(f"-{decisions:016}-" in name for name in manifests(settings))

    await eventually(lambda: asyncio.to_thread(is_taken))


def shelf(settings, events_id=None):
    return Snapshots(settings, events_id or topics.describe(settings).events_id, 0)


async def test_a_new_owner_on_an_empty_disk_replays_only_the_tail(settings, monkeypatch):
    app = bank_app(bank := Bank())
    async with running(app, settings) as client:
        for cents in (1, 2, 3):
            await refund(client, f"small-{cents}", cents)
            await snapshot_of_all(settings)
        held = await refund(client, "large", 6_000)
        await snapshot_of_all(settings)
        await eventually(lambda: len(manifests(settings)) == snapshots.KEPT)
    seldom = settings.model_copy(update={"snapshot_every_s": 3600})
    async with running(app, seldom) as client:
        await refund(client, "tail", 4)

    shutil.rmtree(settings.home / "decider")
    replayed, restore = [], Ledger.restore
    monkeypatch.setattr(Ledger, "restore", lambda *at: replayed.append(at[1].key) or restore(*at))
    async with running(app, seldom) as client:
        assert {key for key in replayed if not key.startswith(b"_")} == {b"tail"}
        assert (await refund(client, "small-1", 1)).skipped
        assert (await refund(client, "tail", 4)).skipped
        await client.human("lead").approve("large", held.key, held.binding)
        await eventually(lambda: bank.amounts == [1, 2, 3, 4, 6_000])
    assert (await cli(settings, "verify", "--json"))["ok"]


async def test_an_unfit_snapshot_is_passed_over_and_changes_nothing(
    settings, tmp_path, caplog, monkeypatch
):
    app, blobs = bank_app(bank := Bank()), settings.vault().blobs
    async with running(app, settings) as client:
        await refund(client, "paid", 5)
        await snapshot_of_all(settings)
    manifest = manifests(settings)[-1]
    part = manifest.replace("manifest", "0")
    good = {name: blobs.read(name) for name in (manifest, part)}
    file = zstandard.decompress(good[part])

    def start_with(objects):
        caplog.clear()
        for name in names(settings):
            blobs.delete(name)
        for name, data in objects.items():
            blobs.write(name, data)
        with closing(SqliteStore(tmp_path / "new.db")) as store:
            shelf(settings).load_into(store)
            store.discard()
            return store.position.index, caplog.text.rpartition("passed over: ")[2].strip()

    def saved_by(maker, data=file):
        maker.save(1000, [data])
        return {name: blobs.read(name) for name in names(settings) if f"-{1000:016}-" in name}

    assert start_with(good)[0] > 0
    assert start_with({}) == (0, "")
    assert start_with({manifest: good[manifest]}) == (0, "part 0 is missing or changed")
    undone = zstandard.compress(file.replace(b"executed", b"approved"))
    assert start_with(good | {part: undone}) == (0, "part 0 is missing or changed")
    with monkeypatch.context() as patch, pytest.raises(BrokenLedger, match="Kafka has lost"):
        patch.setattr(log, "ends", lambda *_, **__: {0: 3})
        start_with(good)
    stranger = settings.model_copy(update={"root_secret": type(settings.root_secret)("x" * 32)})
    forged = saved_by(shelf(stranger))
    assert start_with(forged) == (0, "no decider signed it")
    assert start_with(saved_by(shelf(settings, "another topic"))) == (0, "")
    with monkeypatch.context() as patch:
        patch.setattr(snapshots, "state_version", lambda: "00000000")
        stale = saved_by(shelf(settings))
    assert start_with(stale) == (0, "")

    for sessions, log_offset in (["paid", "_partition/0"], None), (["any"], 1):  # chain; count
        (tmp_path / f"{log_offset}.db").write_bytes(file)
        with closing(SqliteStore(tmp_path / f"{log_offset}.db")) as fork:
            fork.committed(fork.position, log_offset or fork.log_offset, 0)
            for session in sessions:
                fork.write(session, {("Chain", ""): Chain()})
            fork.freeze()
            start_with({})
            forked = saved_by(shelf(settings), fork.file.read())
        assert start_with(forked) == (0, "its last decision is not the log's. Run: remit verify")
    assert start_with(good | forged)[0] > 0

    start_with(forged)
    shutil.rmtree(settings.home / "decider")
    async with running(app, settings) as client:
        assert (await refund(client, "paid", 5)).skipped
    assert bank.amounts == [5]


async def test_a_snapshot_holds_nothing_that_an_erasure_would_miss(settings, tmp_path):
    blobs = settings.vault().blobs
    async with running(bank_app(Bank()), settings) as client:
        for name, customer, subject in (("a", "Ada Secret", PERSON), ("b", "Bo Public", None)):
            async with client.task(name, agent="support", subject=subject) as run:
                await run.step("who").call("identify", customer=customer)
        await snapshot_of_all(settings)
    parts = [name for name in names(settings) if not name.endswith("manifest")]
    held = b"".join(zstandard.decompress(blobs.read(name)) for name in parts)
    (key,) = map(blobs.read, blobs.names("keys/"))
    assert b"Bo Public" in held
    assert not any(secret in held for secret in (b"Ada Secret", PERSON.encode(), key))
    await cli(settings, "export", "--all", "-o", tmp_path / "export")
    assert not list((tmp_path / "export").rglob("snapshots"))


def test_writes_go_on_beside_a_frozen_file_and_do_not_change_it(tmp_path):
    with closing(SqliteStore(tmp_path / "rows.db")) as store:
        store.freeze()
        before = store.file.read()
        for number in range(200):
            store.write(f"s{number}", {("Chain", ""): Chain(hash=bytes(50_000))})
            store.flush()
        store.file.seek(0)
        assert store.file.read() == before


async def test_an_idle_partition_takes_no_snapshot(settings, tmp_path):
    marked_vault(settings.blobs_url, settings.namespace)
    with closing(SqliteStore(tmp_path / "rows.db")) as store:
        store.committed(Position(index=7), 7, 0)
        snapshotter = Snapshotter(kept := shelf(settings, "topic"), store, every_s=0)
        await eventually(lambda: snapshotter.consider() or kept.covered == 7)
        await eventually(lambda: snapshotter.consider() or not snapshotter._thread)
        first, snapshotter._next_s = names(settings), 0
        snapshotter.consider()
        assert (snapshotter._thread, names(settings)) == (None, first)


def test_a_larger_file_waits_for_more_decisions(settings, tmp_path):
    with closing(SqliteStore(tmp_path / "rows.db")) as store:
        store.write("s", {("Chain", ""): Chain(hash=bytes(12 << 20))})
        store.freeze()
        snapshotter = Snapshotter(shelf(settings, "topic"), store, every_s=0)
        for decisions, is_taken in ((2, False), (3, True)):
            store.committed(Position(index=decisions), decisions, 0)
            snapshotter.consider()
            assert bool(snapshotter._thread) == is_taken
        snapshotter._thread.join()


def test_an_adopted_file_keeps_nothing_of_the_old_one_and_is_locked(tmp_path):
    def holding(name, index):
        store = SqliteStore(tmp_path / name)
        store.write(name, {("Chain", ""): Chain(sequence=index)})
        store.committed(Position(index=index), index, 0)
        store.flush()
        return store

    holding("newer", 9).close()
    with closing(holding("rows.db", 1)) as store:
        store.adopt(SqliteStore(tmp_path / "newer"))
        assert (store.position.index, store.log_offset) == (9, 9)
        assert store._db.execute("SELECT session FROM rows").fetchall() == [("newer",)]
        with closing(SqliteStore(tmp_path / "rows.db")) as rival:
            assert rival.path != store.path == tmp_path / "rows.db"


async def test_a_waiting_decider_fills_its_file_with_what_is_committed_and_no_more(settings):
    app = bank_app(bank := Bank())
    async with running(app, settings) as client:
        await refund(client, "in the snapshot", 1)
        await snapshot_of_all(settings)
    async with running(app, settings.model_copy(update={"snapshot_every_s": 3600})) as client:
        await refund(client, "after it", 2)
    shutil.rmtree(settings.home / "decider")
    committed, layout = list(log.everything(settings)), topics.describe(settings)
    dead = clients.producer(settings, f"{settings.namespace}.decider.0")
    dead.init_transactions()
    dead.begin_transaction()
    dead.produce(settings.topic("events"), b"never committed", partition=0)
    dead.flush()

    await asyncio.to_thread(list, warming_up(settings, layout, InForce))
    with closing(SqliteStore(file_of(settings.home, layout.events_id, 0))) as store:
        assert store.position.index == len(committed)
        assert store.log_offset == committed[-1].offset + 1
    async with running(app, settings) as client:
        await refund(client, "after it", 2)
    assert bank.amounts == [1, 2]


async def test_warming_up_can_end_inside_a_snapshot_and_leaves_a_file_in_use_alone(settings):
    async with running(bank_app(Bank()), settings) as client:
        await refund(client, "in the snapshot", 1)
        await snapshot_of_all(settings)
    shutil.rmtree(folder := settings.home / "decider")
    layout = topics.describe(settings)

    with closing(warming_up(settings, layout, InForce)) as steps:
        assert next(steps) and list(folder.glob("*.incoming"))
    assert not list(folder.glob("*.incoming*"))
    with closing(SqliteStore(file_of(settings.home, layout.events_id, 0))) as in_use:
        assert in_use.position.index == 0
        assert list(warming_up(settings, layout, InForce)) == []
