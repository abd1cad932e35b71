"""Everything that a run starts: three brokers, Redis, the receiver, the roles and the clients."""

import asyncio
import sys
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field

import httpx

from remit.infra.errors import InfraError
from remit.infra.folder import LOOPBACK, remembered_ports
from remit.infra.kafka import LocalKafka
from remit.infra.process import Child
from remit.infra.redis import LocalRedis
from remit.streams.settings import Settings
from tests.chaos.agent import Board
from tests.chaos.app import app
from tests.cluster import ROOT, apply, environment, fresh_settings, role_process, start_ready

PARTITIONS = 6
CLIENTS = 2
ROLES = {"decider": 2, "outbox": 2, "projector": 1}
# Kafka's own nine seconds to miss a broker would leave little time for anything else.
QUICK_FAILOVER = {"broker.session.timeout.ms": "3000", "broker.heartbeat.interval.ms": "500"}


@dataclass
class Stage:
    kafka: LocalKafka
    settings: Settings
    board: Board
    receiver: httpx.AsyncClient
    cast: dict[str, list[Child]]
    mishaps: list[str] = field(default_factory=list)  # such as a process that ended by itself

    async def ask_receiver(self, path):
        return (await self.receiver.get(path)).json()

    def revive(self):
        """As a supervisor would. A process that a fault has killed is that fault's to start."""
        for child in (child for children in self.cast.values() for child in children):
            try:
                child.check()
            except InfraError as ending:
                self.mishaps.append(str(ending))
                child.start()


@asynccontextmanager
async def staged(folder, seed, mischief_every):
    async with AsyncExitStack() as stack:
        kafka = LocalKafka(folder / "kafka", brokers=3, properties=QUICK_FAILOVER)
        redis = LocalRedis(folder / "redis")
        for server in (kafka, redis):
            stack.callback(server.kill)
            await asyncio.to_thread(server.start)
        settings = fresh_settings(kafka.bootstrap, redis.url, folder, partitions=PARTITIONS)
        await apply(app, settings)

        def script(name, module, *arguments):
            command = [sys.executable, "-m", f"tests.chaos.{module}", *map(str, arguments)]
            return Child(name, command, folder / "processes", cwd=ROOT, env=environment(settings))

        port = remembered_ports(folder, ["receiver"])["receiver"]
        url = f"http://{LOOPBACK}:{port}"
        cast = {
            role: [
                role_process(
                    "tests.chaos.app:app", settings, role, f"{role}-{n}", CHAOS_RECEIVER=url
                )
                for n in range(count)
            ]
            for role, count in ROLES.items()
        }
        cast["client"] = [
            script(f"client-{n}", "agent", folder, n, CLIENTS) for n in range(CLIENTS)
        ]
        cast["receiver"] = [script("receiver", "receiver", port, seed, mischief_every)]
        everyone = [child for children in cast.values() for child in children]
        for child in everyone:
            stack.callback(child.kill)
        board = Board(folder)
        await start_ready(*everyone)
        receiver = httpx.AsyncClient(base_url=url, timeout=60, trust_env=False)
        yield Stage(kafka, settings, board, await stack.enter_async_context(receiver), cast)
