"""Retention deletes closed sessions, and nothing that a guarantee rests on."""

import asyncio
import shutil
from concurrent.futures import wait
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

import remit
from remit import events
from remit.insight.archiver import retention
from remit.insight.archiver.service import Archiver
from remit.insight.audit.export_folder import Export
from remit.insight.audit.verifying import RETIRED_CHECKPOINTS
from remit.kernel.memory import MemoryStore
from remit.kernel.partition.checkpoints import peaks_after, subtrees_over
from remit.kernel.partition.ledger import BrokenLedger, Ledger, Position
from remit.kernel.partition.merkle import grown, leaf_hash
from remit.projections.queries.views import Views
from remit.projections.search.index import SearchIndex
from remit.schemas.retention import CHECKPOINT, HistoryDeleted
from remit.storage.archive import records_in
from remit.storage.backends import Folder
from remit.streams.client import backfill
from remit.streams.client.rotating import rotate
from remit.streams.kafka import clients, topics
from tests.archive.support import archive, changed, digests, folder, trim, whole
from tests.archive.test_doubts import Killed
from tests.audit.verbs import cli
from tests.cluster import eventually, running, serving
from tests.keys.support import with_new_secret
from tests.streams.support import decisions, session_on

NOW = {"trim_after_days": 0, "retention_days": 0}
CLOSED = [f"bill-{number}" for number in (4, 0, 1, 5)]  # in both partitions
STAYING = ["open", "retried", "asked-again"]


@pytest.fixture
def paid():
    return []


@pytest.fixture
def app(paid, tmp_path):
    policy = tmp_path / "all.cedar"
    policy.write_text("@unattended permit (principal, action, resource);")
    app = remit.App("bills", policy=policy)

    @app.external(once_per="invoice")
    async def pay(op: remit.Operation, /, invoice: str, memo: str, cents: int) -> int:
        if invoice == "retried" and op.attempt == 1:
            raise remit.Retry("busy", after=0)
        paid.append(invoice)
        return cents

    @app.view(version=1, types=["remit.Executed"])
    def spent(state: int | None, event: remit.ViewEvent) -> int | None:
        return (state or 0) + event.data["result"]

    return app


async def pay(client, session, invoice=None, step="pay"):
    async with client.task(session, agent="clerk") as run:
        arguments = {"invoice": invoice or session, "memo": f"MEMO {session}.", "cents": 5}
        return await run.step(step).call("pay", **arguments)


@pytest.fixture
async def history(app, settings):
    """Four sessions that can go at once and three that cannot, then enough to trim them all."""
    async with (
        running(app, settings) as client,
        remit.connect(changed(settings, direct=False)) as by_topic,
    ):
        senders = [client, by_topic] * 2
        await asyncio.gather(*(pay(client, name) for name in STAYING), *map(pay, senders, CLOSED))
        for name in (*CLOSED, *STAYING[1:]):
            await client.human().close_session(name)
    await archive(settings)
    async with running(app, changed(settings, direct=False)) as client:
        await asyncio.gather(*(pay(client, session_on(number)) for number in (0, 1)))
        with pytest.raises(remit.RemitError, match="session_closed"):
            await pay(client, "asked-again")


def kept(settings):
    """The closed sessions of which any file of the archive, or Kafka, still has an argument."""
    files = [records_in(path.read_bytes()) for path in folder(settings).rglob("*.avro")]
    records = [it for each in (*files, whole(settings), whole(settings, "commands")) for it in each]
    text = b"".join(it.value + (it.command or b"") for it in records)
    first = {it.session for it in decisions(settings) if it.sequence == 1}
    assert first >= set(STAYING) and b"MEMO open." in text
    return [name for name in CLOSED if f"MEMO {name}.".encode() in text]


def replayed(settings, names=CLOSED):
    """Each closed session's state, as a decider on an empty disk has it."""
    ledgers = [Ledger(number, settings.keyring(), MemoryStore(), Position()) for number in (0, 1)]
    for record in whole(settings):
        ledgers[record.partition].restore(record)
    sessions = [ledger.session(name) for ledger in ledgers for name in names]
    return [it.position for it in ledgers], [(it.head, it.chain) for it in sessions]


