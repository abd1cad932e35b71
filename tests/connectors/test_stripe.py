"""The recipe on the page, with Stripe's own SDK."""

from contextlib import asynccontextmanager

import pytest
from stripe._encode import _api_encode

import remit
import remit.testing
from remit.apps.operation import InDoubt
from remit.connectors import Secret, Stripe
from remit.outbox.connectors.fields import flattened
from tests.connectors.stripe_stand_in import StripeStandIn
from tests.connectors.support import operation, page_names

CALL = {"payment": "pi_1", "cents": 500}


@pytest.fixture
def receiver(endpoint):
    return StripeStandIn(endpoint)


@pytest.fixture
def stripe(endpoint, receiver, monkeypatch):
    monkeypatch.setenv("STRIPE_KEY", "sk_test_stand_in")
    return Stripe(Secret("STRIPE_KEY"), base_addresses={"api": endpoint.url})


@pytest.fixture
def recipe(stripe, tmp_path):
    @asynccontextmanager
    async def running():
        (page := page_names(tmp_path))["stripe"] = stripe
        async with remit.testing.runtime(page["app"]) as it, it.client.task("t", agent="a") as run:
            yield it, run.step("refund")

    return running


async def after_an_hour(it, step):
    """How the step stands once Remit has done all that it can."""
    await step.propose("refund_card", (), CALL, lambda it: it.has_ended or it.attempt, None)
    await it.advance(3600)
    return await step.submit("refund_card", **CALL)


async def test_a_refund_whose_reply_is_lost_is_made_once(recipe, receiver):
    receiver.faults.append("lost")
    async with recipe() as (it, step):
        assert (await after_an_hour(it, step)).result == "re_1"
    sent = {"payment_intent": "pi_1", "amount": "500", "metadata[remit_key]": step.key}
    assert receiver.refunds == [sent]


async def test_a_declined_refund_fails(recipe, receiver):
    receiver.faults.append(402)
    async with recipe() as (_, step):
        with pytest.raises(remit.Failed, match="HTTP 402"):
            await step.call("refund_card", **CALL)


async def test_a_key_that_did_work_still_answers_after_a_wrong_did_not_happen(stripe, receiver):
    receiver.faults.extend([500, "lost"])
    for attempt in (1, 2):
        with pytest.raises(InDoubt):
            await stripe.client(operation(attempt, "k")).v1.refunds.create_async({"amount": 1})
    refund = await stripe.client(operation(3, "k")).v1.refunds.create_async({"amount": 1})
    assert (refund.id, len(receiver.refunds)) == ("re_1", 1)


async def test_nothing_after_the_write_can_say_that_it_did_not_happen(stripe, receiver):
    refunds = stripe.client(operation()).v1.refunds
    with pytest.raises(remit.Refused, match="HTTP 404"):
        await refunds.retrieve_async("re_0")
    await refunds.create_async({"amount": 1})
    for later in (refunds.retrieve_async("re_0"), refunds.create_async({"amount": 2})):
        with pytest.raises(InDoubt, match="The write was made"):
            await later
    assert receiver.refunds == [{"amount": "1"}]


async def test_a_write_with_no_operation_or_no_deadline_is_refused_unsent(stripe, endpoint):
    with pytest.raises(remit.Refused, match=r"client\(op\)"):
        await stripe.client().v1.refunds.create_async({"amount": 1})
    with pytest.raises(remit.Refused, match="_async"):
        stripe.client(operation()).v1.refunds.create({"amount": 1})
    with pytest.raises(TypeError, match="stripe_verison"):
        Stripe(Secret("STRIPE_KEY"), stripe_verison="1")
    assert endpoint.requests == []


def test_a_nested_form_is_spelt_as_the_sdk_spells_it():
    form = {"items": [{"price": "p", "taxes": ["a", "b"]}], "meta": {"on": True, "no": None}}
    assert flattened(form) == {name: [text] for name, text in _api_encode(form)}


async def test_a_saved_500_gets_a_new_key_only_once_a_human_has_looked(recipe, receiver, endpoint):
    receiver.faults.append(500)
    async with recipe() as (it, step):
        doubt = await after_an_hour(it, step)
        assert isinstance(doubt, remit.Ambiguous) and len(endpoint.requests) > 1
        assert {each.headers["Idempotency-Key"] for each in endpoint.requests} == {step.key}
        await it.client.human("sam").resolve("t", step.key, doubt.attempt, happened=False)
        await it.advance(3600)
        assert (await step.submit("refund_card", **CALL)).result == "re_1"
    assert endpoint.requests[-1].headers["Idempotency-Key"] == f"{step.key}-2"
    assert len(receiver.refunds) == 1
