"""Tools whose calls wait: `payroll` on the time, and `pay_vendor` on a change of bank details."""

import remit
from tests.simulation.receiver import RECEIVER, SETTLE_S, TIMEOUT_S

PAYROLL, PAY_VENDOR, CHANGE_BANK = TOOLS = "payroll", "pay_vendor", "change_bank"

# The `@wait` rules of switched.cedar as plain numbers, so that the checks need not trust Cedar.
CLOSED_S = ((20, 40), (60, 120))  # from the start of a run
COOLING_S = 15


def add_tools(app):
    changes = remit.Past("bank_change", of=CHANGE_BANK, by="vendor", within=COOLING_S)
    _add(app, PAYROLL)
    _add(app, CHANGE_BANK)
    _add(app, PAY_VENDOR, past=[changes])


def _add(app, name, **options):
    async def send(op: remit.Operation, /, vendor: str, cents: int) -> str:
        return await RECEIVER.get().write(name, op, vendor, cents, 0)

    async def find(op: remit.Operation, /, vendor: str, cents: int) -> str | None:
        return await RECEIVER.get().probe(name, op)

    terms = {"groups": ["vendors"], "timeout": TIMEOUT_S, "settle": SETTLE_S}
    app.external(name=name, **terms, **options)(send).probe(find)