async def test_deleted_sessions_keep_their_guarantees_seals_and_totals(
    history, app, paid, settings, tmp_path
):
    views, state = await digests(settings, app), replayed(settings)
    await cli(settings, "export", "--seals", "-o", seals := tmp_path / "seals.json")
    index = SearchIndex(settings)
    index.catch_up()
    assert await archive(settings, app, **NOW | {"retention_days": 1}) == []
    assert kept(settings) == CLOSED
    assert await archive(settings, app, **NOW) == [] and kept(settings) == []
    assert replayed(settings) == state
    with pytest.raises(remit.RemitError, match="Retention has deleted calls"):
        backfill._calls(decisions(settings), {"pay"}, since_ms=0, now_ms=0)
    index.catch_up()
    assert len(index.operation_keys(prefix="", limit=9)) == 5

    report = await cli(settings, "verify", "--json", "--seal", seals)
    assert report["deleted"] > 0 and report["grew_from"] == report["decisions"]
    await cli(settings, "export", "open", "-o", tmp_path / "bundle")
    assert (await cli(settings, "verify", tmp_path / "bundle", "--json"))["effects"] == 1
    await cli(settings, "export", "--all", "-o", tmp_path / "export")
    exported = Export(tmp_path / "export").records("events", 0)
    assert any(record.key.startswith(CHECKPOINT.encode()) for record in exported)

    shutil.rmtree(settings.home / "decider")
    roles = serving(app, settings, "decider", "outbox", "projector")
    async with roles, remit.connect(settings) as client, Views(settings) as live:
        for name in CLOSED:
            with pytest.raises(remit.RemitError, match="session_closed"):
                await pay(client, name)
        with pytest.raises(remit.Denied):
            await pay(client, "another", invoice=CLOSED[0])
        assert await pay(client, "open") == 5 and len(paid) == 9

        async def is_rebuilt():
            slots = [(it.active, it.next, it.previous) for it in await live.status()]
            return not (await live.session(CLOSED[0]) or any(any(it[1:]) for it in slots))

        await eventually(is_rebuilt)
        await live.catch_up("spent", "operations")
        assert (await live.operations(CLOSED[0])).items == []
        assert await live.get("spent", CLOSED[0]) == 5
        told = set()
        async with client.subscribe(types=[events.HistoryDeleted]) as deletions:
            async for each in deletions:
                told |= {remnant.session for remnant in each.event.remnants}
                if told == set(CLOSED):
                    break
    assert (await digests(settings, app))["spent"] == views["spent"]
    assert await archive(settings, app, **NOW) == []
    assert (await cli(settings, "verify", "--json"))["ok"]


async def test_a_session_that_could_still_hear_of_a_write_is_expired_and_then_deleted(
    history, app, settings
):
    def is_kept():
        return any(b"MEMO retried." in record.value for record in whole(settings))

    def has_expired():
        return any(it.command_type == "remit.ExpireSession" for it in decisions(settings))

    await cli(settings, "legal-hold", "dispute", "--session", "retried")
    assert await archive(settings, app, **NOW) == []
    assert not any(b"ExpireSession" in it.value for it in whole(settings, "commands"))
    await cli(settings, "legal-hold", "dispute", "--release")
    for _ in range(2):  # with no decider to agree, it stays however often it is asked for
        assert await archive(settings, app, **NOW) == [] and is_kept()
    async with serving(app, settings, "decider"):
        await eventually(has_expired)
    state, spent = replayed(settings, ["retried"]), (await digests(settings, app))["spent"]
    assert await archive(settings, app, **NOW) == [] and not is_kept()
    assert replayed(settings, ["retried"]) == state
    assert (await digests(settings, app))["spent"] == spent
    assert (await cli(settings, "verify", "--json"))["ok"]

    shutil.rmtree(settings.home / "decider")
    async with serving(app, settings, "decider", "outbox"), remit.connect(settings) as client:
        with pytest.raises(remit.RemitError, match="session_closed"):
            await pay(client, "retried")
        with pytest.raises(remit.Denied):
            await pay(client, "another", invoice="retried")


