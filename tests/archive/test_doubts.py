"""Every doubt keeps the data."""

import asyncio
import shutil
from itertools import count

import pytest
from pydantic import SecretStr

import remit
from remit.insight.archiver import trimming
from remit.insight.archiver.service import Archiver
from remit.schemas.intents import Propose
from remit.storage import archive as stored
from remit.storage.archive import ArchiveDamaged
from remit.storage.backends import Folder
from remit.streams import log
from remit.streams.settings import DAY_MS
from tests.archive.support import archive, changed, folder, lows, refund, trim, whole
from tests.audit.verbs import cli
from tests.cluster import eventually, role_process, running, serving

UNTRIMMED = {0: 0, 1: 0}


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def harms(settings):
    """Each leaves one file changed or missing, gives its name, and then puts it back."""
    files, manifests = (
        sorted(folder(settings).glob(f"events/0/*.{it}")) for it in ("avro", "json")
    )
    commands = min(folder(settings).glob("commands/0/*.avro"))
    for path in (files[1], manifests[1], commands):
        for harm in (flip, lambda it: it.unlink()):
            kept = path.read_bytes()
            harm(path)
            yield path
            path.write_bytes(kept)


async def test_a_changed_or_missing_file_is_named_and_stops_the_trimming(held, settings):
    await archive(settings)
    for path in harms(settings):
        (fault,) = (await cli(settings, "verify", "--json", code=1))["faults"]
        assert fault["code"] == "bad_archive" and path.name in fault["detail"]
        (why,) = await archive(settings, trim_after_days=0)
        assert path.name in why and lows(settings, path.parts[-3])[0] == 0
    await trim(settings)
    for path in harms(settings):
        assert path.name in str((await cli(settings, "verify", "--json", code=1))["faults"])
        with pytest.raises(ArchiveDamaged, match=path.name):
            whole(settings, path.parts[-3])
    (last := max(folder(settings).glob("events/0/*.json"))).unlink()
    assert last.name in str((await cli(settings, "verify", "--json", code=1))["faults"])


async def test_a_decider_waits_for_a_missing_file_and_then_repeats_nothing(
    held, app, bank, settings, caplog
):
    await trim(settings)
    shutil.rmtree(settings.home / "decider")
    path = min(folder(settings).glob("events/0/*.avro"))
    away = path.rename(settings.home / "away")

    async def put_back():
        await eventually(lambda: path.name in caplog.text)
        away.rename(path)

    mending = asyncio.create_task(put_back())
    async with serving(app, settings, "decider", "outbox"), remit.connect(settings) as client:
        await asyncio.gather(*(refund(client, f"ticket-{n}", n) for n in range(1, 13)))
    assert mending.done() and len(bank.amounts) == 12


class Killed(BaseException):
    pass


async def test_killing_the_archiver_at_any_step_loses_nothing(held, settings, monkeypatch):
    """Each life gets one step further than the last: it dies before or after a write."""
    before, left = (whole(settings), whole(settings, "commands")), [0]

    def tick():
        left[0] -= 1
        if not left[0]:
            raise Killed

    def mortal(step):
        def run(*args, **named):
            tick()
            result = step(*args, **named)
            tick()
            return result

        return run

    monkeypatch.setattr(Archiver, "_publish_schemas", lambda _: None)
    for owner, name in ((Folder, "create"), (Folder, "delete"), (trimming, "_delete")):
        monkeypatch.setattr(owner, name, mortal(getattr(owner, name)))
    for life in count(1):
        left[0] = life
        try:
            assert await archive(settings, trim_after_days=0) == []
            break
        except Killed:
            assert (whole(settings), whole(settings, "commands")) == before
    assert life > 8 and all(lows(settings).values()) and all(lows(settings, "commands").values())
    assert (whole(settings), whole(settings, "commands")) == before
    files, manifests = (list(folder(settings).rglob(f"*.{it}")) for it in ("avro", "json"))
    assert len(files) == len(manifests)
    assert (await cli(settings, "verify", "--json"))["ok"]


