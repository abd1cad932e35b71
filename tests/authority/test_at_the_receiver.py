"""The runbook's sequences, with a real worker, counted where the money arrives."""

import pytest
from pydantic import BaseModel

import remit
from remit.testing import runtime

POLICY = """
@id("known") @unattended permit (principal, action == Action::"pay", resource)
when { context.facts.iban == "DE01" && context.args.euros < 100 };
@id("large") permit (principal, action == Action::"pay", resource)
when { context.facts.iban == "DE01" && context.approvals.contains("treasurer") };
"""


class Payee(BaseModel):
    iban: str


class Bank:
    def __init__(self, folder, **options):
        (folder / "pay.cedar").write_text(POLICY)
        self.app = remit.App("payroll", policy=folder / "pay.cedar")
        self.iban, self.paid, self.is_down = "DE01", [], False

        @self.app.external(**options)
        async def pay(op: remit.Operation, euros: int) -> None:
            if self.is_down:
                self.is_down, self.iban = False, self.next_iban
                raise remit.Retry("the bank is away")
            self.paid.append((op.facts["iban"], euros))

        @pay.facts
        async def payee(euros: int) -> Payee:
            return Payee(iban=self.iban)


@pytest.mark.parametrize(("iban", "paid"), [("DE01", [("DE01", 5)]), ("XX99", [])])
@pytest.mark.parametrize("options", [{}, {"idempotent": True}, {"concurrency": 1}])
async def test_a_halted_payment_goes_out_on_the_facts_at_its_resumption(
    tmp_path, iban, paid, options
):
    bank = Bank(tmp_path, **options)
    async with runtime(bank.app) as it, it.client.task("june", agent="clerk") as run:
        await it.client.human("ops").halt()
        await run.step("wage").submit("pay", euros=5)
        bank.iban = iban
        await it.client.human("ops").resume()
        await it.advance(1)
    assert bank.paid == paid


@pytest.mark.parametrize(("iban", "paid"), [("DE01", [("DE01", 5)]), ("XX99", [])])
async def test_a_retry_goes_out_on_the_facts_of_its_own_moment(tmp_path, iban, paid):
    bank = Bank(tmp_path)
    bank.is_down, bank.next_iban = True, iban
    async with runtime(bank.app) as it, it.client.task("june", agent="clerk") as run:
        await run.step("wage").submit("pay", euros=5)
    assert bank.paid == paid


async def test_halt_approve_revoke_resume_pays_nothing_until_someone_else_approves(tmp_path):
    bank = Bank(tmp_path)
    async with runtime(bank.app) as it, it.client.task("june", agent="clerk") as run:
        ops = it.client.human("ops")
        await ops.halt()
        asked = await run.step("bonus").submit("pay", euros=500)
        await it.client.human("thief").approve("june", asked.key, asked.binding)
        await it.advance(1)
        await ops.revoke("human:thief:1")
        await ops.resume()
        await it.advance(60)
        (item,) = it.inbox()
        assert (bank.paid, item.kind, item.operation.approvals) == ([], "pending", ())

        await ops.approve("june", item.key, item.operation.binding)
        await it.advance(1)
    assert bank.paid == [("DE01", 500)]