async def test_a_keyed_view_keeps_its_totals_and_no_arguments_of_an_expired_session(
    settings, tmp_path
):
    policy = tmp_path / "all.cedar"
    policy.write_text("@unattended permit (principal, action, resource);")
    app = remit.App("hotel", policy=policy)

    @app.external(idempotent=True, confirm_within=86_400)
    async def deposit(hotel: str, wish: str) -> None: ...

    @app.view(version=1, by="hotel", types=["remit.Executed"])
    def deposits(total: int | None, event: remit.ViewEvent) -> int | None:
        return (total or 0) + 1

    @app.view(version=1)
    def heard(count: int | None, event: remit.ViewEvent) -> int | None:
        return (count or 0) + 1 if event.session.startswith("stay") else None

    async def stay(name):
        """Then enough for Kafka to let it go."""
        async with running(app, settings) as client:
            async with client.task(name, agent="desk") as run:
                sent = await run.step("pay").submit(deposit, hotel="ritz", wish=f"WISH {name}")
            await client.human().confirm(name, sent.key)
            await client.human().close_session(name)
        await archive(settings)
        async with running(app, settings) as client:
            for number in (0, 1):
                async with client.task(session_on(number), agent="desk"):
                    pass

    def wishes():
        text = b"".join(record.value for record in whole(settings))
        return [name for name in ("stay-1", "stay-2") if f"WISH {name}".encode() in text]

    async def own_digests():
        found = await digests(settings, app)
        return found["deposits"], found["heard"]

    await stay("stay-1")
    archiver = await asyncio.to_thread(Archiver, changed(settings, **NOW), app)
    assert await asyncio.to_thread(archiver.round, at_once=True) == []
    await stay("stay-2")  # it is too new for the round that finishes the first
    before = await own_digests()
    assert await asyncio.to_thread(archiver.round, at_once=True) == []
    assert wishes() == ["stay-2"] and await own_digests() == before
    assert sum(b"ExpireSession" in it.value for it in whole(settings, "commands")) == 1

    for _ in range(2):  # no decider agrees to let it go
        assert await asyncio.to_thread(archiver.round, at_once=True) == []
    await stay("stay-3")
    assert await asyncio.to_thread(archiver.round, at_once=True) == []
    asked = {it.key for it in whole(settings, "commands") if b"ExpireSession" in it.value}
    assert b"stay-3" in asked  # so the cut-off has moved on


async def test_checkpoints_outlast_a_rotation_and_a_restore(history, app, settings, tmp_path):
    public, settings = settings.keyring().signing_key.public, with_new_secret(settings)
    async with serving(app, settings, "decider"), remit.connect(settings) as client:
        await rotate(client, 0)
    state = replayed(settings)
    assert await archive(settings, app, **NOW) == [] and kept(settings) == []
    assert replayed(settings) == state and (await cli(settings, "verify", "--json"))["deleted"]
    assert RETIRED_CHECKPOINTS not in (await cli(settings, "verify", "--json"))["unchecked"]
    views = await digests(settings, app)
    assert await digests(changed(settings, public_key=public), app) == views

    await cli(settings, "export", "--all", "-o", export := tmp_path / "export")
    admin = clients.admin(settings)
    wait(admin.delete_topics(list(map(settings.topic, topics.CONFIG))).values())
    await eventually(lambda: settings.topic("events") not in admin.list_topics().topics)
    new = changed(settings, home=tmp_path / "new")
    assert "more partitions" in await cli(new, "restore", export, "--partitions", 4, code=1)
    await cli(new, "restore", export)
    await trim(new)
    assert replayed(new) == state and await digests(new, app) == views


