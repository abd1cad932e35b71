"""The payables example on the test clock, in front of its provider."""

import asyncio
import re
from datetime import datetime
from zoneinfo import ZoneInfo

from aiohttp import web

from examples.payables.provider import Provider
from tests.cluster import ROOT, eventually

HOUR = 3600
DAY = 24 * HOUR
SECRET = "whsec_" + "c2VjcmV0" * 4
NEW_YORK = ZoneInfo("America/New_York")


def at(text):
    """A time in New York in March 2027. The 8th is a Monday, and clocks go forward on the 14th."""
    return datetime.fromisoformat(f"2027-03-{text}").replace(tzinfo=NEW_YORK)


def edition(folder, edit):
    """The example's app, from copies of its two files whose text `edit` has changed."""
    folder.mkdir(exist_ok=True)
    source = ROOT / "examples/payables"
    (folder / "payables.cedar").write_text(edit((source / "payables.cedar").read_text()))
    names = {"__file__": str(folder / "app.py"), "__name__": folder.name}
    exec(edit((source / "app.py").read_text()), names)
    return names["app"]


def version_1(text):
    """It said `invoice_no`, except to the provider and in a task's input."""
    text = re.sub(r"app\.renamed.*", "", text)
    return re.sub(r'(?<!input\[")\binvoice\b(?!":)', "invoice_no", text)


class Watched(Provider):
    """Counts each request to pay, repeats too, and turns away the next `busy` of them."""

    def __init__(self):
        super().__init__(SECRET)
        self.requests, self.busy = 0, 0
        self.web.middlewares.append(self._watch)

    @web.middleware
    async def _watch(self, request, handler):
        if request.path.endswith("/payments"):
            self.requests += 1
            if self.busy:
                self.busy -= 1
                return web.Response(status=429, headers={"Retry-After": "1800"})
        return await handler(request)


class Office:
    def __init__(self, runtime, provider):
        self.runtime, self.provider, self.acme = runtime, provider, provider.vendors["acme"]
        self._keys = {}

    def paid(self, vendor="acme"):
        return [it["invoice"] for it in self.provider.vendors[vendor].payments.values()]

    def mailed(self):
        return list(self.acme.remittances.values())

    def bill(self, invoice, amount, vendor="acme", by="ann"):
        self.provider.vendors[vendor].bills[invoice] = {"owed": amount, "requested_by": by}
        return {"vendor": vendor, "invoice": invoice, "amount": amount}

    async def assign(self, invoice, amount, **more):
        """Enter a bill, and give it to the clerk."""
        bill = self.bill(invoice, amount, **more)
        await self.runtime.client.human().assign(invoice, agent="clerk", input=bill)
        await self.runtime.advance(1)

    async def submit(self, session, tool, **args):
        """Propose a call as some other agent might, in a session of its own."""
        async with self.runtime.client.task(session, agent="assistant") as run:
            outcome = await run.step(tool).submit(tool, **args)
        await self.runtime.advance()
        return outcome

    async def turn_away(self, invoice, amount):
        """Propose a payment, which the provider asks to have again in half an hour."""
        self.provider.busy = 1
        paying = asyncio.create_task(self.submit(invoice, "pay", **self.bill(invoice, amount)))
        await eventually(lambda: self.provider.requests)
        await self.runtime.advance()
        paying.cancel()

    async def human(self, name, role="manager"):
        client = self.runtime.client
        if name not in self._keys:
            self._keys[name] = await client.governor.issue(f"human:{name}", roles=[role])
        return client.using(self._keys[name]).human(name)

    async def approve(self, name, role="manager", item=None):
        """Answer the newest item in the inbox, unless another is given."""
        item = item or self.runtime.inbox()[-1]
        human = await self.human(name, role)
        await human.approve(item.session, item.key, item.operation.binding)
        await self.runtime.advance()

    async def change_bank(self, account, vendor="acme"):
        await self.submit(f"bank-{account}", "change_bank", vendor=vendor, account=account)
        await self.approve("bob")
        assert self.provider.vendors[vendor].account == account

    async def settle(self, number=-1, *, bounce=False):
        """Have the provider settle one of Acme's payments, and send its signed webhook."""
        payment = list(self.acme.payments.values())[number]
        if bounce:
            payment["account"] = "closed"
        assert await self.runtime.callback("from_provider", *self.provider.settle(payment)) == 200
        await self.runtime.advance()

    async def until(self, text):
        await self.runtime.advance((at(text) - self.runtime.now).total_seconds())
