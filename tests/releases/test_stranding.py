"""No release strands work, lifts a halt or loses what sessions hold, unless a human says so."""

from dataclasses import dataclass

import pytest
from pydantic import Field, create_model

import remit
from tests.releases.payables import HOLD, PERMIT, losses, renamed, submit

TO_V2 = ("tool", "pay", "pay_v2")


@pytest.mark.parametrize("change", [{"tool": "other"}, {"version": "2"}, {"field": "invoice"}])
async def test_open_operations_keep_their_tool_and_its_version(start, payables, change):
    runtime = await start(payables.app(to=payables.empty(HOLD)))
    lead = runtime.client.human("lead")
    for payee in ("silent", "halted", "waiting"):
        pending = await submit(runtime, session=payee, invoice_id=payee, payee=payee)
        if payee == "halted":
            await lead.halt()
        if payee != "waiting":
            await lead.approve(payee, pending.key, pending.binding)
            await runtime.advance()

    counts = {"operations in doubt": 1, "operations approved": 1, "operations pending": 1}
    assert await losses(runtime, payables.app(**change)) == {"work:pay": counts}
    await lead.resume()
    await runtime.advance(1)
    assert payables.paid == ["halted"]


async def test_another_app_cannot_take_the_place_of_one_that_has_been_used(start, payables):
    runtime = await start(payables.app())
    await submit(runtime, invoice_id="INV-1")
    other = payables.app("mail", to=payables.empty(name="mailer"))
    assert await losses(runtime, other) == {"app:payables": {"calls of tools that are removed": 1}}
    await runtime.restart(payables.app(to=payables.empty(name="accounts")))


async def test_a_halt_follows_its_tool(start, payables):
    runtime = await start(payables.app())
    await runtime.client.human("lead").halt(tool="pay")
    assert await losses(runtime, payables.app("pay_v2")) == {"halt:pay": {"halts": 1}}
    await runtime.restart(payables.empty())
    assert "halt:pay" in await losses(runtime, payables.app("pay_v2"))

    await runtime.restart(renamed(payables.app("pay_v2"), TO_V2))
    await submit(runtime, "pay_v2", invoice_id="INV-1")
    assert payables.paid == []
    await runtime.client.human("lead").resume(tool="pay")
    await runtime.advance(1)
    assert payables.paid == ["INV-1"]


async def test_a_grant_follows_its_tool(start, payables):
    runtime = await start(payables.app())
    issue = runtime.client.governor.issue
    payer = runtime.client.using(await issue("agent:payer", tools=["pay"]))
    reader = runtime.client.using(await issue("agent:reader", tools=["get_*"]))
    await submit(runtime, client=payer, invoice_id="INV-1")
    assert await losses(runtime, payables.app("pay_v2")) == {"grant:pay": {"keys": 1}}

    await runtime.restart(renamed(payables.app("pay_v2"), TO_V2))
    await submit(runtime, "pay_v2", client=payer, invoice_id="INV-2")
    await submit(runtime, "pay_v2", client=reader, invoice_id="INV-3")
    assert payables.paid == ["INV-1", "INV-2"]


async def test_an_undo_follows_its_tool(start, payables):
    runtime = await start(payables.app(undo=True))
    first, second = [await submit(runtime, session="s", invoice_id=id) for id in ("A", "B")]
    await runtime.client.human("lead").undo("s", first.key)
    await runtime.advance()
    for change in ({}, {"tool": "pay_v2", "undo": True}, {"field": "invoice", "undo": True}):
        lost = await losses(runtime, payables.app(**change))
        assert lost == {"undo:pay": {"writes that could be undone": 1}}

    await runtime.restart(renamed(payables.app("pay_v2", undo=True), TO_V2))
    await runtime.client.human("lead").undo("s", second.key)
    await runtime.advance()
    assert payables.undone == ["A", "B"]


@pytest.mark.parametrize("first", ["main", None])
@pytest.mark.parametrize("memo", ["", "x" * 100_000], ids=["inline", "in a blob"])
async def test_an_undo_gets_the_defaults_that_its_write_had(start, payables, first, memo):
    def release(default):
        app, where = payables.empty(), create_model("Where", ledger=(str | None, default))

        @app.external
        async def pay(to: where, memo: str, account: str | None = default) -> None:
            payables.paid.append((to.ledger, account))

        @pay.undo
        async def take_back(to: where, memo: str, account: str | None = default) -> None:
            payables.undone.append((to.ledger, account))

        return app

    runtime = await start(release(first))
    paid = await submit(runtime, session="s", to={}, memo=memo)
    await runtime.restart(release("reserve"))
    await runtime.client.human("lead").undo("s", paid.key)
    await runtime.advance()
    assert payables.paid == [(first, first)]
    assert payables.undone == ([] if memo else payables.paid)


