import pytest

import remit
from remit.kernel.rules.tasks import provenance
from remit.schemas.codec import events_of
from remit.schemas.provenance import ArtifactRecorded, RecordArtifact, Remark

NOWHERE = "0" * 32


def artifacts(decisions):
    events = (event for decision in decisions for event in events_of(decision))
    return [event for event in events if isinstance(event, ArtifactRecorded)]


async def test_the_same_content_has_one_address_and_is_kept_once(client, run, history):
    first = await run.trail.query("faq", read={"a": 1, "b": 2}, version="3", position=17)
    async with client.task("ticket", agent="support") as resumed:
        same = await resumed.trail.query("faq", read={"b": 2, "a": 1}, version="3", position=17)
        later = await resumed.trail.query("faq", read={"a": 1, "b": 2}, version="3", position=18)
    assert [artifact.id for artifact in artifacts(history())] == [first, later]
    assert first == same != later


async def test_an_address_covers_the_inputs_but_not_their_order(run):
    a, b = [await run.trail.query("faq", read=n) for n in (1, 2)]
    ab, ba, only_a = [await run.trail.derive("pay", inputs=i) for i in ([a, b], [b, a], [a])]
    assert ab == ba != only_a


async def test_a_dangling_reference_is_refused_wherever_it_is_made(run, bank, history):
    for attempt in (
        lambda: run.trail.derive("pay", inputs=[NOWHERE]),
        lambda: run.trail.note("so I pay", rests_on=[NOWHERE]),
        lambda: run.step("pay", rests_on=[NOWHERE]).call("refund", order_id="A1", cents=1),
    ):
        with pytest.raises(remit.RefusalError, match="dangling_reference"):
            await attempt()
        assert history()[-1].events == ()
    assert bank.paid == []


async def test_neither_another_sessions_artifact_nor_an_open_operation_can_be_named(client, run):
    async with client.task("other", agent="support") as other:
        theirs = await other.trail.query("faq", read=1)
    held = await run.step("large").submit("refund", order_id="A2", cents=90_000)
    for reference in (theirs, held.key):
        with pytest.raises(remit.RefusalError, match="dangling_reference"):
            await run.trail.derive("pay", inputs=[reference])


async def test_artifacts_can_still_be_named_after_a_restart(client, run, bank):
    read = await run.trail.query("faq", read="refunds are free")
    client.link.bus.restart()
    await run.step("pay", rests_on=[read]).call("refund", order_id="A1", cents=1)
    assert bank.amounts == [1]


async def test_a_body_of_the_wrong_shape_is_refused_without_being_quoted(run):
    body = await run.channel.wrap({"card-4242": 1})
    with pytest.raises(remit.RefusalError, match=r"^bad_payload: it is not a query artifact$"):
        await run.channel.ask(RecordArtifact(run.task, run.number, "query", body))


async def test_a_redacted_value_never_reaches_the_log(client, run, history):
    rows = [{"name": "c1", "card": {"number": "4242-4242"}}]
    await run.trail.query("crm", read=rows, redact=["number", "absent"])
    [artifact] = artifacts(history())
    body = client.vault.open(artifact.body)
    assert body["read"] == [{"name": "c1", "card": {"number": "[redacted]"}}]
    assert body["redactions"] == ["number"]
    assert not any(b"4242-4242" in r.value for part in client.link.bus.commands for r in part)


@pytest.mark.parametrize(
    ("basis", "code"), [("observed", "only_remit_observes"), ("inferred", "dangling_reference")]
)
async def test_an_agent_cannot_claim_more_than_it_has_shown(run, basis, code):
    body = await run.channel.wrap({"text": "the customer agreed"})
    with pytest.raises(remit.RefusalError, match=code):
        await run.channel.ask(
            Remark(task=run.task, run=run.number, kind="note", basis=basis, body=body)
        )


async def test_a_full_trail_refuses_remarks_but_not_work(client, run, bank, monkeypatch):
    monkeypatch.setattr(provenance, "MAX_TRAIL_STEPS", 2)
    await run.trail.note("one")
    await run.trail.query("faq", read=2)
    with pytest.raises(remit.RefusalError, match="trajectory_full"):
        await run.trail.note("three")
    await run.step("pay").call("refund", order_id="A1", cents=1)
    async with client.task("ticket", agent="support") as resumed:
        await resumed.trail.note("a new run has room")
    assert bank.amounts == [1]
