"""A client with an address and a key, and neither Kafka nor the blob store."""

import asyncio
import random

import pytest
from aiokafka.partitioner import murmur2 as kafkas_murmur2
from pydantic import SecretStr
from pydantic_ai import Agent

import remit
from remit.agents.pydantic_ai import Governed
from remit.schemas.murmur import murmur2
from remit.streams import log
from remit.streams.direct.errands import Enrol, Hide, ListTools, Open, Wrap
from remit.streams.direct.frames import Part
from remit.streams.direct.lines import MAX_LINES
from remit.streams.kafka import decider_group
from tests.agents.desk import Script, call
from tests.client import office
from tests.client.conftest import Site
from tests.cluster import apply, eventually, role_process, serving, start_ready
from tests.streams.support import session_on

LONG = "dear " * 150_000  # more than one part


async def test_it_has_the_whole_run(site, settings):
    own = await site.settings_of("agent:clerk", tools=["file_letter", "post", "unlock"])
    human = await site.settings_of("human:lead", roles=["supervisor"])
    async with remit.connect(own) as client, remit.connect(human) as lead:
        async with client.task("t", subject="mia") as run:
            assert await run.step("long").call(office.file_letter, LONG, copies=50) == LONG * 50
            await run.step("typed").call(office.unlock, SecretStr("hunter-1"))
            await run.step("named").call("unlock", password="hunter-2")
            held = await run.step("post").submit("post", to="sam")
            await lead.human().approve("t", held.key, held.binding, args={"to": "kim"})
            assert await run.step("post").call("post", to="sam") == "kim"
            (forecast,) = await run.dry_run(remit.Call("post", {"to": "max"}))
            assert forecast.verdict == "hold"
            async with run.child("part") as child:
                assert await child.record("reply", lambda: LONG) == LONG
                assert await child.record("reply", str) == LONG
                assert await child.complete()
            assert await run.complete("Done.", state={"notes": LONG})

        def resume():
            with remit.connect_blocking(own) as blocking, blocking.task("u", session="t") as again:
                return again.state

        assert await asyncio.to_thread(resume) == {"notes": LONG}
        async with client.task("plain") as run:
            await run.step("named").call("unlock", password="hunter-3")
            with pytest.raises(remit.RemitError, match="Set REMIT_BLOBS"):
                client.vault.blobs.put(b"")
        with pytest.raises(remit.RemitError, match="takes Kafka"):
            client.subscribe()
        for change in lead.human().apply(office.app), lead.human().halt():
            with pytest.raises(remit.RemitError, match="takes Kafka"):
                await change
    assert office.received() == ["dear dear  750000", "hunter-1", "hunter-2", "kim", "hunter-3"]
    stored = b"".join(record.value + (record.command or b"") for record in log.everything(settings))
    assert b"hunter" not in stored and b"kim" not in stored


async def test_its_key_bounds_the_tools_it_sees_and_the_errands_it_may_send(site):
    own = await site.settings_of("agent:clerk", tools=["file_*"])
    model = Script(call("file_letter", text="hello"), "Filed.")
    async with site.admin.task("theirs", agent="other", subject="sam") as theirs:
        sealed = await theirs.channel.wrap("private")
    async with remit.connect(own) as client, client.task("mine") as run:
        await Agent(model).run("File it.", capabilities=[Governed(run)])
        assert model.offered[0] == ["file_letter"] and office.received() == ["hello 5"]
        with pytest.raises(remit.RemitError):
            await run.step("not mine").call("unlock", password="hunter")
        assert not [it for it in log.everything(site.admin.settings) if b"hunter" in it.value]

        bus, key = client.link.bus, own.own_key()
        for job in Open(sealed), Wrap(b"1", None), Hide(["a"]), Enrol("sam"), ListTools(-1):
            with pytest.raises(remit.RefusalError, match="session_not_granted"):
                await bus.errands.ask(key, "theirs", job, object)
        with pytest.raises(remit.RefusalError, match="wrong_subject"):
            await run.channel.vault.aopen(sealed)

        (decider,) = bus._connections
        for line in range(MAX_LINES + 1):
            decider.send(Part(-1 - line, b"", is_last=False))
        await eventually(lambda: decider not in bus._connections)
        assert await run.record("after", lambda: LONG) == LONG


async def test_it_finds_the_second_decider_and_outlives_the_first(settings, tmp_path, receiver):
    await apply(office.app, settings)
    first, second = (role_process(office.NAME, settings, "decider", name) for name in "ab")
    try:
        await start_ready(first)
        (address,) = await decider_group.addresses(settings)
        await start_ready(second)
        async with serving(office.app, settings, "outbox"), remit.connect(settings) as admin:
            own = await Site(admin, address, tmp_path / "none").settings_of("agent:clerk")
            async with remit.connect(own) as client:

                async def file(name, partition):
                    async with client.task(name, session=session_on(partition), subject="m") as run:
                        assert await run.step("file").call("file_letter", text=LONG) == LONG

                routes = client.link.bus._routes
                await eventually(lambda: len({routes[n].owner for n in (0, 1)} - {None}) == 2)
                await asyncio.gather(file("before", 0), file("before", 1))
                async with (
                    client.task("open", session=session_on(0)) as one,
                    client.task("open", session=session_on(1)) as other,
                ):
                    wrapping = asyncio.gather(*(it.channel.wrap(LONG) for it in (one, other)))
                    first.kill()
                    assert len({payload.digest for payload in await wrapping}) == 1
                await asyncio.gather(file("after", 0), file("after", 1))
    finally:
        first.kill()
        second.kill()
    assert len(office.received()) == 4


def test_a_session_is_placed_as_kafkas_clients_place_it():
    dice = random.Random(1)
    for data in (dice.randbytes(length) for length in range(300)):
        assert murmur2(data) == kafkas_murmur2(data) & 0xFFFFFFFF
