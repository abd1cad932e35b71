"""A real primary and replica, and the ways in which the one gives way to the other."""

import asyncio
import itertools
import os
import signal
import time
from contextlib import ExitStack, asynccontextmanager

from redis import Redis

from remit.infra.redis import LocalRedis
from remit.projections.checks import Folded
from remit.projections.engine.redis_clients import RedisUnreachable
from remit.projections.known import GAUGES, INBOX, OPERATIONS, SESSIONS
from remit.projections.queries.views import ViewBehind, Views
from remit.streams import log
from tests.bank import Bank, bank_app
from tests.cluster import eventually, fresh_settings, running
from tests.web.pages.relay import relay_to

AT_ONCE = ["--repl-diskless-sync-delay", "0", "--save", ""]


class LocalValkey(LocalRedis):
    PACKAGE, PROGRAM = "valkey-server>=9,<10", "valkey-server"


class LocalSentinel(LocalRedis):
    """Watches `primary` under the name Views, and is its own quorum."""

    def __init__(self, folder, primary):
        super().__init__(folder)
        self._primary = primary

    def _options(self, port):
        (file := self.folder / "sentinel.conf").write_text(
            f"bind 127.0.0.1\nport {port}\nlocale-collate C\n"
            f"sentinel monitor Views 127.0.0.1 {self._primary.port} 1\n"
            "sentinel down-after-milliseconds Views 2000\n"
        )
        return [str(file), "--sentinel"]


def ask(server, *command):
    with Redis.from_url(server.url, decode_responses=True, protocol=2) as redis:
        return redis.execute_command(*command)


class Pair:
    """`endpoint` is like a hosted service's name: open connections stay where they are."""

    def __init__(self, old, new, endpoint):
        self.old, self.new, self._endpoint = old, new, endpoint
        self.settings = {"redis_url": f"redis://127.0.0.1:{endpoint.port}/0"}

    async def demotion(self):
        """Planned: the old primary stays up as a replica, and keeps its connections."""
        self._promote()
        ask(self.old, "REPLICAOF", "127.0.0.1", self.new.port)

    async def crash(self):
        """The replica had fallen behind, so the views go back in time."""
        ask(self.new, "REPLICAOF", "NO", "ONE")
        written = ask(self.old, "INFO")["rdb_changes_since_last_save"]
        await eventually(
            lambda: ask(self.old, "INFO")["rdb_changes_since_last_save"] > written + 200
        )
        self.old.kill()
        self._promote()

    async def silence(self):
        """The primary hangs with its connections open, and a sentinel replaces it."""
        os.kill(self.old.pid, signal.SIGSTOP)
        await eventually(lambda: ask(self.new, "ROLE")[0] == "master")

    def _promote(self):
        ask(self.new, "REPLICAOF", "NO", "ONE")
        self._endpoint._far_port = self.new.port


@asynccontextmanager
async def pair_of(kind, folder, *, watched):
    with ExitStack() as stack:

        def started(server):
            stack.callback(server.kill)
            server.start()
            return server

        old = started(kind(folder / "old", arguments=AT_ONCE))
        following = ["--replicaof", "127.0.0.1", str(old.port)]
        new = started(kind(folder / "new", arguments=[*AT_ONCE, *following]))
        await eventually(lambda: ask(new, "INFO")["master_link_status"] == "up")
        async with relay_to(f"127.0.0.1:{old.port}") as endpoint:
            pair = Pair(old, new, endpoint)
            if watched:
                sentinel = started(LocalSentinel(folder / "sentinel", old))
                await eventually(lambda: ask(sentinel, "SENTINEL", "REPLICAS", "Views"))
                pair.settings = {"redis_url": "redis://Views/0", "redis_sentinels": sentinel.url}
            yield pair


async def fail_over(kafka, folder, kind, fault, agents=2):
    """Under load. Returns the seconds from the promotion until the views are level."""
    async with pair_of(kind, folder, watched=fault == "silence") as pair:
        settings = fresh_settings(kafka, home=folder / "home", **pair.settings)
        roles, stop, bank = ("decider", "outbox", "projector"), asyncio.Event(), Bank()
        async with running(bank_app(bank), settings, roles) as client, Views(settings) as views:
            tickets = itertools.count()
            load = asyncio.gather(*(_refund(client, tickets, stop) for _ in range(agents)))
            await eventually(lambda: len(bank.paid) > 10)
            await views.catch_up()

            await getattr(pair, fault)()
            began_s, paid = time.monotonic(), len(bank.paid)
            await eventually(lambda: len(bank.paid) > paid + agents)
            await eventually(lambda: _is_level(views))
            took_s = time.monotonic() - began_s

            stop.set()
            await load
            assert len(bank.paid) == next(tickets)
            await views.catch_up()
            on_the_new = settings.model_copy(
                update={"redis": pair.new.url, "redis_sentinels": None}
            )
            await _require_what_the_log_says(on_the_new)
        return took_s


async def _refund(client, tickets, stop):
    while not stop.is_set():
        async with client.task(f"ticket-{next(tickets)}", agent="support") as run:
            await run.step("refund").call("refund", order_id="A1", cents=1)


async def _is_level(views):
    try:
        await views.catch_up(timeout_s=1)
    except (RedisUnreachable, ViewBehind):
        return False
    return True


async def _require_what_the_log_says(settings):
    """Every stored row, against a fold from offset zero in memory."""
    async with Views(settings) as views:
        await views.catch_up()
        records = await asyncio.to_thread(lambda: list(log.everything(settings)))
        for view in (SESSIONS, OPERATIONS, INBOX, GAUGES):
            folded = {}
            for number in range(settings.partitions):
                folded |= Folded(view, [[it for it in records if it.partition == number]]).rows
            name = views._reader._keys.of(await views._reader.active(view.name), "rows")
            stored = await views._reader._redis.hgetall(name)
            assert {key.decode(): row for key, row in stored.items()} == folded, view.name
