"""Faults that leave a process alive and Kafka answering. Readiness and the doctor must see them."""

import asyncio
import errno
import os
import re
import sys
import time
from pathlib import Path

import httpx
import psutil
import pytest
from redis import Redis

import remit
from remit.infra import doctor
from remit.infra.process import Child
from remit.infra.programs import conda_program
from remit.infra.redis import LocalRedis
from remit.streams.checks import deciders
from remit.streams.kafka.decider_reports import Report
from tests.audit.verbs import cli
from tests.bank import Bank, bank_app
from tests.cluster import (
    ROOT,
    apply,
    environment,
    eventually,
    fresh_settings,
    running,
    serving,
    start_ready,
)
from tests.domain.wallet import deposit
from tests.operating import watched
from tests.operating.cable import kafka_behind_a_cable
from tests.outage import moved

FOUR_ROLES = ("decider", "outbox", "projector", "http")
NOT_ITS_OWN = ("ready", "Kafka does not answer")  # the second is all that a new connection can tell


@pytest.fixture
async def readiness(port):
    async with httpx.AsyncClient(trust_env=False, timeout=60) as http:

        async def ask():
            return (await http.get(f"http://127.0.0.1:{port}/ready")).json()

        yield ask


async def test_no_role_is_ready_while_it_waits_on_connections_that_were_cut(
    redis_url, tmp_path, port, readiness
):
    complaints, story = {}, [(0, None)]

    async def has_complained_and_recovered():
        said = {role: re.sub(r" for \d+ s", "", it) for role, it in (await readiness()).items()}
        if said != story[-1][1]:
            story.append((time.monotonic(), said))
        complaints.update({role: it for role, it in said.items() if it not in NOT_ITS_OWN})
        return complaints.keys() == said.keys() and set(said.values()) == {"ready"}

    with kafka_behind_a_cable(tmp_path / "kafka") as cable:
        settings = fresh_settings(cable.address, redis_url, tmp_path / "home", monitor_port=port)
        async with running(bank_app(bank := Bank()), settings, FOUR_ROLES) as client:
            async with client.task("before", agent="a") as run:
                await run.step("refund").call("refund", order_id="A1", cents=1)
            cable.cut()
            await asyncio.sleep(float(os.environ.get("REMIT_TEST_CUT_S", 0)))
            cable.mend()
            mended_s = time.monotonic()
            try:
                await eventually(has_complained_and_recovered)
            finally:
                print(*(f"{at - mended_s:4.1f} s {said}" for at, said in story[1:]), sep="\n")
            async with remit.connect(settings) as late, late.task("after", agent="a") as run:
                paying = asyncio.create_task(run.step("r").call("refund", order_id="A1", cents=2))
                while not paying.done():
                    assert (await readiness())["decider"] == "ready"
                    await asyncio.wait([paying], timeout=0.2)
                await paying
    assert bank.amounts == [1, 2]


async def says(readiness, role, words):
    async def is_said():
        return words in (await readiness())[role]

    await eventually(is_said)


async def test_a_projector_is_not_ready_while_redis_answers_and_takes_no_write(
    kafka, tmp_path, port, readiness
):
    with LocalRedis(tmp_path / "redis") as server, Redis.from_url(server.url) as redis:
        settings = fresh_settings(kafka, server.url, tmp_path / "home", monitor_port=port)
        async with running(bank_app(Bank()), settings, ["projector"]):
            await says(readiness, "projector", "ready")
            redis.config_set("maxmemory", 1)
            await says(readiness, "projector", "it has not tended the views")
            redis.config_set("maxmemory", 0)
            await says(readiness, "projector", "ready")


async def test_an_archiver_is_not_ready_while_its_rounds_fail(settings, port, readiness):
    quick = settings.model_copy(update={"monitor_port": port, "archive_every_s": 0.1})
    async with running(bank_app(Bank()), settings, ["decider"]):
        pass  # which marks the blob store
    async with serving(bank_app(Bank()), quick, "archiver"):
        await says(readiness, "archiver", "ready")
        with moved(settings.blobs_url):
            await says(readiness, "archiver", "its last round failed for partition 0, 1")
        await says(readiness, "archiver", "ready")


def on_a_small_disk(settings):
    """A decider whose folder is 300 MiB of memory, in a mount namespace of its own."""
    (folder := settings.home / "decider").mkdir(parents=True)
    confined = [conda_program("bubblewrap", "bwrap"), "--unshare-user", "--die-with-parent"]
    confined += ["--dev-bind", "/", "/", "--size", str(300 << 20), "--tmpfs", folder]
    serve = [sys.executable, "-m", "remit", "serve", watched.NAME, "--role", "decider"]
    return Child("decider", confined + serve, settings.home, cwd=ROOT, env=environment(settings))


def fill(file):
    with file.open("ab", buffering=0) as filler, pytest.raises(OSError) as full:
        while True:
            filler.write(bytes(1 << 20))
    assert full.value.errno == errno.ENOSPC


async def test_the_doctor_fails_while_a_deciders_disk_is_full(
    kafka, redis_url, tmp_path, port, readiness
):
    settings = fresh_settings(kafka, redis_url, tmp_path / "home", monitor_port=port, direct=False)
    elsewhere = settings.model_copy(update={"root_secret": None})

    async def failures():
        found = await doctor.examine(elsewhere)
        return {each.check: each.found for each in found if each.level == "fail"}

    async def both_fail():
        return (found := await failures()).keys() == {"disk", "deciders"} and found

    async def none_fail():
        return not await failures()

    await apply(watched.app, settings)
    decider = on_a_small_disk(settings)
    try:
        await start_ready(decider)
        assert await none_fail()
        inside = next(it for it in psutil.Process(decider.pid).children() if "python" in it.name())
        fill(filler := Path(f"/proc/{inside.pid}/root{settings.home}/decider/filler"))
        async with remit.connect(settings) as client:
            depositing = asyncio.create_task(deposit(client, "w", 5))
            found = await eventually(both_fail)
            assert "has 0 MiB free in REMIT_HOME" in found["disk"]
            assert "starts over" in found["deciders"]
            assert "starts over" in (await readiness())["decider"]
            assert not (await cli(elsewhere, "doctor", "--json", code=1))["ok"]
            await asyncio.to_thread(filler.unlink)
            await depositing
            await eventually(none_fail)
    finally:
        decider.kill()


@pytest.mark.parametrize(
    ("changes", "levels"),
    [
        ({}, {"deciders": "ok", "disk": "ok"}),
        ({"free_bytes": 100 << 20}, {"deciders": "ok", "disk": "warn"}),
        ({"free_bytes": None}, {"deciders": "ok"}),
        ({"trouble": "it is taken over", "is_passing": True}, {"deciders": "warn", "disk": "ok"}),
        ({"trouble": "partition 0 has stopped"}, {"deciders": "fail", "disk": "ok"}),
        ({"at_ms": 0}, {"deciders": "fail", "disk": "ok"}),
    ],
)
def test_a_takeover_is_a_warning_and_any_other_trouble_a_failure(changes, levels):
    well = {"at_ms": 100_000, "free_bytes": 1 << 30, "trouble": None, "is_passing": False}
    report = Report(member="m", host="h", **well | changes)
    assert {each.check: each.level for each in deciders.judge({0: report}, 1, 100_000)} == levels


def test_a_partition_that_nobody_reports_on_is_not_called_well():
    (finding,) = deciders.judge({}, 2, 0)
    assert (finding.level, "partition 0, 1" in finding.found) == ("warn", True)
