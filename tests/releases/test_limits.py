"""No release makes a limit start from zero, unless a human says so."""

import pytest

import remit
from remit import Limit
from tests.releases.payables import HOLD, losses, renamed, submit

ONCE = "limit:pay-once-per-invoice_id"
TO_V2, TO_INVOICE = ("tool", "pay", "pay_v2"), ("field", "invoice_id", "invoice")


@pytest.fixture
async def runtime(start, payables):
    """INV-1 is paid, once and for all."""
    runtime = await start(payables.app(once_per="invoice_id"))
    await submit(runtime, invoice_id="INV-1")
    return runtime


@pytest.mark.parametrize(
    ("tool", "field", "renames"),
    [
        ("pay", "invoice", [TO_INVOICE]),
        ("pay_v2", "invoice_id", [TO_V2]),
        ("pay_v2", "invoice", [TO_V2, TO_INVOICE]),
    ],
)
async def test_a_rename_is_refused_until_it_is_declared(runtime, payables, tool, field, renames):
    app = payables.app(tool, field, once_per=field)
    assert await losses(runtime, app) == {ONCE: {"calls counted": 1}}
    await submit(runtime, invoice_id="INV-2")  # the old app goes on

    await runtime.restart(renamed(app, *renames))
    for invoice in ("INV-1", "INV-2", "INV-3"):
        await submit(runtime, tool, **{field: invoice})
    assert payables.paid == ["INV-1", "INV-2", "INV-3"]


async def test_the_refusal_spells_out_both_ways_forward(runtime, payables):
    with pytest.raises(remit.RemitError) as refused:
        await runtime.client.human("admin").apply(payables.app("pay_v2", once_per="invoice_id"))
    assert 'app.renamed("tool", "pay", to="pay_v2")' in str(refused.value)
    assert f"--accept-loss {ONCE}" in str(refused.value)


@pytest.mark.parametrize("accepted", [[ONCE], ONCE, ["limit:*"]])
async def test_a_loss_that_is_accepted_goes_ahead(runtime, payables, accepted):
    app = payables.app("pay_v2", once_per="invoice_id")
    assert ONCE in await losses(runtime, app, accept_losses=["limit:another"])
    await runtime.restart(app, accept_losses=accepted)
    await submit(runtime, "pay_v2", invoice_id="INV-1")
    assert payables.paid == ["INV-1", "INV-1"]


async def test_a_count_outlives_its_declaration_more_renames_and_a_rollback(runtime, payables):
    releases = [
        ("pay_v2", [TO_V2]),
        ("pay_v2", []),
        ("pay_v3", [("tool", "pay_v2", "pay_v3")]),
        ("pay", []),
    ]
    for number, (tool, renames) in enumerate(releases, 2):
        await runtime.restart(renamed(payables.app(tool, once_per="invoice_id"), *renames))
        for earlier in range(1, number + 1):
            await submit(runtime, tool, invoice_id=f"INV-{earlier}")
    assert payables.paid == [f"INV-{number}" for number in range(1, 6)]


async def test_a_namespace_may_skip_a_release(runtime, payables):
    app = payables.app("pay_v3", once_per="invoice_id")
    await runtime.restart(renamed(app, ("tool", "pay_v2", "pay_v3"), TO_V2))
    await submit(runtime, "pay_v3", invoice_id="INV-1")
    assert payables.paid == ["INV-1"]


@pytest.mark.parametrize("is_new", [False, True])
async def test_an_old_and_a_new_tool_count_together(start, runtime, payables, is_new):
    both = payables.app("pay_v2", to=payables.app(once_per="invoice_id"), once_per="invoice_id")
    if is_new:
        runtime = await start(renamed(both, TO_V2))
    await runtime.restart(renamed(both, TO_V2))
    await submit(runtime, "pay_v2", invoice_id="INV-2")
    await submit(runtime, "pay", invoice_id="INV-2")
    assert payables.paid == ["INV-1", "INV-2"]


async def test_a_mistyped_rename_carries_nothing_so_it_is_refused(runtime, payables):
    app = renamed(payables.app("pay_v2", once_per="invoice_id"), ("tool", "pya", "pay_v2"))
    assert ONCE in await losses(runtime, app)


async def test_a_rename_cannot_bury_the_new_names_own_count(runtime, payables):
    await runtime.restart(
        payables.app("pay_v2", to=payables.app(once_per="invoice_id"), once_per="invoice_id")
    )
    await submit(runtime, "pay_v2", invoice_id="INV-2")
    app = renamed(payables.app("pay_v2", once_per="invoice_id"), TO_V2)
    assert list(await losses(runtime, app)) == ["limit:pay_v2-once-per-invoice_id"]


async def test_a_limit_that_comes_back_under_another_name_is_asked_about_again(runtime, payables):
    assert ONCE in await losses(runtime, payables.app())
    await runtime.restart(payables.app(), accept_losses=[ONCE])
    await runtime.restart(payables.app(timeout=5))

    app = payables.app(limits=[Limit("single", 1, by="invoice_id")])
    assert ONCE in await losses(runtime, app)
    await runtime.restart(renamed(app, ("limit", "pay-once-per-invoice_id", "single")))
    await submit(runtime, invoice_id="INV-1")
    assert payables.paid == ["INV-1"]


