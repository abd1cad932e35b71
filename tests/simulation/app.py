"""The simulated app: a payment and its undo for each kind of receiver, in several releases."""

from decimal import Decimal
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
from pydantic import BaseModel, ConfigDict, Field, StringConstraints

import remit
from remit.schemas.control import NOTIFY
from tests.simulation import vendors
from tests.simulation.receiver import RECEIVER, SETTLE_S, TIMEOUT_S, WINDOW_S

KINDS = ("fence", "idempotent", "lookup", "none")
TOTAL = remit.Limit("total", 400, sum="cents")
LIMITED = ("idempotent", "lookup")
WIRE = "wire"  # it finishes later, so it comes with the switch

Shouted = Annotated[str, StringConstraints(to_upper=True)]  # which no schema tells of


class Extras(BaseModel, frozen=True):
    tip: Decimal = Field(Decimal(0), alias="tipAmount")


class ExtrasByEitherName(Extras, frozen=True):
    model_config = ConfigDict(populate_by_name=True)


class Facts(BaseModel):
    price: int


class Terms(NamedTuple):
    """A policy as plain numbers, so that the checks do not have to trust Cedar."""

    unattended: int
    most: int


LAX, STRICT = Terms(100, 900), Terms(30, 300)
TIP_TERMS = Terms(2, 5)
_NEWER_RULES = Path(__file__).with_name("switched.cedar").read_text()


class Release(NamedTuple):
    """What the `lookup` payment and its `once_per` field are called, and the policy."""

    tool: str = "lookup"
    field: str = "order"
    declares_renames: bool = False
    terms: Terms = LAX
    has_newer_rules: bool = False

    def tool_for(self, kind):
        return self.tool if kind == "lookup" else kind

    def field_for(self, kind):
        return self.field if kind == "lookup" else "order"

    @property
    def manifest(self):
        return _manifest(self)


NAMINGS = (("lookup", "order"), ("lookup", "invoice"), ("lookup_v2", "order"))


def kind_of(tool):
    return tool.removesuffix(".undo").removesuffix("_v2")


@cache
def _manifest(release):
    first = _app(*release[:3], release.has_newer_rules).manifest()
    policy = first.policy.replace("100", str(release.terms.unattended))
    policy = policy.replace("900", str(release.terms.most)) + _NEWER_RULES * release.has_newer_rules
    return msgspec.structs.replace(first, policy=policy)


class EveryRelease(remit.App):
    """The workers' app. It stands for old workers that are kept beside the new."""

    @cached_property
    def tools(self):
        apps = [_app(tool, field, False, True) for tool, field in NAMINGS]
        tools = {tool.spec().version: tool for app in apps for tool in app.tools.values()}
        for tool in tools.values():
            tool.spec = cache(tool.spec)  # each new worker asks, and workers crash all the time
        return tools


class WithoutVendors(remit.App):
    """For runs with no clerks, since a worker's every tool takes ids from the dice."""

    @cached_property
    def tools(self):
        return {at: it for at, it in EVERY_RELEASE.tools.items() if it.name not in vendors.TOOLS}


EVERY_RELEASE = EveryRelease("simulation", policy="policy.cedar")
WITHOUT_VENDORS = WithoutVendors("simulation", policy="policy.cedar")


@cache
def _app(tool, field, declares_renames, has_newer_tools):
    app = remit.App("simulation", policy="policy.cedar", remind=120)
    app.read(timeout=TIMEOUT_S)(price)
    app.external(name=NOTIFY, timeout=TIMEOUT_S, settle=SETTLE_S)(notify)
    _add_payment(app, "fence", _plain)
    _add_payment(app, "idempotent", _plain)
    _add_payment(app, "none", _lenient, concurrency=2, rate=5)
    signature = _lenient if field == "order" else _renamed
    lookup = _add_payment(app, tool, signature, once_per=field)
    lookup.facts(signature(_facts, Facts))
    if declares_renames and tool != "lookup":
        app.renamed("tool", "lookup", to=tool)
    if declares_renames and field != "order":
        app.renamed("field", "order", to=field)
    if has_newer_tools:
        terms = {"timeout": TIMEOUT_S, "settle": SETTLE_S, "confirm_within": 15, "poll_every": 10}
        tool = app.external(once_per="order", **terms)(wire)
        tool.probe(find_wire)
        tool.poll(ask_bank)
        tool.callback(_is_from_the_bank)(from_bank)
        vendors.add_tools(app)
    return app


async def wire(op: remit.Operation, /, order: str, cents: int) -> str:
    return await RECEIVER.get().write(WIRE, op, order, cents, 0)


async def find_wire(op: remit.Operation, /, order: str, cents: int) -> str | None:
    return await RECEIVER.get().probe(WIRE, op)


async def ask_bank(
    op: remit.Operation, /, order: str, cents: int
) -> remit.Confirm | remit.Bounce | None:
    said = RECEIVER.get().said[op.key]
    return await from_bank({"key": op.key, "word": said[-1]}) if said else None


async def from_bank(event: dict) -> remit.Confirm | remit.Bounce:
    return {"confirmed": remit.Confirm, "bounced": remit.Bounce}[event["word"]](event["key"])


def _is_from_the_bank(headers, body):
    return True


async def price(order: str, cents: int) -> int:
    return await RECEIVER.get().price(order)


async def notify(op: remit.Operation, /, notice: dict) -> str:
    return await RECEIVER.get().write("notice", op, "", 0, 0)


async def _facts(op, order, cents, tip):
    return Facts(price=await RECEIVER.get().price(order))


def _add_payment(app, name, signature, **options):
    kind = kind_of(name)
    send = signature(lambda *call: RECEIVER.get().write(kind, *call), str)
    find = signature(lambda op, *_: RECEIVER.get().probe(kind, op), str | None)
    window = WINDOW_S if kind == "idempotent" else False
    payment = app.external(
        name=name,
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


# Each gives `body(op, order, cents, tip)` one of the signatures that a payment may have.

_NO_EXTRAS, _NO_EXTRAS_BY_EITHER_NAME = Extras(), ExtrasByEitherName()


def _plain(body, returns):
    async def call(
        op: remit.Operation, /, order: str, cents: int, extras: Extras = _NO_EXTRAS
    ) -> returns:
        return await body(op, order, cents, extras.tip)

    return call


def _lenient(body, returns):
    async def call(
        op: remit.Operation,
        /,
        order: Shouted,
        cents: int,
        extras: ExtrasByEitherName = _NO_EXTRAS_BY_EITHER_NAME,
    ) -> returns:
        return await body(op, order, cents, extras.tip)

    return call


def _renamed(body, returns):
    async def call(
        op: remit.Operation,
        /,
        invoice: Shouted,
        cents: int,
        extras: ExtrasByEitherName = _NO_EXTRAS_BY_EITHER_NAME,
    ) -> returns:
        return await body(op, invoice, cents, extras.tip)

    return call
