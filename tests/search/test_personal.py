"""Personal fields, on the runtime in memory."""

from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import SecretStr

import remit
import remit.testing
from remit.insight.audit.erasing import StillOpen
from remit.insight.audit.mentions import SUBJECT
from remit.outbox.connectors.channels import add_channel
from remit.projections.known import known
from remit.schemas.intents import Propose
from remit.schemas.payloads import wrap
from remit.storage.personal import PERSONAL_JSON
from remit.storage.subjects import Subject
from tests.audit.test_pages import examples
from tests.kernel.scene import Scene
from tests.search.books import PAT, SAM, STREET, Paid, books, forget, pay, readable_in, view


@pytest.fixture
async def office():
    async with remit.testing.runtime(app := books(sent := [])) as runtime:
        runtime.app, runtime.sent = app, sent
        yield runtime


def published(runtime):
    log = runtime._log
    return [part for it in runtime._records() for part in (it.value, it.command or b"")] + [
        it.value for records in log.commands for it in records
    ]


def opened(runtime, session, event, field):
    return [runtime.open(getattr(it, field)) for it in runtime.events(session, event)]


def task(runtime, name="run", **more):
    return runtime.client.task(name, agent="clerk", **more)


async def test_the_tool_gets_a_personal_value_and_the_log_never_does(office):
    async with task(office) as run:
        paid = await run.step("pay").call(office.app.tools["pay"], amount=Decimal(5), **PAT)
        assert paid == Paid(reference=f"to {PAT['iban']}", holder="PAT MÜLLER")
        assert await run.record("reply", lambda: f"I paid {PAT['name']}.") == "I paid Pat Müller."
        with pytest.raises(remit.Failed, match=f"{PAT['iban']} of Pat Müller is closed"):
            await run.step("again").call("pay", amount=5, memo="closed", **PAT)
        await run.step("note").call("note", text=f"{PAT['name']}'s account is closed")
        await run.dry_run(remit.Call("pay", SAM | {"amount": 5}))
        await run.complete({"paid": [PAT["name"]]})
    assert office.sent == [(PAT["name"], PAT["iban"], 5)]
    assert opened(office, "run", "FactsFetched", "facts")[0]["street"] == STREET
    assert readable_in(*published(office)) == []
    assert readable_in(*published(office), words=["MÜLLER", "Sam Roe", "V-17"]) == ["V-17"]


async def test_policy_judges_the_value_itself(office):
    async with task(office) as run:
        with pytest.raises(remit.Denied, match="embargo"):
            await run.step("pay").call("pay", amount=5, **PAT | {"iban": "KP0012345678"})


async def test_an_erasure_takes_one_vendors_fields_and_leaves_the_books(office):
    await pay(office.client, "march", (PAT, "620.00"), (SAM, "75.50"), (PAT, "2000.00"))
    before = office.view(view(office.app, "by_vendor"))
    receipt = await forget(office, "V-17")
    office._log.restart()

    assert (receipt.sessions, receipt.mentions) == ([], ["march"])
    assert before == office.view(view(office.app, "by_vendor")) == {"V-17": 2620, "V-18": 75.5}
    assert office.view(view(office.app, "by_name")) == {"[erased]": 2620, "Sam Roe": 75.5}
    gone = {"vendor": "V-17", "name": "[erased]", "iban": "[erased]", "memo": ""}
    assert opened(office, "march", "Proposed", "args")[:2] == [
        gone | {"amount": "620.00"},
        SAM | {"amount": "75.50", "memo": ""},
    ]
    results = opened(office, "march", "Executed", "result")
    assert results[0] == {"reference": "to [erased]", "holder": "[erased]"}
    assert opened(office, "march", "FactsFetched", "facts")[0] == {
        "street": "[erased]",
        "rating": 3,
    }


async def test_a_rerun_after_an_erasure_pays_nobody_twice_and_the_session_goes_on(office):
    await pay(office.client, "march", (PAT, 5))
    await forget(office, "V-17")
    await pay(office.client, "march", (PAT, 5), (SAM, 6))
    assert [amount for *_, amount in office.sent] == [5, 6]


