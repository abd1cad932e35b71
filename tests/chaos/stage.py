"""Everything that a run starts: three brokers, Redis, the receiver, the roles and the clients."""

import asyncio
import os
import sys
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field

import httpx

import remit
from remit.infra.errors import InfraError
from remit.infra.folder import LOOPBACK, remembered_ports
from remit.infra.kafka import LocalKafka
from remit.infra.process import Child
from remit.infra.redis import LocalRedis
from remit.streams.settings import Settings
from tests.chaos.agent import Board
from tests.chaos.app import app
from tests.chaos.terms import ROUTES
from tests.cluster import ROOT, apply, environment, fresh_settings, role_process, start_ready

PARTITIONS = 6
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
async def staged(folder, route, seed, mischief_every):
    async with AsyncExitStack() as stack:
        kafka = LocalKafka(folder / "kafka", brokers=3, properties=QUICK_FAILOVER)
        redis = LocalRedis(folder / "redis")
        for server in (kafka, redis):
            stack.callback(server.kill)
            await asyncio.to_thread(server.start)
        settings = fresh_settings(kafka.bootstrap, redis.url, folder, partitions=PARTITIONS)
        await apply(app, settings)
        async with remit.connect(settings) as client:
            token = (await client.governor.issue("agent:chaos")).token
        cast, url = _cast(settings, ROUTES[route], token, seed, mischief_every)
        everyone = [child for children in cast.values() for child in children]
        for child in everyone:
            stack.callback(child.kill)
        board = Board(folder)
        await start_ready(*everyone)
        receiver = httpx.AsyncClient(base_url=url, timeout=60, trust_env=False)
        yield Stage(kafka, settings, board, await stack.enter_async_context(receiver), cast)


def _cast(settings, routes, token, seed, mischief_every):
    """Each process, not yet started, and the receiver's URL."""
    folder = settings.home
    deciders, workers = ([f"{role}-{n}" for n in range(2)] for role in ("decider", "outbox"))
    ports = remembered_ports(folder, ["receiver", *deciders, *workers])
    url, *callbacks = (f"http://{LOOPBACK}:{ports[name]}" for name in ("receiver", *workers))
    by_route = {"direct": {}, "topic": {"REMIT_DIRECT": "false"}}
    envs = {route: environment(settings, **more) for route, more in by_route.items()}
    envs["address"] = {k: v for k, v in os.environ.items() if not k.startswith("REMIT_")} | {
        "REMIT_ADDRESS": ",".join(f"ws://{LOOPBACK}:{ports[name]}" for name in deciders),
        "REMIT_KEY": token,
        "REMIT_HOME": str(folder / "empty"),
    }

    def role(name, **env):
        kind = name.partition("-")[0]
        return role_process("tests.chaos.app:app", settings, kind, name, CHAOS_RECEIVER=url, **env)

    def script(name, route, module, *arguments):
        command = [sys.executable, "-m", f"tests.chaos.{module}", *map(str, arguments)]
        return Child(name, command, folder / "processes", cwd=ROOT, env=envs[route])

    receiving = ports["receiver"], seed, mischief_every, *callbacks
    cast = {
        "decider": [role(name, REMIT_DIRECT_PORT=str(ports[name])) for name in deciders],
        "outbox": [
            role(name, REMIT_CALLBACK_PORT=str(ports[name]), **by_route[route])
            for name, route in zip(workers, routes["outbox"], strict=True)
        ],
        "projector": [role("projector")],
        "client": [
            script(f"client-{n}", route, "agent", folder, n, len(routes["client"]))
            for n, route in enumerate(routes["client"])
        ],
        "receiver": [script("receiver", "direct", "receiver", *receiving)],
    }
    return cast, url
