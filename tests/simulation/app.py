"""The simulated app: a payment and its undo for each kind of receiver, and two policies."""

from contextvars import ContextVar
from typing import NamedTuple

import msgspec
from pydantic import BaseModel

import remit
from remit.schemas.control import NOTIFY
from tests.simulation.receiver import SETTLE_S, TIMEOUT_S, WINDOW_S

KINDS = ("fence", "idempotent", "lookup", "none")
TOTAL = remit.Limit("total", 700, sum="cents")
LIMITED = ("idempotent", "lookup")
RECEIVER = ContextVar("receiver")

app = remit.App("simulation", policy="policy.cedar", remind=120)


class Facts(BaseModel):
    price: int


@app.read(timeout=TIMEOUT_S)
async def price(order: str, cents: int) -> int:
    return await RECEIVER.get().price(order)


@app.external(name=NOTIFY, timeout=TIMEOUT_S, settle=SETTLE_S)
async def notify(op: remit.Operation, /, notice: dict) -> str:
    return await RECEIVER.get().write("notice", op, "", 0)


def _add_payment(kind, **options):
    async def send(op: remit.Operation, /, order: str, cents: int) -> str:
        return await RECEIVER.get().write(kind, op, order, cents)

    async def find(op: remit.Operation, /, order: str, cents: int) -> str | None:
        return await RECEIVER.get().probe(kind, op)

    window = WINDOW_S if kind == "idempotent" else False
    payment = app.external(
        name=kind,
        groups=["payments"],
        timeout=TIMEOUT_S,
        settle=SETTLE_S,
        idempotent=window,
        approval_wait=200,
        cost="cents",
        limits=[TOTAL] * (kind in LIMITED),
        **options,
    )(send)
    for tool in (payment, payment.undo(idempotent=window)(send)):
        if kind == "fence":
            tool.fence(find)
        elif kind == "lookup":
            tool.probe(find)
    return payment


_add_payment("fence")
_add_payment("idempotent")
_add_payment("none", concurrency=2, rate=5)


@_add_payment("lookup", once_per="order").facts
async def facts(order: str, cents: int) -> Facts:
    return Facts(price=await RECEIVER.get().price(order))


class Terms(NamedTuple):
    """A policy as plain numbers, so that the checks do not have to trust Cedar."""

    unattended: int
    most: int


LAX = app.manifest()
STRICT = msgspec.structs.replace(LAX, policy=LAX.policy.replace("100", "30").replace("900", "300"))
TERMS = {LAX.policy: Terms(100, 900), STRICT.policy: Terms(30, 300)}
