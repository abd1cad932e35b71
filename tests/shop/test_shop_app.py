"""The shop's app and policy, in memory, in front of the real shop."""

import copy
import os
from collections import Counter
from dataclasses import replace

import pytest

import remit
import remit.testing
from examples.shop.app import app
from examples.shop.connector import Shop
from examples.shop.recorded import load_corpus
from examples.shop.replaying import replay
from examples.shop.stage import serving_shop
from examples.shop.tools import TOOLS, WRITES

MISTAKE = "ordered by mistake"
CARD = "credit_card_1"


@pytest.fixture(scope="module")
def shop_url(tmp_path_factory):
    with serving_shop(tmp_path_factory.mktemp("shop")) as url:
        yield url


@pytest.fixture
async def runtime(shop_url, monkeypatch):
    monkeypatch.setenv("SHOP_URL", shop_url)
    async with remit.testing.runtime(app) as runtime:
        yield runtime


@pytest.fixture
async def run(runtime, request):
    """Customer 1's ticket, in a store of its own."""
    async with runtime.client.task(f"replay/{request.node.name}"[:200], agent="support") as run:
        await run.step("who").call("find_user_id_by_email", email="customer_1@example.com")
        yield run


async def change(run, tool, order_id, **more):
    await run.step("look").call("get_order_details", order_id=order_id)
    return await run.step("change").submit(tool, order_id=order_id, **more)


def test_the_app_has_the_shops_tools_and_can_look_up_every_write():
    assert {name: tool.receiver for name, tool in app.tools.items()} == {
        name: "lookup" if name in WRITES else "none" for name in TOOLS
    }


def test_the_stricter_policy_only_adds_a_rule():
    stricter = app.policy_path.with_name("look-again.cedar").read_text()
    assert app.policy_path.read_text() in stricter


def swap(old, new):
    return {"item_ids": [old], "new_item_ids": [new], "payment_method_id": CARD}


def give_back(*item_ids):
    return {"item_ids": item_ids, "payment_method_id": CARD}


@pytest.mark.parametrize(
    ("tool", "order_id", "more", "ending"),
    [
        ("cancel_pending_order", "#W0101", {"reason": MISTAKE}, remit.Done),
        ("cancel_pending_order", "#W0102", {"reason": MISTAKE}, remit.Pending),
        ("return_delivered_order_items", "#W0104", give_back("backpack-large"), remit.Done),
        ("return_delivered_order_items", "#W0104", give_back("camera-zoom"), remit.Pending),
        ("return_delivered_order_items", "#W0104", give_back(*["camera-zoom"] * 2), remit.Failed),
        ("modify_pending_order_items", "#W0102", swap("laptop-13in", "laptop-15in"), remit.Done),
        ("modify_pending_order_items", "#W0102", swap("laptop-13in", "mug-blue"), remit.Failed),
    ],
)
async def test_only_a_real_refund_above_500_dollars_is_held(run, tool, order_id, more, ending):
    assert type(await change(run, tool, order_id, **more)) is ending
    assert (await Shop(run.session).state())["applied"] == (ending is remit.Done)


async def test_identifying_someone_else_does_not_open_their_records(run):
    await run.step("other").call("find_user_id_by_email", email="customer_2@example.com")
    theirs = await run.step("theirs").submit("get_user_details", user_id="customer_2")
    nobodys = await run.step("nobodys").submit("get_user_details", user_id="customer_99")
    assert (theirs.rule, type(nobodys)) == ("own-records-only", remit.Failed)


async def test_no_supervisor_is_asked_about_an_order_that_was_never_looked_at(run):
    blind = await run.step("x").submit("cancel_pending_order", order_id="#W0102", reason=MISTAKE)
    assert (blind.status, blind.rule) == ("denied", "look-first")


async def test_the_verifier_believes_the_shop_over_a_receipt(run, monkeypatch, tmp_path):
    await change(run, "cancel_pending_order", "#W0101", reason=MISTAKE)
    with serving_shop(tmp_path) as one_that_never_heard:
        monkeypatch.setenv("SHOP_URL", one_that_never_heard)
        verdict = await run.complete("cancelled")
    assert (verdict.passed, verdict.reasons) == (False, ("the shop made change 0 times",))


@pytest.mark.skipif(not os.environ.get("REMIT_CORPUS"), reason="REMIT_CORPUS is not set")
async def test_looking_again_after_each_write_stops_22_calls_in_17_runs(monkeypatch, tmp_path):
    stricter, corpus = copy.copy(app), load_corpus()
    stricter.policy_path = app.policy_path.with_name("look-again.cedar")
    twice = [run for run in corpus.runs if sum(call.tool in WRITES for call in run.calls) > 1]
    with serving_shop(tmp_path, corpus.catalogue_folder) as url:
        monkeypatch.setenv("SHOP_URL", url)
        async with remit.testing.runtime(stricter) as runtime:
            runs = await replay(runtime.client, replace(corpus, runs=twice))
    denials = Counter(
        (run.session, ending.rule)
        for run in runs
        for _, ending in run.endings
        if isinstance(ending, remit.Denied)
    )
    assert (denials.total(), len(denials)) == (22, 17)
    assert {rule for _, rule in denials} == {"look-again"}
