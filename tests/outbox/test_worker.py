import asyncio

import pytest
from pydantic import BaseModel

import remit
from remit.outbox.worker import Worker
from remit.schemas.keys import WORKER
from tests.outbox.rig import Rig, in_virtual_time, open_app


def app_that(folder, outcome=None, takes_s=0, **options):
    app, calls = open_app(folder), []

    @app.external(**{"attempts": 1, "timeout": 2} | options)
    async def send(op: remit.Operation, /) -> object:
        calls.append(op.attempt)
        await asyncio.sleep(takes_s)
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    return app, calls


@pytest.mark.parametrize(
    ("outcome", "takes_s", "status"),
    [
        ("sent", 0, "executed"),
        (float("nan"), 0, "executed"),
        (object(), 0, "executed"),
        (remit.Refused("\ud800" * 99_999), 0, "failed"),
        (remit.Retry("busy", after=float("inf")), 0, "failed"),
        (ValueError("500"), 0, "ambiguous"),
        (SystemExit(), 0, "ambiguous"),
        (asyncio.CancelledError(), 0, "ambiguous"),
        (ExceptionGroup("", [remit.Refused("one of two")]), 0, "ambiguous"),
        ("too late", 3, "ambiguous"),
    ],
    ids=lambda each: each if isinstance(each, str) else type(each).__name__,
)
@in_virtual_time
async def test_only_refused_and_retry_mean_that_nothing_happened(
    tmp_path, outcome, takes_s, status
):
    app, calls = app_that(tmp_path, outcome, takes_s)
    (rig := Rig(app)).propose("send")
    await asyncio.sleep(60)
    assert (rig.scene.op().status, calls) == (status, [1])


@in_virtual_time
async def test_a_grant_is_spent_once_and_means_nothing_to_another_process(tmp_path):
    app, calls = app_that(tmp_path)
    (rig := Rig(app)).propose("send")
    await rig.ending()
    other = Worker(app, rig.scene.key_of(WORKER), rig, rig.scene.vault, rig.clock)
    other.own(frozenset({0}))
    for order in list(rig.orders):
        rig.worker.receive(rig.record_of(order))
        other.receive(rig.record_of(order))
    await asyncio.sleep(10)
    assert calls == [1]


@in_virtual_time
async def test_an_order_that_the_decider_did_not_sign_is_dropped(tmp_path):
    app, calls = app_that(tmp_path)
    rig = Rig(app)
    signed = rig.record_of
    rig.record_of = lambda order: signed(order)._replace(signature=None)
    rig.propose("send")
    await asyncio.sleep(10)
    assert (calls, rig.scene.op().attempt) == ([], 0)


@in_virtual_time
async def test_a_claim_that_was_published_but_not_acknowledged_leaves_no_doubt(tmp_path):
    app, calls = app_that(tmp_path)
    rig = Rig(app)
    publish = rig.publish

    async def unacknowledged(record):
        await publish(record)
        raise ConnectionError

    rig.publish = unacknowledged
    rig.propose("send")
    assert ((await rig.ending()).status, calls) == ("executed", [1])


@in_virtual_time
async def test_the_time_out_in_force_is_the_applied_one(tmp_path):
    (app, calls), (applied, _) = app_that(tmp_path, timeout=60), app_that(tmp_path, timeout=2)
    (rig := Rig(app, applied)).propose("send")
    assert ((await rig.ending()).status, calls) == ("executed", [1])


@in_virtual_time
async def test_a_busy_tool_is_granted_ahead_and_needs_no_hint(tmp_path):
    app, calls = app_that(tmp_path, idempotent=True)
    rig = Rig(app)
    for step in range(5):
        rig.propose("send", step)
        await rig.ending(step)
    assert [order.kind for order in rig.orders] == ["hint", "grant"] * 2 + ["grant"] * 3
    assert calls == [1] * 5


class Risk(BaseModel):
    score: float | None


@in_virtual_time
async def test_facts_that_cannot_be_recorded_permit_nothing(tmp_path):
    app, calls = app_that(tmp_path)

    @app.tools["send"].facts
    async def risk() -> Risk:
        return {"score": float("nan")}

    (rig := Rig(app)).propose("send")
    assert ((await rig.ending()).status, calls) == ("failed", [])
