"""The verbs as an operator runs them, on real servers."""

import asyncio
import logging
import secrets
import shutil

import fastavro
import pytest
from pydantic import SecretStr
from redis import Redis

import remit
from remit.infra.kafka import LocalKafka
from remit.insight.audit.exporting import latest_seals
from remit.kernel.partition.ports import wall_clock
from remit.projections.engine.rebuild import rebuild
from remit.projections.queries.views import Views
from remit.streams import log
from tests.audit.verbs import cli
from tests.bank import Bank, bank_app
from tests.cluster import eventually, fresh_settings, running, serving

PERSON, PLANTED = "pat@example.com", "PLANTED-" + secrets.token_hex(8)
BIG = {"paid-since": 6_000, "never-paid": 7_000}


@pytest.fixture(scope="module")
def second(tmp_path_factory):
    """A broker whose files a test may search, and the empty cluster of a restore."""
    folder = tmp_path_factory.mktemp("kafka")
    with LocalKafka(folder) as kafka:
        yield kafka


async def digests(settings, app):
    await asyncio.to_thread(rebuild, settings, app)
    async with Views(settings) as views:
        return {view.name: view.active.digest for view in await views.status()}


def stored(settings, topic):
    records = sorted(log.everything(settings, topic), key=lambda record: record.partition)
    return [(record.key, record.value, record.signature, record.command) for record in records]


async def refund(client, session, cents, **more):
    async with client.task(session, agent="support", **more) as run:
        return await run.step("refund").submit("refund", order_id="A2", cents=cents)


async def test_seals_outlast_a_takeover_on_an_empty_disk_and_a_new_key(settings, tmp_path):
    settings = settings.model_copy(update={"seal_every_s": 0.1})
    app, kept, bundle = bank_app(Bank()), tmp_path / "seals.json", tmp_path / "ticket.json"
    async with running(app, settings) as client:
        await refund(client, "ticket", 5)
    await cli(settings, "export", "--seals", "-o", kept)
    old = (await cli(settings, "export", "--public-key")).strip()

    shutil.rmtree(settings.home / "decider")
    settings = settings.model_copy(update={"seal_secret": SecretStr(secrets.token_hex(32))})
    async with running(app, settings) as client:
        await refund(client, "later", 6)
        await cli(settings, "export", "ticket", "-o", bundle)
    new = (await cli(settings, "export", "--public-key")).strip()
    assert {seal.key for seal in latest_seals(settings)} == {new} != {old}

    outsider = {"REMIT_ROOT_SECRET": None, "REMIT_SEAL_SECRET": None}
    keys = ["--key", old, "--key", new]
    report = await cli(settings, "verify", "--json", "--seal", kept, *keys, **outsider)
    assert 0 < report["grew_from"] < report["sealed"] == report["decisions"]
    assert (await cli(settings, "verify", "--json"))["effects"] == 2
    offline = outsider | {"REMIT_KAFKA": None, "REMIT_HOME": str(tmp_path / "nowhere")}
    assert (await cli(settings, "verify", bundle, "--json", *keys, **offline))["effects"] == 1


