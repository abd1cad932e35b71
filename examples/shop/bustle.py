"""Scripted agents that keep the shop busy, so that the console has something on every page."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import count
from typing import Any

import remit

from . import app as shop
from .connector import Shop
from .sample import CUSTOMERS
from .stage import Stage

_TICKET_EVERY_S = 8
_BUDGET = remit.Budget(steps=12, money=200_000)
_REASON = "no longer needed"
Answer = Callable[[str, remit.Pending], Awaitable[None]]


async def keep_busy(stage: Stage, ready: Callable[[], None]) -> None:
    """Play a morning's work, call `ready`, and go on taking tickets until cancelled."""
    async with remit.connect(stage.dev.settings) as client, asyncio.TaskGroup() as agents:
        desk = _Desk(client, agents, Shop(url=stage.shop_url))
        await desk.morning()
        ready()
        await desk.afternoon()


class _Desk:
    def __init__(self, client: remit.Client, agents: asyncio.TaskGroup, store: Shop) -> None:
        self._client, self._agents, self._store = client, agents, store
        self._numbers, self._lead = count(4701), client.human("lead")

    async def morning(self) -> None:
        """Enough answered calls for precedents and a suggested rule, and then some that wait."""
        everyone = range(1, CUSTOMERS + 1)
        await asyncio.gather(
            *(self._return(n, 4, ["camera-zoom"], self._approve) for n in everyone[:10]),
            *(self._return(n, 3, ["kettle-1l"]) for n in everyone[:8]),
            *(self._cancel(n, 1) for n in everyone[:7]),
            self._cancel(1, 2, self._reject),
            self._cancel(2, 2, self._approve),
            self._cancel(5, 5, owner=6),
        )
        await self._cancel(3, 2)
        await self._return(11, 4, ["camera-zoom", "backpack-large"])
        await self._ask(9, "The chair arrived scratched. May I offer 15% off instead of a return?")
        await self._return(12, 4, ["camera-zoom"])
        await self._cancel(7, 2)

    async def afternoon(self) -> None:
        """Each order can be refunded once. After that, customers only move house."""
        chance = random.Random(1)
        left = [(n, order) for n in range(8, CUSTOMERS + 1) for order in (1, 5)] + [(4, 2), (9, 2)]
        chance.shuffle(left)
        for number in count():
            await asyncio.sleep(_TICKET_EVERY_S)
            if number % 4 == 1:
                await self._store.withhold_next_reply()  # ambiguous, until a probe finds it
            if left and number % 2:
                await self._cancel(*left.pop())
            else:
                await self._move(chance.randint(1, CUSTOMERS), f"{number + 20} Example Street")

    async def _approve(self, session: str, held: remit.Pending) -> None:
        await self._lead.approve(session, held.key, held.binding)

    async def _reject(self, session: str, held: remit.Pending) -> None:
        await self._lead.reject(session, held.key, "The laptop has already left the warehouse.")

    async def _cancel(
        self, customer: int, order: int, answer: Answer | None = None, owner: int | None = None
    ) -> None:
        args = {"order_id": f"#W{owner or customer:02}{order:02}", "reason": _REASON}
        await self._ticket("support", customer, shop.cancel_pending_order.name, args, answer)

    async def _return(
        self, customer: int, order: int, items: list[str], answer: Answer | None = None
    ) -> None:
        args = {
            "order_id": f"#W{customer:02}{order:02}",
            "item_ids": items,
            "payment_method_id": f"credit_card_{customer}",
        }
        await self._ticket(
            "returns", customer, shop.return_delivered_order_items.name, args, answer
        )

    async def _move(self, customer: int, street: str) -> None:
        town = {"city": "Exampleton", "state": "NY", "country": "USA", "zip": f"100{customer:02}"}
        args = {"user_id": f"customer_{customer}", "address1": street, "address2": "", **town}
        await self._ticket("support", customer, shop.modify_user_address.name, args)

    async def _ask(self, customer: int, question: str) -> None:
        async with self._client.task(f"ticket-{next(self._numbers)}", agent="returns") as run:
            await _look(run, customer, f"#W{customer:02}06")
            with suppress(remit.Stopped):
                await run.escalate(question)

    async def _ticket(
        self, agent: str, customer: int, tool: str, args: Any, answer: Answer | None = None
    ) -> None:
        """Return once it has ended, or waits for whoever is at the console."""
        name, at_rest = f"ticket-{next(self._numbers)}", asyncio.Event()

        async def work() -> None:
            # A visitor may reject, halt or cancel anything, and the other tickets go on.
            with suppress(remit.RemitError):
                async with self._client.task(name, agent=agent, budget=_BUDGET) as run:
                    await _look(run, customer, args.get("order_id"))
                    step = run.step("change")
                    while isinstance(held := await step.submit(tool, **args), remit.Pending):
                        if held.roles:
                            await answer(name, held) if answer else at_rest.set()
                            break
                        await asyncio.sleep(0.2)  # its facts are on their way, or it is halted
                    await step.call(tool, **args)
                    await run.complete("done")
            at_rest.set()

        self._agents.create_task(work())
        await at_rest.wait()


async def _look(run: remit.Run, customer: int, order_id: str | None) -> None:
    await run.step("identify").call(shop.find_user_id_by_email, f"customer_{customer}@example.com")
    if order_id:
        await run.step("look").call(shop.get_order_details, order_id)
