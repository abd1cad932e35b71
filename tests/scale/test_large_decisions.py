"""The bounds of tests/kernel/test_bounds.py, against real Kafka and through the client."""

import asyncio
from contextlib import AsyncExitStack

import pytest

import remit
import remit.testing
from remit.kernel.drafting import bounds
from remit.schemas.operations import Executed
from remit.schemas.partitions import Describe
from remit.schemas.stops import TaskEnded
from remit.streams import log
from remit.streams.kafka import clients
from tests.cluster import apply, eventually, serving
from tests.connectors.support import PERMIT


async def test_a_large_cancel_ends_every_descendant_and_its_neighbour_goes_on(settings, caplog):
    settings = settings.model_copy(update={"partitions": 1})
    app, paid, heard = remit.App("trees", policy=PERMIT), [], []

    @app.external
    async def pay(to: str) -> None:
        paid.append(to)

    await apply(app, settings)
    async with serving(app, settings, "decider", "outbox"), AsyncExitStack() as stack:
        client = await stack.enter_async_context(remit.connect(settings))
        stack.enter_context(client.link.watch("tree", lambda it: heard.extend(it.events)))
        top = await stack.enter_async_context(client.task("tree", agent="support"))
        for n in range(20):
            child = await stack.enter_async_context(top.child(f"{n}"))
            last = await stack.enter_async_context(child.child("leaf"))

        await client.human("lead").cancel("tree", top.task, agent="support", note="n" * 27_000)
        await eventually(lambda: sum(type(event) is TaskEnded for event in heard) == 41)
        with pytest.raises(remit.Stopped):
            await last.step("pay").call(pay, to="a descendant")
        async with client.task("neighbour", agent="support") as run:
            await run.step("pay").call(pay, to="the neighbour")
    assert paid == ["the neighbour"]
    assert "starts over" not in caplog.text


async def test_a_backlog_too_large_for_one_turn_is_answered_once_and_in_order(
    settings, monkeypatch
):
    monkeypatch.setattr(bounds, "TURN_BYTES", 1)
    settings = settings.model_copy(update={"partitions": 1})
    await apply(app := remit.App("turns", policy=PERMIT), settings)
    async with remit.connect(settings) as client:
        key = await client.identity.key("agent", "it")
        asked = [asyncio.ensure_future(client.link.ask(key, "one", Describe())) for _ in range(8)]
        await eventually(lambda: log.ends(settings, "commands", [0])[0] >= 8)
        async with serving(app, settings, "decider"):
            answers = await asyncio.gather(*asked)
    assert [it.decision.sequence for it in answers] == list(range(1, 9))


async def test_kafka_takes_a_transaction_of_the_largest_records_among_small_ones(settings):
    await apply(remit.App("sizes", policy=PERMIT), settings)
    producer, errors = clients.producer(settings, f"{settings.namespace}.sizes"), []
    await asyncio.to_thread(producer.init_transactions, 30)
    producer.begin_transaction()
    largest = bounds.MAX_DECISION_BYTES + 15_000  # with the longest names and refusal
    for size in (largest, 20_000, largest, *[40_000] * 60, largest):
        producer.produce(
            settings.topic("outbox"),
            bytes(size),
            bytes(1024),
            0,
            on_delivery=lambda error, _: errors.append(error),
        )
    await asyncio.to_thread(producer.commit_transaction, 30)
    assert errors == [None] * 64


async def test_undoing_a_long_task_returns_its_first_undo_or_says_that_there_is_none(monkeypatch):
    monkeypatch.setattr(bounds, "STEP_WORK", 2 * bounds.ROW_WORK)
    app, undone = remit.App("undos", policy=PERMIT), asyncio.Event()

    @app.external
    async def book() -> None: ...

    @book.undo
    async def unbook() -> None:
        undone.set()

    @app.external
    async def mail(number: int) -> None: ...

    async with asyncio.timeout(20), remit.testing.runtime(app) as runtime:
        client = runtime.client
        heard, lead = [], client.human("lead")
        for session in ("mailed", "booked"):
            with client.link.watch(session, lambda it: heard.extend(it.events)):
                async with client.task(session, agent="support") as run:
                    if session == "booked":
                        await run.step("book").call(book)
                    for number in range(6):
                        await run.step(f"{number}").call(mail, number=number)
        first, *_, last = (it.key for it in heard if type(it) is Executed)
        with pytest.raises(remit.RefusalError, match="not_undoable"):
            await lead.undo("mailed", first, whole_task=True)
        assert await lead.undo("booked", last, whole_task=True)
        await undone.wait()
