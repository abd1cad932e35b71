"""Once Kafka is trimmed, every reader finds the archive and the topic as one log."""

import json
import shutil
from concurrent.futures import wait
from datetime import datetime
from io import BytesIO

import avro.datafile
import avro.io
import avro.schema
import pytest
from pydantic import SecretStr

import remit
from remit import events
from remit.insight.archiver import service
from remit.insight.audit.export_folder import Export
from remit.insight.audit.restoring import at_their_offsets, restore_blobs, restore_control, write
from remit.projections.queries.views import Views
from remit.schemas.formats import FORMAT, Switched
from remit.streams import log
from remit.streams.checks import blob_store, log_health
from remit.streams.kafka import clients, topics
from tests.archive.support import (
    BOTH,
    archive,
    changed,
    digests,
    folder,
    lows,
    refund,
    trim,
    whole,
)
from tests.audit.verbs import cli
from tests.cluster import eventually, fresh_settings, serving
from tests.compatibility.record import RELEASES, read


async def test_after_trimming_every_reader_finds_what_it_found_before(
    held, app, bank, settings, tmp_path
):
    async def findings():
        return {
            "events": whole(settings),
            "commands": whole(settings, "commands"),
            "digests": await digests(settings, app),
            "verify": await cli(settings, "verify", "--json"),
            "why": await cli(settings, "why", held.key, "--json"),
            "show": await cli(settings, "show", "ticket-1", "--json"),
            "tail": await cli(settings, "tail", "ticket-7", "--no-follow"),
            "bundle": await cli(settings, "export", "ticket-1", "-o", tmp_path / "bundle")
            and (tmp_path / "bundle").rename(tmp_path / "read").read_bytes(),
        }

    before = await findings()
    assert await archive(settings) == [] and lows(settings) == {0: 0, 1: 0}
    await trim(settings)
    last = {record.partition: record.offset for record in before["events"]}
    assert lows(settings) == last and all(lows(settings, "commands").values())
    assert log.beginnings(settings, "control", [0]) == {0: 0}
    assert await findings() == before
    await cli(settings, "export", "--all", "-o", tmp_path / "export")
    assert await cli(settings, "verify", tmp_path / "export", "--json") == before["verify"]
    assert list(log_health.lost_beginnings(settings, log_health.spans(settings, 2))) == []

    shutil.rmtree(settings.home / "decider")
    roles = serving(app, settings, "decider", "outbox", "projector")
    async with roles, remit.connect(settings) as client, Views(settings) as views:
        for number in range(1, 13):
            assert await refund(client, f"ticket-{number}", number) == f"paid {number}"
        await client.human("lead").approve("large", held.key, held.binding)
        await eventually(lambda: 6000 in bank.amounts)
        await views.catch_up()
        assert (await views.operation(held.key)).approvals
    assert sorted(bank.amounts) == [*range(1, 13), 6000]


@pytest.mark.parametrize("how", ["alone", "in a group", "since a time"])
async def test_a_subscriber_reads_the_archive_and_goes_on_in_the_topic(held, app, settings, how):
    await trim(settings)
    options = {
        "alone": {},
        "in a group": {"group": "mailer"},
        "since a time": {"since": datetime(2020, 1, 1)},
    }[how]
    async with serving(app, settings, "decider", "outbox"), remit.connect(settings) as client:
        await refund(client, "ticket-13", 13)
        sessions = []
        async with client.subscribe(types=[events.Executed], **options) as receipts:
            async for each in receipts:
                sessions.append(each.session)
                if len(sessions) == 13:
                    break
    assert sorted(sessions) == sorted(f"ticket-{number}" for number in range(1, 14))


async def test_a_reader_that_is_overtaken_by_trimming_misses_nothing(held, settings, monkeypatch):
    before, take, calls = whole(settings), log.take, []

    def take_few_then_lose(consumer, wait_s, _most):
        if len(calls) == 2:
            calls.append("lost")
            raise log.LostRecords("as Kafka tells a reader that it has trimmed past")
        if found := take(consumer, wait_s, 3):
            calls.append(found)
        return found

    batches = log.read(settings, "events", {0: 0, 1: 0}, log.ends(settings, "events", BOTH))
    with monkeypatch.context() as patch:
        patch.setattr(log, "take", take_few_then_lose)
        first = next(filter(None, batches))
    await trim(settings)
    monkeypatch.setattr(log, "take", take_few_then_lose)
    found = first + [record for batch in batches for record in batch]
    assert "lost" in calls and sorted(found, key=lambda it: it.partition) == before


async def test_apaches_own_avro_library_reads_the_archive(held, settings):
    await archive(settings)
    root, paid = folder(settings), []

    def decoded(framed):
        text = (root / f"schemas/{int.from_bytes(framed[1:5])}.avsc").read_text()
        reader = avro.io.DatumReader(avro.schema.parse(text))
        return reader.read(avro.io.BinaryDecoder(BytesIO(framed[5:])))

    for path in root.glob("events/*/*.avro"):
        with avro.datafile.DataFileReader(path.open("rb"), avro.io.DatumReader()) as rows:
            for row in (row for row in rows if "remit.Executed" in row["events"]):
                messages = decoded(row["value"])["events"]
                (body,) = (it["body"] for it in messages if it["type"] == "remit.Executed")
                paid.append((row["session"], json.loads(decoded(body)["result"]["inline"])))
    assert sorted(paid) == sorted((f"ticket-{n}", f"paid {n}") for n in range(1, 13))


async def test_what_release_0_1_0_wrote_is_archived_whole(kafka, redis_url, tmp_path, monkeypatch):
    """That release recorded it on a clock of its own, which may be ahead of this one."""
    lenient = {"message.timestamp.after.max.ms": str(2**62)}
    monkeypatch.setattr(topics, "CONFIG", {it: own | lenient for it, own in topics.CONFIG.items()})
    monkeypatch.setattr(service, "wall_clock", lambda: 2**47)
    release = RELEASES / "0.1.0"
    export, secret = Export(release / "export"), read(release, "log")["throwaway_root_secret"]
    settings = fresh_settings(kafka, redis_url, tmp_path, namespace="remit", root_secret=secret)
    settings = changed(settings, seal_secret=SecretStr("the seal's secret"))
    try:
        restore_control(export, settings)
        for number in BOTH:
            write(settings, "events", number, export.records("events", number))
            write(
                settings, "commands", number, at_their_offsets(export.records("commands", number))
            )
        topics.create(settings)
        blob_store.mark(settings)
        restore_blobs(export, settings.vault().blobs)
        before, views = whole(settings), await digests(settings)
        async with Views(settings) as reader:
            found = await reader.find("")
        shutil.rmtree(settings.home / "index")

        assert all("remit upgrade" in why for why in await archive(settings, trim_after_days=0))
        assert lows(settings) == {0: 0, 1: 0}
        async with remit.connect(settings) as client:
            governor = client.governor
            await governor.change(Switched(FORMAT), governor.keyring.root, wait=False)
        await trim(settings)
        assert lows(settings) == {record.partition: record.offset for record in before}
        assert (whole(settings), await digests(settings)) == (before, views)
        report = await cli(settings, "verify", "--json", REMIT_SEAL_SECRET=None)
        assert report["decisions"] == len(before)
        async with Views(settings) as reader:
            assert await reader.find("") == found and found.total > 5
    finally:
        admin = clients.admin(settings)
        wait(admin.delete_topics(list(map(settings.topic, topics.CONFIG))).values())