async def test_a_field_that_changes_type_is_carried_by_a_fact_of_the_old_type(start, payables):
    from typing_extensions import TypedDict

    class Invoice(TypedDict):
        number: int

    runtime = await start(payables.app(kind="integer", once_per="invoice_id"))
    await submit(runtime, invoice_id=7)
    assert ONCE in await losses(runtime, payables.app(once_per="invoice_id"))

    app = payables.app(once_per="facts.number")

    @app.tools["pay"].facts
    async def invoice(**args) -> Invoice:
        return {"number": int(args["invoice_id"])}

    await runtime.restart(renamed(app, ("field", "invoice_id", "facts.number")))
    await submit(runtime, invoice_id="7")
    await submit(runtime, invoice_id="8")
    assert payables.paid == [7, "8"]


def daily(name="daily", maximum=100, **terms):
    return [Limit(name, maximum, **{"sum": "cents", "per": "day", "by": "payee"} | terms)]


@pytest.mark.parametrize(
    "limits",
    [
        [],
        daily("other"),
        daily(per="month"),
        daily(by=None),
        daily(by="invoice_id"),
        daily(sum=None),
        daily(sum="fee"),
    ],
)
async def test_a_limit_cannot_count_in_another_way_while_its_period_is_used(
    start, payables, limits
):
    runtime = await start(payables.app(limits=daily()))
    await submit(runtime, invoice_id="INV-1", cents=60, payee="acme")
    await submit(runtime, invoice_id="INV-2", cents=60, payee="acme")  # denied, so not counted
    app = payables.app(limits=limits)
    assert await losses(runtime, app) == {"limit:daily": {"calls counted for 2027-01-15": 1}}
    await runtime.advance(86_400)
    await runtime.restart(app)


async def test_a_shared_limit_is_carried_for_every_tool(start, payables):
    def release(limits, wire_limits=None):
        return payables.app("wire", to=payables.app(limits=limits), limits=wire_limits or limits)

    runtime = await start(release(daily()))
    await submit(runtime, "wire", invoice_id="INV-1", cents=60, payee="acme")
    assert "limit:daily" in await losses(runtime, release(daily(), daily("wires")))

    await runtime.restart(renamed(release(daily("outgoing")), ("limit", "daily", "outgoing")))
    denied = await submit(runtime, "pay", invoice_id="INV-2", cents=60, payee="acme")
    await submit(runtime, "pay", invoice_id="INV-3", cents=40, payee="acme")
    await submit(runtime, "wire", invoice_id="INV-4", cents=1, payee="acme")
    assert (payables.paid, denied.rule) == (["INV-1", "INV-3"], "limit:outgoing")

    with pytest.raises(remit.RemitError, match="share one count"):
        await runtime.restart(release(daily("outgoing"), daily(maximum=5)))


async def test_a_new_tool_cannot_take_over_a_limit_with_another_type(start, payables):
    single = [Limit("single", 1, by="invoice_id")]
    runtime = await start(payables.app(kind="integer", limits=single))
    await submit(runtime, invoice_id=7)
    assert "limit:single" in await losses(runtime, payables.app("pay_v2", limits=single))


async def test_a_payment_that_awaits_approval_will_draw_on_the_old_count(start, payables):
    runtime = await start(payables.app(to=payables.empty(HOLD), once_per="invoice_id"))
    await submit(runtime, invoice_id="INV-1")
    app = payables.app(field="invoice", once_per="invoice")
    assert await losses(runtime, app, accept_losses=["work:pay"]) == {ONCE: {"open operations": 1}}


async def test_a_new_limit_holds_for_what_was_authorised_before_it(start, payables):
    runtime = await start(payables.app())
    await runtime.client.human("lead").halt()
    for _ in range(2):
        await submit(runtime, invoice_id="INV-1")
    await runtime.restart(payables.app(once_per="invoice_id"))
    await runtime.client.human("lead").resume()
    await runtime.advance(60)
    assert payables.paid == ["INV-1"]


async def test_what_loses_nothing_applies_with_no_flag(start, payables):
    def release(maximum, **options):
        return payables.app(limits=daily(maximum=maximum), **options)

    runtime = await start(payables.app("unused", to=release(100), once_per="invoice_id", undo=True))
    await submit(runtime, invoice_id="INV-1", cents=60, payee="acme")
    await runtime.restart(release(70, version="2", once_per="invoice_id"))
    await submit(runtime, invoice_id="INV-2", cents=60, payee="acme")
    assert payables.paid == ["INV-1"]


async def test_a_log_that_cannot_be_read_refuses_only_what_needs_it(runtime, payables, monkeypatch):
    def away():
        raise remit.RemitError("Kafka is away")

    monkeypatch.setattr(runtime.client.link.bus, "read_events", away)
    await runtime.restart(payables.app(once_per="invoice_id", timeout=5))
    with pytest.raises(remit.RemitError, match=r"Cannot count what is at stake.*Kafka is away"):
        await runtime.restart(payables.app())


@pytest.mark.parametrize(
    ("renames", "complaint"),
    [
        ([("argument", "a", "b")], "These can: tool, field, limit, note"),
        ([("tool", "a", "a")], "renamed to itself"),
        ([("tool", "a", "b"), ("tool", "b", "a")], "renamed to itself"),
        ([("tool", "a", "c"), ("tool", "b", "c")], "not from two"),
        ([("tool", "", "c")], "1 to 256 characters"),
    ],
)
def test_a_rename_that_makes_no_sense_is_an_error(payables, renames, complaint):
    with pytest.raises(remit.RemitError, match=complaint):
        renamed(payables.app(), *renames)
