"""Seals cover the control topic, and a backup of a rotated namespace can be restored."""

import asyncio

import pytest
from msgspec.structs import replace

import remit
from remit.insight.audit.sources import Cluster
from remit.insight.audit.verifying import Trust, verify
from remit.policy.control.root_secrets import InForce
from remit.schemas.codec import decode, unpack
from remit.schemas.control import Granted
from remit.schemas.envelopes import ControlRecord
from remit.schemas.sending import signed_change
from remit.storage.seals import stored_seals
from remit.streams.decider.snapshots import Snapshots, Unfit
from remit.streams.kafka import clients, topics
from tests.audit.verbs import cli
from tests.bank import Bank, bank_app
from tests.cluster import eventually, running, serving
from tests.keys.support import InMemory, with_new_secret, without_root
from tests.keys.test_attestations import events, read_through
from tests.outage import marked_vault


async def test_an_auditor_with_no_secret_sees_a_grant_that_the_root_rewrote(settings):
    settings = settings.model_copy(update={"seal_every_s": 0.1})
    blobs, root = settings.vault().blobs, settings.keyring().root
    async with running(bank_app(Bank()), settings, ["decider"]) as client:
        await client.governor.sync(0, root)
        await client.governor.issue("human:eve", roles=["admin"])  # no decision follows it
        last = (await client.governor.control()).offset
        await eventually(
            lambda: any(it.control.offset == last for it in stored_seals(blobs, settings.namespace))
        )
    source = await asyncio.to_thread(Cluster, without_root(settings))
    *earlier, granted = await asyncio.to_thread(lambda: list(source.records("control", 0)))
    records, trust = source.records, Trust(keys=[settings.sealing_key().public])

    def audit(*control):
        source.records = lambda topic, n: iter(control) if topic == "control" else records(topic, n)
        return verify(source, trust)

    sound = audit(*earlier, granted)
    assert (sound.faults, sound.control_sealed) == ([], last + 1)
    terms = unpack(decode(granted.value, ControlRecord).message, Granted)
    milder = signed_change(replace(terms, roles=()), last - 1, root, settings.namespace, 0)
    rewritten = granted._replace(value=milder.value, signature=milder.signature)
    backdated = granted._replace(appended_ms=1)
    found = [audit(*earlier, *rest).faults for rest in ([rewritten], [backdated], [])]
    assert [fault.code for [fault] in found] == ["seal_mismatch", "seal_mismatch", "cut_off"]
    seal = source.seals[0]
    assert not replace(seal, control=replace(seal.control, offset=0)).is_signed


async def test_a_backup_from_after_a_rotation_is_restored_and_read(settings, tmp_path):
    app, new, folder = bank_app(bank := Bank()), with_new_secret(settings), tmp_path / "backup"

    async def refund(client, name):
        async with client.task(name, agent="a") as run:
            await run.step("refund").call("refund", order_id="A1", cents=5)

    async with running(app, new) as client:
        await refund(client, "before")
        await cli(new, "secret", "rotate", "--window", "1h")
    await cli(new, "export", "--all", "--with-keys", "-o", folder)
    admin = clients.admin(new)
    for removed in admin.delete_topics([*map(new.topic, topics.CONFIG)]).values():
        removed.result()
    await eventually(lambda: not any(new.namespace in it for it in admin.list_topics().topics))

    assert "rotated to root secret 2" in await cli(settings, "restore", folder, code=1)
    await cli(new, "restore", folder, "--partitions", 4)
    async with serving(app, new, "decider", "outbox"), remit.connect(new) as client:
        await client.human("admin").resume()
        await refund(client, "before")  # the same call has the same fingerprint, so no conflict
        await refund(client, "after")
    assert bank.amounts == [5, 5]
    reader = without_root(new, public_key=settings.keyring().signing_key.public)
    own = [it for it in await asyncio.to_thread(events, new) if it.key == b"_partition/0"]
    assert await read_through(reader, own[-1])
    assert (await cli(new, "verify", "--json"))["effects"] == 2


def test_a_snapshot_under_a_retired_secret_is_passed_over(tmp_path):
    settings = InMemory().settings.model_copy(update={"blobs": str(tmp_path)})
    marked_vault(settings.blobs, settings.namespace)
    Snapshots(settings, "log", 0).save(1000, [b"rows"])

    def fetch(in_force):
        snapshots = Snapshots(settings, "log", 0, lambda: in_force)
        with (tmp_path / "fetched").open("wb") as file:
            list(snapshots._fetch(snapshots._names()[0], file))

    fetch(InForce(2, 2**47))
    with pytest.raises(Unfit, match="no decider signed it"):
        fetch(InForce(2, 0))
