"""Agents that need a human, and humans with a browser."""

import secrets
from contextlib import suppress

import httpx
import pytest
from playwright.async_api import expect

import remit
from remit.projections.queries.views import Views
from tests.bank import Order
from tests.cluster import eventually

PATIENCE_MS = 30_000
one_loop = pytest.mark.asyncio(loop_scope="session")


class Office:
    def __init__(self, api, bank, browser, stack):
        self.client, self.address, self.bank = api.client, api.address, bank
        self._browser, self._stack = browser, stack
        self.complaints = []  # script errors, and whatever the security policy had to block

    async def stranger(self, **options):
        context = await self._browser.new_context(
            **{"base_url": f"{self.address}/console/"} | options
        )
        await self._stack.enter_async_context(context)
        context.set_default_timeout(PATIENCE_MS)
        page = await context.new_page()
        page.on("pageerror", self.complaints.append)
        page.on(
            "console", lambda it: "Security Policy" in it.text and self.complaints.append(it.text)
        )
        return page

    async def key(self, name, roles=("supervisor", "operator"), **terms):
        return await self.client.governor.issue(f"human:{name}", roles=roles, **terms)

    async def human(self, name="sam", **terms):
        page = await self.stranger()
        await sign_in(page, (await self.key(name, **terms)).token)
        await expect(page.get_by_role("button", name="Sign out")).to_be_visible()
        return page

    async def http(self, key=None):
        """A client with no browser, and its CSRF token."""
        http = httpx.AsyncClient(base_url=f"{self.address}/console", trust_env=False, timeout=60)
        await self._stack.enter_async_context(http)

        async def token():
            return (await http.get("/sign-in")).text.split('name="csrf" value="')[1].split('"')[0]

        if key:
            await http.post("/sign-in", data={"key": key.token, "csrf": await token()})
        return http, await token()

    async def refund(self, cents=9_000, *, name=None, **terms):
        """Propose a refund in a session of its own, and return once the inbox has it."""
        name = name or f"ticket-{secrets.token_hex(4)}"
        self.bank.orders[name] = Order(owner="c1", cents=90_000)
        async with self.client.task(name, agent="support", **terms) as run:
            await run.step("look").call("get_order", order_id=name)
            step = run.step("refund")
            await step.submit("refund", order_id=name, cents=cents)
        return await self.waiting(step.key)

    async def propose(self, tool, *, reading=None, budget=None, **args):
        """Likewise for any tool. The agent may first read some untrusted text."""
        name = f"ticket-{secrets.token_hex(4)}"
        async with self.client.task(name, agent="support", budget=budget) as run:
            if reading:
                await run.step("read").call("echo", text=reading)
            step = run.step("write")
            await step.submit(tool, **args)
        return await self.waiting(step.key)

    async def question(self, text, name):
        async with self.client.task(name, agent="support") as run:
            with suppress(remit.Stopped):
                await run.escalate(text)
        await self.ask("catch_up")
        return await self.waiting((await self.ask("session", name)).waiting[-1])

    async def ask(self, query, *args, **kwargs):
        async with Views(self.client.settings) as views:
            return await getattr(views, query)(*args, **kwargs)

    async def waiting(self, key):
        return await eventually(lambda: self.ask("waiting", key))

    async def ended(self, item, status):
        async def so():
            op = await self.ask("operation", item.key)
            return op.status == status and op

        return await eventually(so)

    def paid(self, item):
        return [cents for key, _, cents in self.bank.paid if key == item.key]


async def sign_in(page, token):
    await page.goto("sign-in")
    await page.get_by_label("Your key").fill(token)
    await press(page, "Sign in with a key")


async def press(page, button):
    await page.get_by_role("button", name=button, exact=True).click()


async def open_card(page, item, answer=None):
    await page.goto(f"inbox?key={item.key}")
    if answer:
        await page.get_by_text(f"{answer}…").click()


async def says(page, text):
    await expect(page.locator("main")).to_contain_text(text)


async def outcome(page, text):
    await expect(page.get_by_role("list", name="Outcomes")).to_contain_text(text)
