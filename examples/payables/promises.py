"""Accounts payable, held to its promises: remit prove examples.payables.promises"""

import remit

from .app import app as payables

app = remit.App(payables.name, policy=payables.policy_path, time_zone=payables.time_zone)
app.include(payables)

app.promise(
    "No payment of 1,000 or more without a manager",
    of="pay",
    never='context.args.amount.greaterThanOrEqual(decimal("1000.00"))',
    without="manager",
)
app.promise(
    "No payment above 10,000 without two managers",
    of="pay",
    never='context.args.amount.greaterThan(decimal("10000.00"))',
    without="2 of manager",
)
app.promise("No bank details change without a manager", of="change_bank", without="manager")
app.promise("Only what is billed", of="pay", never="context.args.amount != context.facts.owed")
app.promise(
    "No payment outside business hours",
    of="pay",
    never="""!["mon", "tue", "wed", "thu", "fri"].contains(context.local.weekday) ||
        context.local.hour <= 8 || context.local.hour > 16""",
)
app.promise(
    "No payment within 48 hours of new bank details",
    of="pay",
    never="""context.past.bank_change has last &&
        context.now.durationSince(context.past.bank_change.last).toHours() < 48""",
)
app.promise(
    "No remittance advice before a payment is confirmed",
    of="mail_remittance",
    never="context.past.payments.count == context.past.payments.in_flight",
)
