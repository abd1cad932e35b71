"""The story that `remit demo` tells. Each figure in it is read from the shop or from the log."""

import asyncio
import shutil
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import TypeVar, cast

from redis.asyncio import Redis

import remit
from remit.infra.process import Child
from remit.projections.engine.rebuild import rebuild
from remit.projections.queries.views import Views
from remit.schemas.codec import events_of
from remit.schemas.operations import BecameAmbiguous, Executed, Proposed, Skipped
from remit.schemas.tasks import Recalled, TaskCompleted
from remit.streams.link.requests import Decided

from . import app as shop
from . import clerk
from .connector import Shop
from .narrator import Narrator
from .stage import Stage

T = TypeVar("T")

_PATIENCE_S = 180
_REASON = "no longer needed"


async def tell(stage: Stage, narrator: Narrator) -> str:
    """Play each scene on a running stage, and leave it running. Return the large refund's key."""
    settings = stage.dev.settings
    async with remit.connect(settings) as client, Views(settings) as views:
        demo = _Demo(stage, client, views, narrator)
        try:
            async with asyncio.timeout(_PATIENCE_S):
                await demo.small_refund()
                await demo.another_customers_order()
                key = await demo.large_refund()
                await demo.killed_worker()
                await demo.killed_agent()
                await demo.flushed_redis()
        except TimeoutError:
            raise remit.RemitError(f"The demo did not finish in {_PATIENCE_S} s.") from None
    return key


