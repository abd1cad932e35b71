"""Runs that die at every turn, with a real sandbox."""

# ruff: noqa: F811

import asyncio
import sys

import pytest

import remit
from remit.outbox.environments import Bubblewrap
from tests.environments.test_bubblewrap import host, program  # noqa: F401
from tests.tasks.support import pay, stopped_by, ticket

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap needs Linux")

STEPS = 20


@pytest.fixture
def files_of(host, program):
    def files_of(runtime, run):
        provider = Bubblewrap(runtime.client.vault.blobs, folder=host, program=program)
        return remit.workspace(run, provider=provider)

    return files_of


@pytest.mark.parametrize("dies", ["before its command is sent", "before the answer is heard"])
async def test_a_run_killed_at_each_step_in_turn_keeps_its_files_and_repeats_nothing(
    start,
    app,
    bank,
    files_of,
    host,
    dies,
):
    runtime, ledgers = await start(app), []

    async def work():
        async with ticket(runtime) as run, files_of(runtime, run) as files:
            run.channel.ask = deadly(run.channel.ask)
            for step in range(1, STEPS + 1):
                if step % 2:
                    await pay(run, f"step {step}", step)
                else:
                    await files.run(f"step {step}", ["sh", "-c", f"echo {step} $$ >> ledger"])
            ledgers.append(await files.read("ledger"))
            await run.complete("done", state=(run.state or 0) + 1)

    killed_at = []

    def deadly(ask):
        async def ask_or_die(intent, *more):
            place = getattr(intent, "name", "complete")
            if type(intent).__name__ == "Recall" or place in killed_at:
                return await ask(intent, *more)
            killed_at.append(place)
            if dies == "before the answer is heard":
                await ask(intent, *more)
            raise asyncio.CancelledError

        return ask_or_die

    while True:
        await asyncio.wait([life := asyncio.create_task(work())])
        assert not list(host.iterdir())  # the workspace died with it
        if not life.cancelled():
            life.result()
            break
        await runtime.advance()
        await runtime.restart()

    assert len(killed_at) == STEPS + 1
    assert bank.amounts == list(range(1, STEPS, 2))
    assert len(set(ledgers)) == 1
    assert [int(line.split()[0]) for line in ledgers[0].splitlines()] == list(range(2, 21, 2))
    assert [runtime.open(each.state) for each in runtime.events("ticket", "StateCommitted")] == [1]
    last_run, last_checkpoint = (
        runtime.events("ticket", n)[-1] for n in ("RunStarted", "Checkpointed")
    )
    assert (last_run.committed, last_run.snapshot) == (STEPS // 2, last_checkpoint.snapshot)
    skipped = [each for each in runtime.events("ticket", "Skipped") if each.run == last_run.run]
    assert len(skipped) == STEPS // 2


async def test_a_resumed_run_reads_the_files_as_they_were_at_that_point(start, app, files_of):
    runtime = await start(app)
    for _ in range(2):
        async with (
            ticket(runtime, budget=remit.Budget(steps=3)) as run,
            files_of(runtime, run) as files,
        ):
            await files.write("draft", "letter", b"\xff first")
            assert await files.read("letter") == b"\xff first"
            assert (await files.run("show", ["cat", "letter"])).stdout == b"\xff first"
            await files.write("redraft", "letter", "second")
            assert await files.read("letter") == b"second"
            with pytest.raises(remit.RefusalError, match="key_conflict"):
                await files.write("draft", "letter", "other")
            with stopped_by("steps"):
                await files.run("one too many", ["true"])


async def test_a_subjects_files_are_stored_only_under_their_key(start, app, files_of):
    runtime = await start(app)
    blobs, script = runtime.client.vault.blobs, "echo PLANTED > PLANTED; touch empty"
    for _ in range(2):
        async with ticket(runtime, subject="pat") as run, files_of(runtime, run) as files:
            await files.run("plant", ["sh", "-c", script])
            assert [await files.read(name) for name in ("PLANTED", "empty")] == [b"PLANTED\n", b""]
    assert len(blobs.digests()) == 3
    assert not any(b"PLANTED" in blobs.get(digest) for digest in blobs.digests())
