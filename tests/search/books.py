"""An app that pays vendors, some of whom are people."""

from decimal import Decimal
from typing import Annotated

from pydantic import BaseModel

import remit
from remit.insight.audit.erasing import erase

Theirs = Annotated[str, remit.Personal("vendor")]
Dollars = Annotated[Decimal, remit.Currency("USD")]

PAT = {"vendor": "V-17", "name": "Pat Müller", "iban": "DE89370400440532013000"}
SAM = {"vendor": "V-18", "name": "Sam Roe", "iban": "GB29NWBK60161331926819"}
STREET = "12 Lindenweg"
PATS_WORDS = ["Müller", "muller", PAT["iban"], PAT["iban"].lower(), "Lindenweg", "lindenweg"]


class Vendor(BaseModel):
    street: Theirs | None
    rating: int


class Paid(BaseModel):
    reference: str
    holder: Theirs


class Guest(BaseModel):
    email: Annotated[str, remit.Personal()]
    nicknames: Annotated[list[str], remit.Personal("email")] = []


def books(sent=None, **options):
    app, sent = remit.App("books", policy="books.cedar"), [] if sent is None else sent

    @app.external(idempotent=True, **options)
    async def pay(vendor: str, name: Theirs, iban: Theirs, amount: Dollars, memo: str = "") -> Paid:
        if memo == "closed":
            raise remit.Refused(f"The account {iban} of {name} is closed.")
        sent.append((name, iban, amount))
        return Paid(reference=f"to {iban}", holder=name.upper())

    @pay.facts
    async def look_up(vendor: str, **_) -> Vendor:
        return Vendor(street=STREET if vendor == PAT["vendor"] else None, rating=3)

    @app.external(idempotent=True)
    async def note(text: str, order: str | None = None) -> str:
        return text

    @app.external(idempotent=True)
    async def greet(guests: list[Guest]) -> int:
        return len(guests)

    def paid(total: Decimal | None, event: remit.ViewEvent) -> Decimal | None:
        if event.operation["tool"] != "pay":
            return total
        amount = Decimal(event.operation["args"]["amount"])
        if event.type == "remit.Bounced":
            amount *= -event.data["after_success"]
        return (total or 0) + amount

    for field in ("vendor", "name"):
        app.view(
            version=1, name=f"by_{field}", by=field, types=["remit.Executed", "remit.Bounced"]
        )(paid)
    return app


def view(app, name):
    return app.views[name, 1]


async def pay(client, session, *payments, agent="clerk", subject=None):
    """Each payment is a vendor and an amount. A large one is approved."""
    async with client.task(session, agent=agent, subject=subject) as run:
        for number, (who, amount) in enumerate(payments):
            step = run.step(f"pay {number}")
            outcome = await step.submit("pay", amount=amount, **who)
            if isinstance(outcome, remit.Pending) and outcome.binding:
                await client.human("ann").approve(session, outcome.key, outcome.binding)
            await step.call("pay", amount=amount, **who)


async def forget(runtime, name, **options):
    read = [0] * len(runtime._log.events)

    def news():
        for number, records in enumerate(runtime._log.events):
            new = records[read[number] :]
            read[number] += len(new)
            yield from new

    by, options = await runtime.client.identity.key("human", "dpo"), {"wait_s": 0} | options
    return await erase(runtime.client, by, name, news, whole_log=runtime._records, **options)


def readable_in(*stores, words=PATS_WORDS):
    return [word for word in words if any(word.encode() in it for it in stores)]


app = books()