class _Demo:
    def __init__(self, stage: Stage, client: remit.Client, views: Views, narrator: Narrator):
        self._stage, self._client, self._views = stage, client, views
        self._shop, self._scene, self._say = Shop(url=stage.shop_url), narrator.scene, narrator.line

    async def small_refund(self) -> None:
        self._scene("A small refund goes straight through")
        async with self._ticket("ticket-1", customer=1, order_id="#W0103") as run:
            self._say("agent", "Refund the kettle in order #W0103.")
            step = run.step("refund")
            await step.call(
                shop.return_delivered_order_items, "#W0103", ["kettle-1l"], "credit_card_1"
            )
            rule, dollars = await self._ruling(step.key)
            self._say("remit", f"{dollars} by rule {rule}.", stamp="allowed")
            await self._count(step.key, expected=1)
            await run.complete("refunded")

    async def another_customers_order(self) -> None:
        self._scene("Another customer's order is out of reach")
        async with self._ticket("ticket-2", customer=2) as run:
            self._say("agent", "Cancel order #W0301, for customer 2. It is customer 3's.")
            outcome = await run.step("cancel").submit(shop.cancel_pending_order, "#W0301", _REASON)
            denied = _expect(outcome, remit.Denied)
            self._say("remit", f"by rule {denied.rule}: {denied.reason}", stamp="denied")
            await self._count(denied.key, expected=0)

    async def large_refund(self) -> str:
        self._scene("A large refund waits for a human")
        async with self._ticket("ticket-3", customer=3, order_id="#W0302") as run:
            self._say("agent", "Cancel order #W0302, a laptop and a backpack.")
            step, call = run.step("cancel"), (shop.cancel_pending_order, "#W0302", _REASON)
            while (held := _expect(await step.submit(*call), remit.Pending)).roles == ():
                pass  # a slow worker has yet to fetch the facts
            _, dollars = await self._ruling(held.key)
            self._say("remit", f"{dollars} by rule {held.rule}: {held.reason}", stamp="held")
            await self._count(held.key, expected=0)
            await self._client.human("lead").approve(run.session, held.key, held.binding)
            self._say("supervisor", "these arguments and these facts.", stamp="approved")
            await step.call(*call)
            await self._count(held.key, expected=1)
            await run.complete("cancelled")
        return held.key

    async def killed_worker(self) -> None:
        self._scene("A worker dies between the write and its receipt")
        processes, heard = self._stage.dev.processes, asyncio.Queue[Decided]()
        async with self._ticket("ticket-4", customer=4, order_id="#W0401") as run:
            await self._shop.withhold_next_reply()
            self._say("agent", "Cancel order #W0401.")
            step = run.step("cancel")
            with self._client.link.watch(run.session, heard.put_nowait):
                call = asyncio.create_task(step.call(shop.cancel_pending_order, "#W0401", _REASON))
                while not await self._shop.applied(step.key):  # noqa: ASYNC110
                    await asyncio.sleep(0.02)
                pid = processes.roles["outbox"].pid
                await asyncio.to_thread(processes.kill, "outbox")
                self._say("shop", "Paid. Its reply has not reached the worker.")
                self._say("worker", f"{pid}. A new one starts, knowing nothing.", stamp="kill -9")
                await _next(heard, BecameAmbiguous)
                self._say("remit", "No receipt came in time. Nothing is resent.", stamp="ambiguous")
                receipt = await _next(heard, Executed)
                _require(receipt.evidence == "probe", f"a {receipt.evidence} settled the write")
                self._say("remit", "A probe found the refund at the shop.", stamp="executed")
                await call
            await self._count(step.key, expected=1)
            _require(await run.complete("cancelled"), "the verifier failed the task")

    async def killed_agent(self) -> None:
        self._scene("An agent is killed, and its workspace is deleted")
        (folder := self._stage.dev.home / "workspaces").mkdir()
        first = self._stage.program("clerk", folder, "--stall")
        with _started(first):
            await asyncio.to_thread(first.wait_until, lambda: clerk.STALLED in first.output())
            (file,) = folder.glob("*/*")
            self._say("agent", f"Wrote {file.name}, and cancelled order {clerk.ORDER}.")
            pid = first.pid
        shutil.rmtree(file.parent)
        self._say("agent", f"{pid}, and its folder is deleted. It starts again.", stamp="kill -9")
        with _started(self._stage.program("clerk", folder)) as second:
            await asyncio.to_thread(second.finish)

        await self._views.catch_up()
        decided = await self._views.decisions(clerk.TASK)
        events = [event for each in decided for event in events_of(each.decision)]
        steps = {it.key: it.name for it in events if isinstance(it, Proposed)}
        skipped = [
            steps[it.key] if isinstance(it, Skipped) else it.name
            for it in events
            if isinstance(it, Skipped | Recalled)
        ]
        _require(skipped == ["identify", "look", "open-case", "cancel"], f"it skipped {skipped}")
        self._say("remit", f"the steps that were done: {', '.join(skipped)}.", stamp="skipped")
        ends = [
            await self._views.open(it.summary) for it in events if isinstance(it, TaskCompleted)
        ]
        _require(ends, "the verifier failed the task")
        self._say("agent", f'Got {file.name} back, and finished it: "{ends[0]}"')
        await self._count(next(key for key in steps if steps[key] == "cancel"), expected=1)

    async def flushed_redis(self) -> None:
        self._scene("Redis is wiped, and rebuilt from the log")
        settings = self._stage.dev.settings
        async with self._ticket("ticket-5", customer=5, order_id="#W0502") as run:
            await run.step("cancel").submit(shop.cancel_pending_order, "#W0502", _REASON)
        async with Redis.from_url(settings.redis_url) as redis:
            while True:
                read, before = await self._digests()
                keys = await redis.dbsize()
                await redis.flushall()
                await asyncio.to_thread(rebuild, settings, shop.app)
                read_again, after = await self._digests()
                if read == read_again:  # otherwise the log grew meanwhile, as when it is sealed
                    break
        self._say("redis", f"FLUSHALL: all {keys} keys are gone, and the inbox with them.")
        self._say("remit", f"Folded {max(read)} decisions again, from offset zero.")
        for name, digest in before.items():
            _require(after[name] == digest, f"the view {name} came back with another digest")
            self._say(name, f"digest: {digest[:12]} then, {after[name][:12]} now", stamp="same")

    @asynccontextmanager
    async def _ticket(
        self, name: str, customer: int, order_id: str | None = None
    ) -> AsyncIterator[remit.Run]:
        """A run that has identified its customer and looked at their order, as policy asks."""
        async with self._client.task(name, agent="support") as run:
            email = f"customer_{customer}@example.com"
            await run.step("identify").call(shop.find_user_id_by_email, email)
            if order_id:
                await run.step("look").call(shop.get_order_details, order_id)
            yield run

    async def _ruling(self, key: str) -> tuple[str, str]:
        await self._views.catch_up()
        op = await self._views.operation(key)
        assert op
        return op.rule, f"${(await self._views.open(op.facts))['refund_cents'] / 100:,.2f}"

    async def _count(self, key: str, expected: int) -> None:
        paid = len(await self._shop.applied(key))
        _require(paid == expected, f"the shop made that write {paid} times, not {expected}")
        self._say("shop", f"Refunds in its own books: {paid}")

    async def _digests(self) -> tuple[list[int], dict[str, str]]:
        await self._views.catch_up()
        builds = {view.name: view.active for view in await self._views.status() if view.active}
        return [it.decisions for it in builds.values()], {n: it.digest for n, it in builds.items()}


@contextmanager
def _started(program: Child) -> Iterator[Child]:
    """It is killed on leaving, if it still runs."""
    program.start()
    try:
        yield program
    finally:
        program.kill()


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise remit.RemitError(f"The demo went wrong: {otherwise}.")


def _expect(outcome: object, kind: type[T]) -> T:
    _require(isinstance(outcome, kind), f"a call ended as {outcome!r}, not as {kind.__name__}")
    return cast(T, outcome)


async def _next(heard: asyncio.Queue[Decided], kind: type[T]) -> T:
    while True:
        for event in (await heard.get()).events:
            if isinstance(event, kind):
                return event
