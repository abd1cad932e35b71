"""The store's proof, and an outage of a real folder, on real servers."""

import asyncio
import shutil

import pytest

import remit
from remit.infra import startup_checks
from remit.schemas.errors import RefusalError
from remit.storage.blobs import MARKS, Blobs
from remit.storage.subjects import Subject
from remit.streams.checks import blob_store
from remit.streams.kafka import topics
from tests.audit.verbs import cli
from tests.bank import Bank, bank_app
from tests.cluster import eventually, running, serving
from tests.outage import marked_vault, moved


def at(settings, folder):
    return settings.model_copy(update={"blobs": str(folder)})


async def refund(client, session, **more):
    async with client.task(session, agent="support", **more) as run:
        await run.step("refund").submit("refund", order_id="A1", cents=5)


async def test_a_write_outlasts_an_outage_and_no_role_takes_another_store(
    settings, tmp_path, monkeypatch
):
    monkeypatch.setattr("remit.streams.settings.KEY_KEPT_S", 0)  # or it might not need the store
    settings, app = at(settings, folder := tmp_path / "blobs"), bank_app(bank := Bank())
    async with running(app, settings) as client:
        await client.human().halt()
        await refund(client, "personal", subject="pat")
        with moved(folder):
            await client.human().resume()
            await refund(client, "neighbour")
            await eventually(lambda: bank.paid)
            assert "is away" in await cli(settings, "erase", "pat", code=1)
            assert len(bank.paid) == 1
        await eventually(lambda: len(bank.paid) == 2)

    marked_vault(staging := tmp_path / "staging", settings.namespace)  # another of the same name
    for role, wrong in [("decider", "typo"), ("projector", "typo"), ("outbox", staging)]:
        with pytest.raises(remit.RemitError, match="not the one that the namespace"):
            await serving(app, at(settings, tmp_path / wrong), role).__aenter__()
    assert not (tmp_path / "typo").exists()
    unset = settings.model_copy(update={"blobs": None})
    findings = await asyncio.to_thread(startup_checks.prove, unset, ["decider"])
    assert {it.check: it.level for it in findings}["blob store"] == "warn"
    assert not (unset.home / "blobs").exists()

    # The release before marks leaves only seals, and those of another log prove nothing.
    shutil.rmtree(folder / "named" / MARKS)
    await asyncio.to_thread(blob_store.prove, settings)
    other = Blobs(tmp_path / "other")
    for name in (blobs := Blobs(folder)).names("seals/"):
        other.write(name, blobs.read(name).replace(b'"size": ', b'"size": 1'))
    with pytest.raises(blob_store.WrongBlobStore):
        await asyncio.to_thread(blob_store.prove, at(settings, other.location), as_decider=True)
    await asyncio.to_thread(blob_store.prove, settings, as_decider=True)
    assert len(blobs.names(MARKS)) == 2

    new = at(settings, tmp_path / "new")
    assert "lacks 1 of the keys" in await cli(new, "adopt-blobs", code=1)
    (lost,) = (await cli(new, "adopt-blobs", "--write-off-keys", "--json"))["written_off"]
    await asyncio.to_thread(blob_store.prove, new)
    with pytest.raises(RefusalError, match="payload_erased"):
        new.vault().key(lost)
    assert len(bank.paid) == 2


async def test_a_restored_store_is_proven_and_tells_erased_from_left_out(settings, tmp_path):
    app = bank_app(bank := Bank())
    async with running(app, settings) as client:
        for name in ("pat", "sam"):
            await refund(client, name, subject=name)
        await eventually(lambda: len(bank.paid) == 2)
        pat, sam = (Subject(client.vault.blobs, settings.namespace, it) for it in ("pat", "sam"))
        key_ids = pat.key_id(), sam.key_id()
        await cli(settings, "erase", "pat")
    await cli(settings, "export", "--all", "-o", tmp_path / "backup")
    admin = topics.Admin(settings).client
    for removed in admin.delete_topics([*map(settings.topic, topics.CONFIG)]).values():
        await asyncio.to_thread(removed.result)
    await eventually(lambda: settings.namespace not in str(admin.list_topics(timeout=5).topics))

    new = at(settings, tmp_path / "new")
    assert "lacks: 1." in await cli(new, "restore", tmp_path / "backup")
    await asyncio.to_thread(blob_store.prove, new)
    assert [len(new.vault().blobs.names(it)) for it in ("erased/", "written-off/")] == [1, 1]
    for key_id in key_ids:
        with pytest.raises(RefusalError, match="payload_erased"):
            new.vault().key(key_id)