async def test_policy_that_reads_repeats_loses_them_with_a_rename(start, payables):
    policy = PERMIT + '@id("no") forbid (principal, action, resource) when { context.repeats > 0 };'
    runtime = await start(payables.app(to=payables.empty(policy)))
    await submit(runtime, invoice_id="INV-1")
    app = renamed(payables.app("pay_v2", to=payables.empty(policy)), TO_V2)
    assert await losses(runtime, app) == {"repeats:pay": {"earlier calls": 1}}


def noting(payables, note, default=False, alias=None):
    """A session that has been flagged pays nothing."""
    flagged = f"context.session.{alias or note} != {str(default).lower()}"
    policy = f'{PERMIT} @id("flagged") forbid (principal, action, resource) when {{ {flagged} }};'
    notes = create_model("Notes", **{note: (type(default), Field(default, alias=alias))})
    app = payables.app(to=payables.empty(policy, notes=notes))

    @app.read
    async def flag(op: remit.Operation, /) -> None:
        op.notes.set(note, True)

    return app


async def test_a_note_is_carried_to_its_new_name(start, payables):
    runtime = await start(noting(payables, "unused"))
    await runtime.restart(noting(payables, "fraud"))
    await submit(runtime, "flag", session="before")
    for app in (noting(payables, "suspect"), noting(payables, "fraud", default=0)):
        assert await losses(runtime, app) == {"note:fraud": {"sessions with the note": 1}}

    await runtime.restart(renamed(noting(payables, "suspect"), ("note", "fraud", "suspect")))
    await submit(runtime, "flag", session="after")
    for note in ("suspect", "fraud"):  # the second is a rollback
        await runtime.restart(noting(payables, note))
        for session in ("before", "after", "clean"):
            await submit(runtime, session=session, invoice_id=session)
    assert payables.paid == ["clean", "clean"]


@pytest.mark.parametrize(
    ("note", "alias", "renames"),
    [
        ("is_suspect", "isFraud", []),
        ("is_fraud", "isSuspect", []),
        ("is_fraud", None, []),
        ("is_suspect", "isSuspect", [("note", "isFraud", "isSuspect")]),
        ("is_suspect", "isSuspect", [("note", "is_fraud", "is_suspect")]),
    ],
)
@pytest.mark.parametrize("was_hinted", [True, False])
async def test_a_note_and_its_alias_are_one_note(
    start, payables, monkeypatch, note, alias, renames, was_hinted
):
    first = noting(payables, "is_fraud", alias="isFraud")
    with monkeypatch.context() as earlier:
        if not was_hinted:  # so the note is kept under the field's own name
            earlier.setattr("remit.apps.spelling.OTHER_NAMES", "x-remit-unknown")
        runtime = await start(noting(payables, "is_fraud", alias="isFraud"))
        await submit(runtime, "flag", session="before")
    await runtime.restart(first)
    lost = await losses(runtime, noting(payables, "is_suspect", alias="isSuspect"))
    assert lost == {"note:isFraud": {"sessions with the note": 1}}

    await runtime.restart(renamed(noting(payables, note, alias=alias), *renames))
    await submit(runtime, "flag", session="after")
    for session in ("before", "after", "clean"):
        await submit(runtime, session=session, invoice_id=session)
    await runtime.restart(first)
    assert (await submit(runtime, session="after", invoice_id="again")).rule == "flagged"
    assert payables.paid == ["clean"]


async def test_a_field_inside_a_note_cannot_lose_the_name_that_it_was_left_under(start, payables):
    def release(name):
        review = create_model("Review", **{name: (bool, Field(False, alias="isFraud"))})
        app = payables.empty(notes=create_model("Notes", review=(review | None, None)))

        @app.read
        async def flag(op: remit.Operation, /) -> None:
            op.notes.set("review", {name: True})

        return app

    await submit(runtime := await start(release("is_fraud")), "flag")
    lost = await losses(runtime, release("is_suspect"))
    assert lost == {"note:review": {"sessions with the note": 1}}


async def test_a_domain_and_an_apps_events_keep_their_names(start, payables):
    @dataclass
    class Account:
        cents: int = 0

    @dataclass
    class Credited:
        cents: int

    def release(domain_name, app_name="payables"):
        app = payables.empty(name=app_name)
        domain = app.domain(Account, name=domain_name)
        domain.event(Credited)

        @domain.command
        def credit(account: Account, cents: int) -> list[Credited]:
            return [Credited(cents)]

        return app

    runtime = await start(release("Account"))
    await submit(runtime, "credit", cents=5)
    assert await losses(runtime, release("Wallet")) == {
        "domain:Account": {"sessions with state": 1}
    }
    lost = await losses(runtime, release("Account", "accounts"))
    assert lost == {"app:payables": {"events of the app's own": 1}}