async def test_an_archiver_that_gets_sigkill_as_it_writes_loses_nothing(app, settings):
    quick = changed(settings, seal_every_s=0.1, archive_every_s=0.05, trim_after_days=0)
    archiver = role_process("tests.streams.till:app", quick, "archiver")

    def files():
        return set(folder(settings).rglob("*.avro"))

    async def keep_refunding(client):
        while not is_over:
            paid.append(len(paid))
            await refund(client, f"ticket-{len(paid)}", 5)

    paid, is_over = [], False
    async with running(app, quick) as client:
        load = asyncio.create_task(keep_refunding(client))
        for _ in range(3):
            before = files()
            archiver.start()
            try:
                await eventually(lambda before=before: len(files() - before) > 1)
            finally:
                archiver.kill()
        is_over = True
        await load
    await trim(settings)
    report = await cli(settings, "verify", "--json")
    assert report["ok"] and report["effects"] == len(paid)


async def test_two_archivers_at_once_leave_one_archive(held, settings):
    before = whole(settings)
    await asyncio.gather(*(archive(settings, trim_after_days=0) for _ in range(2)))
    await trim(settings)
    assert whole(settings) == before and (await cli(settings, "verify", "--json"))["ok"]


async def test_a_round_does_not_read_the_seals_of_years_past(held, app, settings, monkeypatch):
    assert await archive(settings) == []
    seals = settings.home / "blobs/named/seals" / settings.namespace
    for seal in list(seals.rglob("*.bin")):
        seal.rename(seal.with_stem(str(int(seal.stem) - 2 * DAY_MS)))
    old = {path.name for path in seals.rglob("*.bin")}
    async with running(app, settings) as client:
        await refund(client, "later", 1)

    opened, read = set(), Folder.read
    monkeypatch.setattr(Folder, "read", lambda *at: opened.add(at[1].split("/")[-1]) or read(*at))
    assert await archive(settings) == []
    assert not opened & old
    archived = sum(log.Archive(settings).of("events", it).last().decisions for it in (0, 1))
    assert archived == len(whole(settings))


async def test_only_what_is_old_sealed_and_copied_exactly_is_trimmed(held, settings, monkeypatch):
    seals = settings.home / "blobs/named/seals"
    away = seals.rename(settings.home / "away")
    assert await archive(settings, trim_after_days=0) == [] and not folder(settings).exists()
    away.rename(seals)

    other = SecretStr("another secret than the deciders'")
    assert "No seal" in (await archive(settings, trim_after_days=0, seal_secret=other))[0]
    with monkeypatch.context() as patch:
        patch.setattr("remit.kernel.partition.ledger.leaf_hash", lambda _: bytes(32))
        assert "not what was sealed" in (await archive(settings, trim_after_days=0))[0]
    assert not list(folder(settings).rglob("*.json"))

    with monkeypatch.context() as patch:  # a bug that drops a header
        write = stored.avro_file
        patch.setattr(stored, "avro_file", lambda rows: write(it | {"place": None} for it in rows))
        assert await archive(settings, trim_after_days=1) == []
    assert "REMIT_BLOBS" in (await archive(settings, trim_after_days=0, dev=False))[0]
    assert "differs from Kafka" in (await archive(settings, trim_after_days=0))[0]
    assert lows(settings) == lows(settings, "commands") == UNTRIMMED


@pytest.mark.parametrize("direct", [True, False])
async def test_plain_text_that_was_refused_is_not_archived(app, settings, direct):
    async with running(app, settings := changed(settings, direct=direct)) as client:
        await refund(client, "pat", 5, subject="pat@example.com")
        async with client.task("pat", agent="support") as run:
            clear = client.vault.wrap({"customer": "PLANTED"})
            with pytest.raises(remit.RemitError, match="not_encrypted"):
                await run.channel.ask(Propose(run.task, run.number, "who", "identify", clear))
        await refund(client, "pat", 5)

    def leaks():
        records = whole(settings) + whole(settings, "commands")
        return [it for it in records if b"PLANTED" in it.value + (it.command or b"")]

    assert leaks()
    assert await archive(settings, trim_after_days=0) == []
    assert not leaks() and (await cli(settings, "verify", "--json"))["ok"]


async def test_the_role_archives_and_trims_while_work_goes_on(app, settings):
    quick = changed(settings, seal_every_s=0.1, archive_every_s=0.1, trim_after_days=0)
    async with running(app, quick, ("decider", "outbox", "archiver")) as client:
        for number in range(1, 7):
            await refund(client, f"ticket-{number}", number)
        await eventually(lambda: all(lows(settings).values()))
    assert (await cli(settings, "verify", "--json"))["effects"] == 6
    assert "Offsets in Kafka" in await cli(settings, "archive", "--status")
