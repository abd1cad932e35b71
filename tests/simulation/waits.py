"""Clerks whose calls wait, and the checks that none reached the receiver before its time."""

import asyncio
from itertools import product

from remit.kernel.timing import CLOCK_SKEW_MS
from tests.simulation.actors import Caller
from tests.simulation.authority import GRANT_LIFE_S, grants_in
from tests.simulation.loop import EPOCH_MS
from tests.simulation.vendors import CHANGE_BANK, CLOSED_S, COOLING_S, PAY_VENDOR, PAYROLL

# Each session's calls. The changes come from another session than the payments.
DESKS = {"payables": (PAY_VENDOR, PAYROLL) * 3, "onboarding": (CHANGE_BANK,) * 2}
_VENDORS = ("acme", "acme", "acme", "zenith")
_SKEW_S = CLOCK_SKEW_MS / 1000


class Clerk(Caller):
    async def run(self):
        tools = DESKS[self._session]
        for number, tool in enumerate(tools):
            await asyncio.sleep(self._dice.uniform(0, 80 / len(tools)))
            args = {"vendor": self._dice.choice(_VENDORS), "cents": 5}
            await self._call(f"step-{number}", tool, args)


def check(history, receiver):
    grants = grants_in(history)
    for request in receiver.requests:
        if request.kind == PAYROLL:
            leased_ms = grants[request.key, request.attempt].at_ms
            payroll_keeps_its_hours(request, (leased_ms - EPOCH_MS) / 1000)
    no_payment_follows_a_change_of_bank(receiver)


def payroll_keeps_its_hours(request, leased_s):
    """Exactly by the decider's clock, and by the receiver's as nearly as delivery allows."""
    for closes_s, opens_s in CLOSED_S:
        is_leased = closes_s <= leased_s < opens_s
        is_sent = closes_s + GRANT_LIFE_S < request.at_s < opens_s - _SKEW_S
        assert not (is_leased or is_sent), f"leased in the forbidden time: {request}"


def no_payment_follows_a_change_of_bank(receiver):
    """By the receiver alone. A lease comes before its request, and that before its effect."""
    changes = [it for it in receiver.effects if it.kind == CHANGE_BANK]
    payments = [it for it in receiver.requests if it.kind == PAY_VENDOR]
    for change, payment in product(changes, payments):
        if change.order == payment.order:
            changed_s = receiver.landed_s[change]
            is_cooling = changed_s <= payment.at_s < changed_s + COOLING_S - _SKEW_S
            assert not is_cooling, f"sent too soon after a change of bank: {payment}, {change}"
            is_overtaken = payment.at_s < changed_s < receiver.landed_s.get(payment, 0)
            assert not is_overtaken, f"overtaken by a change of bank: {payment}, {change}"
