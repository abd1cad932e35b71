import asyncio

import remit
from tests.bank import Bank, bank_app


async def test_a_hand_off_is_verified_by_the_other_agents_verifier_and_made_once(start):
    app = bank_app(bank := Bank())

    @app.handler(agent="billing", accepts=["support"])
    async def pay_back(run):
        await run.complete(await run.step("refund").call("refund", **run.input))

    @app.verifier(agent="billing")
    async def paid(claim):
        return remit.Verdict(bool(bank.paid), evidence=claim.parent)

    client = await start(app)
    for _ in range(2):
        async with client.task("ticket", agent="support", subject="mia") as run:
            jobs = [{"order_id": "A1", "cents": cents} for cents in (1, 2)]
            verdicts = await asyncio.gather(
                *(run.hand_off(f"pay {it['cents']}", agent="billing", input=it) for it in jobs)
            )
    assert [(it.verified, it.summary, it.evidence) for it in verdicts] == [
        (True, "paid 1", "ticket"),
        (True, "paid 2", "ticket"),
    ]
    assert sorted(bank.amounts) == [1, 2]