async def test_two_people_who_share_a_name_are_erased_apart(office):
    guests = [{"email": f"{it}@example.com", "nicknames": ["Alex"]} for it in "ab"]
    await pay(office.client, "march", (PAT, 5), (SAM | {"name": PAT["name"]}, 6))
    async with task(office) as run:
        await run.step("greet").call("greet", guests=guests)
    await forget(office, "V-17")
    await forget(office, "a@example.com")
    names = [it["name"] for it in opened(office, "march", "Proposed", "args")]
    assert names == ["[erased]", PAT["name"]]
    [args] = opened(office, "run", "Proposed", "args")
    assert args["guests"] == [{"email": "[erased]", "nicknames": ["[erased]"]}, guests[1]]


async def test_an_amount_that_equals_a_personal_value_stays_on_the_books(office):
    await pay(office.client, "march", (PAT | {"name": "620.00", "iban": "USD"}, "620.00"))
    await forget(office, "V-17")
    assert office.view(view(office.app, "by_vendor")) == {"V-17": 620}


async def test_a_humans_edit_and_reasons_are_encrypted_too(office):
    ann, other = office.client.human("ann"), "FR7630006000011234567890189"
    async with task(office) as run:
        first, second = [await run.step(it).submit("pay", amount=5000, **PAT) for it in "ab"]
        await ann.reject("run", second.key, f"{PAT['name']} lives at {STREET}, and was paid.")
        await ann.approve("run", first.key, first.binding, args=PAT | {"iban": other, "amount": 9})
        await run.step("a").call("pay", amount=5000, **PAT)
    assert office.sent == [(PAT["name"], other, 9)]
    assert readable_in(*published(office)) == readable_in(*published(office), words=[other]) == []


async def test_what_a_callback_says_is_encrypted_too():
    app = books(confirm_within=60)

    @app.tools["pay"].callback(lambda *_: True)
    async def heard(said: dict) -> remit.Confirm | remit.Bounce:
        if "why" in said:
            return remit.Bounce(said["key"], said["why"])
        return remit.Confirm(said["key"], Paid(reference="1", holder="Frau Müller"))

    async with remit.testing.runtime(app) as office, task(office) as run:
        key = (await run.step("pay").submit("pay", amount=5, **PAT)).key
        assert await office.callback("heard", {"key": key}) == 200
        assert office.view(view(app, "by_vendor")) == {"V-17": 5}
        assert await office.callback("heard", {"key": key, "why": f"No {PAT['iban']}."}) == 200
        assert opened(office, "run", "Bounced", "reason") == [f"No {PAT['iban']}."]
        assert office.view(view(app, "by_vendor")) == {"V-17": 0}
        assert readable_in(*published(office)) == []


async def test_an_erasure_waits_for_an_open_call_that_holds_a_field(office):
    async with task(office) as run:
        await run.step("pay").submit("pay", amount=5000, **PAT)
        await run.step("other").submit("pay", amount=5000, **SAM)
    with pytest.raises(StillOpen, match=r"pay \(run, step pay\)\nSettle"):
        await forget(office, "V-17")
    await forget(office, "V-17", withdraw=True, wait_s=5)
    assert len(office.events("run", "Withdrawn")) == 1


async def test_a_call_whose_value_was_erased_is_never_sent(office):
    admin = office.client.human("admin")
    async with task(office) as run:
        held = await run.step("pay").submit("pay", amount=5000, **PAT)
        await admin.halt(tool="greet", reason="not yet")
        await run.step("greet").submit("greet", guests=[{"email": "V-17"}])
    person = Subject(office._vault.blobs, office._settings.namespace, "V-17")
    person.destroy(person.key_id())
    await admin.approve("run", held.key, held.binding)
    await admin.resume(tool="greet")
    await office.advance(600)
    assert opened(office, "run", "Failed", "reason") == ["Its subject has been erased."]
    assert [it.rule for it in office.events("run", "Denied")] == ["subject-erased"]
    assert office.sent == office.events("run", "Executed") == []


async def test_erase_lists_what_was_never_encrypted(office):
    await pay(office.client, "own", (PAT, 5), subject="V-17")
    await pay(office.client, "march", (PAT, 5))
    for name, text in [("old", f"Ask\n{PAT['name'].upper()}"), ("V-170", "Pat Müllerson")]:
        async with task(office, name) as run:
            await run.step("note").call("note", text=text)
    receipt = await forget(office, "V-17")
    assert (receipt.sessions, receipt.mentions) == (["own"], ["march"])
    assert [(it.session, it.what, it.where) for it in receipt.remains] == [
        ("march", [SUBJECT], ["Proposed"]),
        ("old", ["holder", "name"], ["Executed", "Proposed"]),
    ]


