"""Remit as `remit dev` runs it: a broker, Redis, and a process for each role."""

import asyncio
import os
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from redis import Redis

from benchmarks.peers import checked_app
from benchmarks.peers.app import app
from benchmarks.peers.book import WRITES
from benchmarks.peers.distance import DistantKafka
from benchmarks.peers.meter import measured
from remit.infra.dev import Dev
from remit.infra.process import Child
from remit.projections.queries.views import Views

ROOT = Path(__file__).parents[2]
LANES = 512


class Remit:
    def __init__(self, dev, fsync):
        self._dev = dev
        self.name = "Remit" if fsync else "Remit, no fsync"
        self.survives = "a power cut" if fsync else "a killed process"
        self.in_flight = LANES

    def warm_up(self, seconds):
        self._drive(seconds / 2, f"--lanes={LANES}")
        self._drive(seconds / 2, "--lanes=4")

    def throughput(self, seconds):
        dev = self._dev
        servers = {role: child.pid for role, child in dev.processes.roles.items()}
        servers |= {"kafka": dev.kafka.brokers[0].pid, "redis": dev.redis.pid}
        asyncio.run(caught_up(dev.settings))
        before = self._stored()
        row = self._drive(seconds, f"--lanes={LANES}", servers)
        ended = time.monotonic()
        asyncio.run(caught_up(dev.settings))
        row["views_level_after_s"] = round(time.monotonic() - ended, 2)
        writes = WRITES * (row["sessions"] + LANES)  # each lane first warms up with a session
        grown = {place: size - before[place] for place, size in self._stored().items()}
        return row | {"bytes_per_write": {place: size // writes for place, size in grown.items()}}

    def _stored(self):
        """Bytes in each topic, and in Redis."""
        dev = self._dev
        files = {
            topic: dev.kafka.folder.glob(f"*/data/{dev.settings.topic(topic)}-*/*.log")
            for topic in ("commands", "events", "outbox")
        }
        sizes = {place: sum(each.stat().st_size for each in some) for place, some in files.items()}
        with Redis.from_url(dev.redis.url) as redis:
            return sizes | {"redis": redis.info()["used_memory"]}

    def latency(self, seconds):
        return self._drive(seconds, "--lanes=1")

    def in_lanes(self, lanes, seconds):
        return self._drive(seconds, f"--lanes={lanes}")

    def with_pauses(self, pause_s, seconds):
        return self._drive(seconds, f"--pause={pause_s}")

    def checked(self, seconds):
        return self._drive(seconds, "--checked")

    def at_rate(self, writes_per_s, seconds):
        return self._drive(seconds, f"--rate={writes_per_s}")

    def _drive(self, seconds, load, servers=None):
        command = [sys.executable, "-m", "benchmarks.peers.agent", load, f"--seconds={seconds}"]
        env = {name: value for name, value in os.environ.items() if not name.startswith("REMIT_")}
        env["REMIT_HOME"] = str(self._dev.home)
        return measured(command, seconds, servers, cwd=ROOT, env=env)


async def caught_up(settings):
    async with Views(settings) as views:
        await views.catch_up()


@contextmanager
def remit_running(home, *, fsync):
    with Dev(app, "benchmarks.peers.app:app", home, fsync=fsync, cwd=ROOT) as dev:
        yield Remit(dev, fsync)


@contextmanager
def distant_remit_running(home):
    dev = Dev(checked_app.app, "benchmarks.peers.checked_app:app", home, cwd=ROOT)
    dev.kafka = DistantKafka(dev.home / "kafka")
    with dev.kafka.relaying(ROOT), dev:
        yield Remit(dev, fsync=True)


@contextmanager
def receiver_running(folder):
    child = Child("receiver", [sys.executable, "-m", "benchmarks.peers.receiver"], folder, cwd=ROOT)
    child.start()
    try:
        yield
    finally:
        child.kill()
