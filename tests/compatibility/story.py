"""What a golden log records: a little of everything, some of it left unfinished."""

import asyncio
from contextlib import suppress
from pathlib import Path

import remit
from remit.insight.runs import Run, Step
from remit.schemas.erasure import Erase
from remit.schemas.intents import Report
from remit.schemas.payloads import wrap
from remit.schemas.rollout import IMPORT, ImportRun
from remit.schemas.vault import key_name, tombstone
from remit.streams.journalling import journalled
from tests.bank import Order, bank_app
from tests.compatibility import payments_story
from tests.domain.wallet import add_wallet, deposit


def story_app(bank):
    limits = [remit.Limit("refunded", 1_000_000, sum="cents")]
    app = bank_app(bank, Path(__file__).with_name("story.cedar"), limits=limits)
    add_wallet(app)
    payments_story.add_payments(app)

    @app.tools["refund"].undo
    async def take_back(order_id: str, cents: int) -> None: ...

    @app.external(timeout=5, settle=0)
    async def wire(op: remit.Operation, /, cents: int) -> str:
        return await bank.pay(op.key, "", cents)

    @app.verifier(agent="careful")
    async def has_receipts(claim: remit.Claim) -> remit.Verdict:
        return remit.Verdict(bool(claim.receipts), evidence=len(claim.receipts))

    @app.handler(agent="nightly")
    async def sweep(run: remit.Run) -> None:
        if run.number == 1:
            raise OSError
        await run.step("sweep").call("refund", order_id="A2", cents=6000)
        await run.complete()

    return app


async def tell(runtime, bank):
    for chapter in (
        *(_plain_work, _supervision, _doubts, _stops, _duties, _learning, _erasure),
        *(payments_story.payments, payments_story.teamwork, payments_story.personal_fields),
        *(payments_story.unconfirmed, _left_open),
    ):
        await chapter(runtime, runtime.client, runtime.client.human("sam"), bank)
        await runtime.advance(1)


def _refund(run, step, cents, order_id="A2"):
    return run.step(step).submit("refund", order_id=order_id, cents=cents)


async def _plain_work(runtime, client, sam, bank):
    for _ in range(2):
        async with client.task("plain", agent="careful", labels={"model": "m1"}) as run:
            await run.record("reply", lambda: "Grüße", reserve=remit.Spend(tokens=9))
            await run.step("who").call("identify", customer="c1")
            await _refund(run, "small", 40)
            await _refund(run, "denied", 13)
            await _refund(run, "failed", 1, "none")
            await run.complete("done", state={"refunds": 1})
    async with client.task("reasoned", agent="support") as run:
        read = await run.trail.query("orders", read={"A1": 4000})
        await run.trail.note("It is small.", rests_on=[read])
        await run.dry_run(
            remit.Call("refund", {"order_id": "A1", "cents": 1}, facts=bank.orders["A1"])
        )
        paid = await run.step("pay", rests_on=[read]).submit("refund", order_id="A1", cents=1)
    await sam.undo("reasoned", paid.key)
    await sam.attach_outcome("reasoned", "failure", agent="support", note="Paid in error.")
    await deposit(client, "wallet", 5, 6)


async def _supervision(runtime, client, sam, bank):
    async with client.task("held", agent="support", on_behalf_of="kim") as run:
        edited, rejected, changed = [await _refund(run, f"s{n}", 9000 + n) for n in range(3)]
        await sam.approve(
            "held", edited.key, edited.binding, args={"order_id": "A2", "cents": 8000}
        )
        await sam.reject("held", rejected.key, "Too much.")
        await runtime.advance(1)
        bank.orders["A2"] = Order(owner="c1", cents=80_000)
        await sam.approve("held", changed.key, changed.binding)
        await _refund(run, "withdrawn", 9100)
        await run.step("withdrawn").withdraw()
    await runtime.advance(8 * 86_400)


async def _doubts(runtime, client, sam, bank):
    async with client.task("doubts", agent="support") as run:
        faults = [remit.Retry("busy"), ("after", OSError()), OSError(), remit.Refused("closed")]
        outcomes = []
        for number, fault in enumerate(faults):
            bank.faults.append(fault)
            call = asyncio.create_task(_refund(run, f"s{number}", 100 + number))
            for _ in range(10):
                await runtime.advance(10)
                await asyncio.sleep(0)
            outcomes.append(await call)
        worker = await client.identity.key("system", "worker")
        resent = outcomes[2].key  # its first attempt was taken for lost, and now lands after all
        await client.link.ask(worker, "doubts", Report(resent, 1, "done", wrap(b'"late"')))
        await sam.dismiss("doubts", resent, note="Taken back by hand.")
        bank.faults.append(("after", OSError()))
        doubt = await run.step("wire").submit("wire", cents=7)
        await sam.resolve("doubts", doubt.key, doubt.attempt, happened=True, result="seen")


async def _stops(runtime, client, sam, bank):
    async with client.task("stopped", agent="support", budget=remit.Budget(money=5)) as run:
        for step in (lambda: _refund(run, "dear", 6), *[lambda: run.escalate("Go on?")] * 2):
            with suppress(remit.Stopped):
                await step()
                continue
            await runtime.advance(5 * 3600)
            await sam.extend("stopped", "stopped", agent="support", money=5, note="Yes.")
    await sam.cancel("stopped", "stopped", agent="support")


async def _duties(runtime, client, sam, bank):
    await sam.assign("duty", agent="nightly", schedule="0 3 * * *")
    await runtime.advance(86_400 + 3600)
    for item in runtime.inbox():
        if item.kind == "pending" and item.session == "duty":
            await sam.approve("duty", item.key, item.operation.binding)
    await runtime.advance(60)
    await sam.unassign("duty", agent="nightly")


async def _learning(runtime, client, sam, bank):
    await sam.stage('@id("nothing") forbid (principal, action, resource);')
    async with client.task("shadowed", agent="support") as run:
        await _refund(run, "small", 41)
        with suppress(remit.RefusalError):
            await run.step("unfit").submit("refund", order_id="A2", cents="many")
        snapshot = client.vault.blobs.put(b"{}")
        await journalled(run, "files", lambda: snapshot, {}, snapshot_of=str)
    await sam.roll_back()
    imported = await sam._seal("shadowed", Run("elsewhere", steps=(Step("refund"),)))
    await sam._ask(IMPORT + "elsewhere", ImportRun(imported))


async def _erasure(runtime, client, sam, bank):
    for subject in ("kept", "forgotten"):
        async with client.task(subject, agent="support", subject=subject) as run:
            await run.step("who").call("identify", customer=subject)
            await run.step("in").call("deposit", cents=1)
            await run.complete()
    key_id = runtime.events("forgotten", "SessionOpened")[0].key_id
    client.vault.blobs.write(tombstone(key_name(key_id)), b"")
    client.vault.blobs.delete(key_name(key_id))
    await sam._ask("forgotten", Erase(key_id, destroyed=True))


async def _left_open(runtime, client, sam, bank):
    await sam.revoke((await client.governor.issue("agent:gone")).id)
    await sam.halt(agent="other")
    await sam.resume(agent="other")
    async with client.task("open", agent="support") as run:
        await _refund(run, "pending", 9500)
        bank.faults.append(OSError())
        await run.step("ambiguous").submit("wire", cents=8)
    await sam.halt(tool="wire", reason="The bank is down.")