async def test_a_restore_gives_the_same_log_and_views_and_repeats_no_effect(
    settings, second, tmp_path
):
    app, folder = bank_app(bank := Bank(), timeout=1), tmp_path / "export"
    async with running(app, settings) as client:
        await refund(client, "done", 5, subject=PERSON)
        # Its key has expired by the time of the restore, and what it did must still stand.
        brief = await client.governor.issue(
            "human:brief", roles=["*"], expires_ms=wall_clock() + 4000
        )
        await client.using(brief).human().halt(tool="identify")
        waiting = {name: await refund(client, name, cents) for name, cents in BIG.items()}
    await cli(settings, "export", "--all", "--with-keys", "-o", folder)
    before, views = stored(settings, "events"), await digests(settings, app)
    with (folder / "events-0.avro").open("rb") as file:
        assert next(fastavro.reader(file))["value"] == before[0][1]
    assert (await cli(settings, "verify", folder, "--json"))["decisions"] == len(before)

    async with running(app, settings) as client:
        held = waiting["paid-since"]
        await client.human("lead").approve("paid-since", held.key, held.binding)
        await eventually(lambda: bank.amounts == [5, 6_000])
        receipt = await cli(settings, "erase", PERSON, "--json")
    assert receipt["copies"] == [str(folder.resolve())]

    new = settings.model_copy(update={"kafka": second.bootstrap, "home": tmp_path / "new"})
    assert "already has" in await cli(settings, "restore", folder, code=1)
    assert "ROOT_SECRET" in await cli(new, "restore", folder, code=1, REMIT_ROOT_SECRET="x" * 32)
    restored = await cli(new, "restore", folder, "--json")
    assert {op["session"] for op in restored["open_writes"]} == set(BIG)
    assert (stored(new, "events"), await digests(new, app)) == (before, views)

    async with serving(app, new, "decider", "outbox"), remit.connect(new) as client:
        assert set((await client.governor.control()).halts) == {("all", ""), ("tool", "identify")}
        for name, held in waiting.items():
            await client.human("lead").approve(name, held.key, held.binding)
        assert (await refund(client, "done", 5)).skipped
        assert bank.amounts == [5, 6_000]
        await client.human().resume()

        async def finish(name):
            async with client.task(name, agent="support") as run:
                await run.step("refund").call("refund", order_id="A2", cents=BIG[name])

        await asyncio.gather(*map(finish, BIG))
    assert bank.amounts == [5, 6_000, 7_000]
    assert (await cli(new, "verify", "--json"))["effects"] == 3


def everywhere(settings, second):
    files = (p for root in (second.folder, settings.home) for p in root.rglob("*") if p.is_file())
    found = [file.read_bytes() for file in files if file.suffix not in (".index", ".timeindex")]
    with Redis.from_url(settings.redis_url) as redis:
        for key in redis.scan_iter(f"*{settings.namespace}*", count=10_000):
            kind = redis.type(key)
            found += [key, *(redis.zrange(key, 0, -1) if kind == b"zset" else ())]
            found += [a + b for a, b in redis.hgetall(key).items()] if kind == b"hash" else []
    return b"".join(found)


async def test_after_an_erasure_a_planted_string_is_nowhere(second, redis_url, tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "remit")
    settings = fresh_settings(second.bootstrap, redis_url, tmp_path / "home")
    app = bank_app(bank := Bank())

    @app.view(version=1, types=["remit.Proposed"])
    def seen(state: list | None, event: remit.ViewEvent) -> list:
        return [*(state or []), event.data["args"]]

    bank.orders[PLANTED] = bank.orders["A2"]
    async with running(app, settings) as client:
        async with client.task("bystander", agent="support") as run:
            await run.step("who").call("identify", customer="BYSTANDER")
        for name in ("first", "second", "third"):
            await plant(client, name, bank)
        await digests(settings, app)
        async with Views(settings) as views:
            assert PLANTED in str(await views.get(seen, "first"))
        receipt = await cli(settings, "erase", PERSON, "--json")
        assert receipt["sessions"] == ["first", "second", "third"]
        async with Views(settings) as views:
            assert await views.get(seen, "first") is None
        with pytest.raises(remit.RemitError, match="session_erased"):
            await plant(client, "first", bank)
    assert bank.amounts == [5] * 3

    found = everywhere(settings, second) + caplog.text.encode()
    assert b"BYSTANDER" in found
    assert PLANTED.encode() not in found and PERSON.encode() not in found
    assert settings.vault().blobs.names("keys/") == settings.vault().blobs.names("subjects/") == []
    assert (await cli(settings, "verify", "--json"))["effects"] == 3
    assert set(await digests(settings, app)) >= {"sessions", "operations", "inbox", "seen"}


async def plant(client, name, bank):
    async with client.task(name, agent="support", subject=PERSON) as run:
        bank.faults.append(remit.Retry(f"busy with {PLANTED}"))
        await run.step("refund").call("refund", order_id=PLANTED, cents=5)
        held = await run.step("large").submit("refund", order_id=PLANTED, cents=90_000)
        await client.human("lead").reject(name, held.key, f"not for {PLANTED}")
        await run.step("who").call("identify", customer=PLANTED)
        with pytest.raises(remit.RemitError, match="invalid_arguments"):
            await run.step("typo").call("identify", customer="c", **{PLANTED: 1})
        await run.record("reply", lambda: f"{PLANTED} " * 2_000)
        await run.trail.query("crm", read=PLANTED)
        await run.complete(PLANTED)