async def test_verify_says_when_only_a_retired_secret_signs_for_a_deletion(history, app, settings):
    assert await archive(settings, app, **NOW) == []
    settings = with_new_secret(settings)
    async with serving(app, settings, "decider"), remit.connect(settings) as client:
        await rotate(client, 0)
    assert RETIRED_CHECKPOINTS in (await cli(settings, "verify", "--json"))["unchecked"]


async def test_a_hold_or_any_doubt_stops_the_deletion(history, app, settings, monkeypatch):
    for values, words in (
        ({"dev": False, "retention_days": 7}, "counts days"),
        ({"trim_after_days": None}, "REMIT_TRIM_AFTER_DAYS"),
    ):
        with pytest.raises(remit.RemitError, match=words):
            Archiver(changed(settings, **NOW | values), app)
    with pytest.raises(remit.RemitError, match="--app"):
        Archiver(changed(settings, **NOW))
    with monkeypatch.context() as patch:
        patch.setattr(retention, "wall_clock", lambda: 2**46)
        assert await archive(settings, app, **NOW | {"retention_days": 1}) == []

    await cli(settings, "legal-hold", "audit", "--reason", "The tax office asked.")
    await cli(settings, "legal-hold", "dispute", "--session", "bill-[40]")
    assert await archive(settings, app, **NOW) == [] and kept(settings) == CLOSED
    await cli(settings, "legal-hold", "audit", "--release")
    settings.vault().blobs.write(torn := f"legal-holds/{settings.namespace}/torn", b"{")
    assert "cannot be read" in (await archive(settings, app, **NOW))[0]
    assert kept(settings) == CLOSED
    settings.vault().blobs.delete(torn)
    assert await archive(settings, app, **NOW) == [] and kept(settings) == CLOSED[:2]
    await cli(settings, "legal-hold", "dispute", "--release")
    assert await archive(settings, app, **NOW) == [] and kept(settings) == []

    checkpoint = next(it for it in whole(settings) if it.key.startswith(CHECKPOINT.encode()))
    ledger = Ledger(checkpoint.partition, settings.keyring(), MemoryStore(), Position())
    with pytest.raises(BrokenLedger, match="bad_signature"):
        ledger.restore(checkpoint._replace(value=checkpoint.value[:-2] + b"\x01\x00"))
    (path := min(folder(settings).glob("events/*/*.[0-9].avro"))).unlink()
    assert path.name in str((await cli(settings, "verify", "--json", code=1))["faults"])


async def test_killing_a_deletion_at_any_step_leaves_a_log_that_replays(
    history, app, settings, monkeypatch
):
    await archive(settings, trim_after_days=0)
    state, views, left = replayed(settings), await digests(settings, app), [0]

    def mortal(step):
        def run(*args):
            result = step(*args)
            left[0] -= 1
            if not left[0]:
                raise Killed
            return result

        return run

    with monkeypatch.context() as patch:
        for name in ("create", "delete"):
            patch.setattr(Folder, name, mortal(getattr(Folder, name)))
        for life in count(1):
            left[0] = life
            try:
                assert await archive(settings, app, **NOW) == []
                break
            except Killed:
                assert replayed(settings) == state
    assert life > 4 and kept(settings) == [] and replayed(settings) == state
    assert (await digests(settings, app))["spent"] == views["spent"]
    assert (await cli(settings, "verify", "--json"))["ok"]


@given(st.lists(st.integers(0, 70), min_size=3, max_size=3).map(sorted))
def test_a_checkpoint_leads_to_the_same_root_from_anywhere_in_its_run(places):
    (first, read, last), peaks = places, [b""]
    leaves = [leaf_hash(b"%d" % number) for number in range(last + 1)]
    for size, leaf in enumerate(leaves):
        peaks.append(grown(peaks[-1], size, leaf))
    checkpoint = HistoryDeleted(first, subtrees_over(first, leaves[first:]), (), 0)
    assert peaks_after(checkpoint, last, peaks[read], read) == peaks[-1]
