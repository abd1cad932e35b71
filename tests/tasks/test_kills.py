"""A real process, on Kafka and with a real sandbox, is killed at each step in turn."""

# ruff: noqa: F811

import asyncio
import os
import shutil
import signal
import sys
from contextlib import suppress

import pytest

import remit
from remit.schemas.codec import events_of
from remit.schemas.verdicts import StateCommitted
from remit.streams import log
from tests.cluster import ROOT, environment, running
from tests.environments.test_bubblewrap import host, program  # noqa: F401
from tests.tasks.mortal import STEPS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap needs Linux")

CLAIM, NEVER = STEPS + 1, 0


@pytest.mark.timeout(300)
async def test_a_process_killed_at_each_step_keeps_its_files_pays_once_and_commits_once(
    app, bank, settings, host, program
):
    pay, claims, pid = bank.pay, [], None

    async def pay_and_kill(*payment):
        os.kill(pid, signal.SIGKILL)
        return await pay(*payment)

    bank.pay = pay_and_kill

    @app.verifier
    async def kill_and_pass(claim):
        claims.append(claim.summary)
        os.kill(pid, signal.SIGKILL)
        return remit.Verdict(True)

    async with running(app, settings) as client:
        parent = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "tests.tasks.mortal", host, program),
            **dict.fromkeys(("stdin", "stdout"), asyncio.subprocess.PIPE),
            cwd=ROOT,
            env=environment(settings),
            start_new_session=True,
        )
        try:
            for step in (*range(1, STEPS + 1), CLAIM, NEVER):
                parent.stdin.write(b"%d\n" % step)
                pid = int(await parent.stdout.readline())
                assert int(await parent.stdout.readline()) == (-signal.SIGKILL if step else 0)
                assert bank.amounts == list(range(1, min(step or STEPS, STEPS) + 1, 2))
                for left_behind in host.iterdir():
                    shutil.rmtree(left_behind)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(parent.pid, signal.SIGKILL)
            await parent.communicate()

    assert claims == [[str(step) for step in range(2, STEPS + 1, 2)]]
    events = [event for each in log.history(settings, "ticket") for event in events_of(each)]
    assert [client.vault.open(e.state) for e in events if isinstance(e, StateCommitted)] == [1]