async def test_text_that_looks_like_a_token_stays_text(office):
    forged = "{{personal:" + "0" * 32 + ":AAAA}} {{personal:}} {{personal:"
    async with task(office) as run:
        assert await run.step("before").call("note", text=forged) == forged
        await run.step("pay").call("pay", amount=5, memo=forged, **PAT)
        mixed = f"{forged}{{{PAT['name']}}}"
        assert await run.step("after").call("note", text=mixed) == mixed
    assert opened(office, "run", "Proposed", "args")[1]["memo"] == forged


@pytest.mark.parametrize("media_type", ["application/json", PERSONAL_JSON])
async def test_a_personal_field_that_arrives_unencrypted_is_refused(office, media_type):
    args = wrap(b'{"amount":5,"iban":"DE1","name":"Pat","vendor":"V-17"}', None, media_type)
    async with task(office) as run:
        with pytest.raises(remit.RefusalError, match="not_encrypted"):
            await run.channel.ask(Propose("run", 1, "pay", "pay", args))


async def test_a_value_with_no_subject_is_not_sent(office):
    async with task(office) as run:
        with pytest.raises(remit.RefusalError, match="`vendor`, which says whose it is"):
            await run.step("pay").call("pay", amount=5, name=PAT["name"], iban=PAT["iban"])
    assert readable_in(*published(office)) == []


@pytest.mark.parametrize(
    ("kind", "complaint"),
    [
        (Annotated[int, remit.Personal("vendor")], "marks text"),
        (Annotated[SecretStr, remit.Personal("vendor")], "not a secret"),
        (Annotated[str, remit.Personal("vendr")], "names no field. Choose from name, vendor"),
    ],
)
def test_a_mark_that_cannot_work_is_refused_where_it_is_declared(kind, complaint):
    async def pay(vendor: str, name: kind) -> None: ...

    with pytest.raises(remit.RemitError, match=complaint):
        remit.App("books", policy="books.cedar").external(pay).spec()


@pytest.mark.parametrize(
    ("terms", "returns", "complaint"),
    [
        ({"by": "vendr"}, int, "goes by vendr, which no tool has. Choose from amount"),
        ({"by": "vendor"}, Paid, "cannot be added with +"),
        ({"merge": max}, int, "give it by=FIELD"),
    ],
)
def test_a_keyed_view_that_cannot_work_is_refused(terms, returns, complaint):
    def fold(state, event) -> returns | None: ...

    with pytest.raises(remit.RemitError, match=complaint):
        (app := books()).view(version=1, **terms)(fold)
        known(app, None)


async def test_the_examples_in_the_manual_run():
    app = remit.App("manual", policy="manual.cedar")
    scope = {"app": app, "remit": remit, "__name__": __name__}
    exec(examples("personal-fields.md", "python")[0], scope)
    exec(examples("views.md", "python")[1], scope)
    async with remit.testing.runtime(app) as office:
        await pay(office.client, "one", (PAT, "620.00"))
        await pay(office.client, "two", (PAT, "2000.00"), (SAM, "1.00"))
        await forget(office, "V-17")
        assert opened(office, "one", "Executed", "result") == ["Sent to [erased]"]
        assert office.view(scope["paid"]) == {"V-17": 2620, "V-18": 1}


def test_a_field_cannot_be_marked_while_an_older_decider_may_run():
    with pytest.raises(remit.RefusalError, match="not_upgraded"):
        Scene(books().tools["greet"].spec(), switched=False)


async def test_a_notice_that_leaves_remit_tells_no_personal_value():
    app, told = books(approvers=remit.Approvers(told=["name", "vendor", "memo"])), []

    async def send(_, notice):
        told.append(notice["values"])

    add_channel(app, "slack", send)
    async with remit.testing.runtime(app) as office, task(office) as run:
        await run.step("pay").submit("pay", amount=5000, memo=f"for {PAT['name']}", **PAT)
        await office.advance(1)
    assert told == [{"name": "[personal]", "vendor": "V-17", "memo": "for [personal]"}]


async def test_a_value_in_an_agents_state_is_hidden_again_by_its_next_task(office):
    async with task(office, "first", session="desk") as run:
        await run.step("pay").call("pay", amount=5, **PAT)
        await run.complete(state={"last": PAT["name"]})
    async with task(office, "second", session="desk") as run:
        assert run.state == {"last": PAT["name"]}
        await run.complete(state={"before": run.state["last"]})
    assert readable_in(*published(office)) == []
