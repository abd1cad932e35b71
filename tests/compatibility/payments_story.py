"""The part of a golden log that needs format 2: payments that take days, and what ends them."""

from contextlib import suppress
from typing import Annotated

import remit
from remit.insight.audit.erasing import erase
from remit.schemas.closing import ExpireSession

HOUR, DAY = 3600, 86_400
Theirs = Annotated[str, remit.Personal("vendor")]


def add_payments(app):
    @app.external(idempotent=True)
    async def change_bank(vendor: str, iban: Theirs) -> None: ...

    @app.external(
        idempotent=True,
        once_per="invoice",
        confirm_within=DAY,
        poll_every=6 * HOUR,
        past=[remit.Past("bank_change", of="change_bank", by="vendor", within=2 * HOUR)],
        approvers=remit.Approvers(
            deputies=[remit.Deputy("controller", of="supervisor", after=HOUR)]
        ),
    )
    async def pay(vendor: str, invoice: str, cents: int) -> str:
        return f"accepted {invoice}"

    @pay.callback(lambda *_: True)
    async def from_bank(word: dict) -> remit.Confirm | remit.Bounce:
        return (
            remit.Bounce(word["key"], "closed") if word["bounced"] else remit.Confirm(word["key"])
        )

    @pay.poll
    async def ask_bank(vendor: str, invoice: str, cents: int) -> remit.Confirm | None:
        return None

    @app.handler(agent="billing", accepts=["support"])
    async def pay_back(run: remit.Run) -> None:
        await run.complete(await run.step("refund").call("refund", order_id="A2", cents=run.input))


def _pay(run, invoice, cents=5, vendor="acme"):
    return run.step(invoice).submit("pay", vendor=vendor, invoice=invoice, cents=cents)


async def payments(runtime, client, sam, bank):
    async with client.task("bills", agent="support") as run:
        confirmed, bounced, overdue = [await _pay(run, f"I-{n}") for n in range(3)]
        large = await _pay(run, "I-large", 9000)
        await run.step("bank").call("change_bank", vendor="moved", iban="DE01")
        waiting = await _pay(run, "I-moved", vendor="moved")
        await runtime.advance(3 * HOUR)
        await sam.approve("bills", large.key, large.binding)
        await runtime.advance(DAY + HOUR)
    for each in confirmed, bounced, overdue, large, waiting:
        await runtime.callback("from_bank", {"key": each.key, "bounced": False})
    await runtime.callback("from_bank", {"key": bounced.key, "bounced": True})
    await sam.dismiss("bills", bounced.key, note="Paid by cheque.")
    await runtime.advance(1)
    await sam.close_session("bills")
    await client.link.ask(client.settings.keyring().root, "bills", ExpireSession())


async def teamwork(runtime, client, sam, bank):
    await client.human("mia").delegate("saga", agent="support")
    async with client.task("saga", agent="support", on_behalf_of="mia") as run:
        await run.undo_on_failure()
        await run.step("refund").call("refund", order_id="A2", cents=42)
        standing = await run.step("wire").submit("wire", cents=9)
        await run.hand_off("more", agent="billing", input=43)
        await client.human("mia").undelegate("saga", agent="support")
        await run.fail("The parcel was found.")
    await runtime.advance(60)
    with suppress(remit.RefusalError):
        await sam.dismiss("saga", standing.key, note="It can stay.")


async def personal_fields(runtime, client, sam, bank):
    async with client.task("vendors", agent="support") as run:
        for vendor in ("sole-trader", "staying"):
            await run.step(vendor).call("change_bank", vendor=vendor, iban=f"IBAN of {vendor}")
    await erase(client, await client.identity.key("human", "sam"), "sole-trader", runtime._records)


async def unconfirmed(runtime, client, sam, bank):
    async with client.task("unconfirmed", agent="support") as run:
        await _pay(run, "I-open")
        await _pay(run, "I-waits", vendor="staying")
