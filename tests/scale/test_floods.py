import asyncio

import pytest

import remit
from remit.outbox import worker
from remit.schemas.envelopes import Message, Order
from remit.schemas.partitions import Describe
from remit.schemas.tasks import StartRun
from remit.streams import log
from remit.streams.link import requests
from tests.bank import Bank, bank_app
from tests.cluster import apply, eventually, serving
from tests.kernel.scene import TASK, propose
from tests.outbox.rig import Rig, in_virtual_time, open_app


async def test_a_flooding_session_has_only_a_few_commands_ahead_of_another(settings, monkeypatch):
    monkeypatch.setattr(requests, "MAX_QUEUED", flood := 1_000)
    settings = settings.model_copy(update={"partitions": 1})
    await apply(app := bank_app(Bank()), settings)
    async with remit.connect(settings) as client:
        agent, lead = [await client.identity.key(kind, "it") for kind in ("agent", "human")]

        def ask(session, key=agent):
            return asyncio.ensure_future(client.link.ask(key, session, Describe()))

        def published():
            return log.ends(settings, "commands", [0])[0]

        floods = [ask("flood") for _ in range(flood)]
        with pytest.raises(remit.RefusalError, match=r"too_many_in_flight.*unanswered commands"):
            await ask("flood")
        await eventually(lambda: published() >= requests.MAX_PUBLISHED)
        others = ask("quiet"), ask("flood", lead)
        await eventually(lambda: published() >= requests.MAX_PUBLISHED + 2)
        async with serving(app, settings, "decider"):
            for answer in await asyncio.gather(*others):
                assert answer.decision.index <= requests.MAX_PUBLISHED + 2  # 0 is the switch
            in_order = [answer.decision.sequence for answer in await asyncio.gather(*floods)]
    assert in_order == sorted(in_order)


@pytest.mark.parametrize("brake", [{"concurrency": 1}, {"rate": 1}])
@in_virtual_time
async def test_sessions_take_turns_at_a_busy_tool(tmp_path, brake):
    app, served = open_app(tmp_path), []

    @app.external(**brake)
    async def send(op: remit.Operation, /) -> None:
        served.append(op.session)
        await asyncio.sleep(1)

    (rig := Rig(app)).propose("send", *range(20))  # 25 alike would be stopped as a loop
    await asyncio.sleep(0.5)
    rig.scene.given(StartRun(TASK), session="quiet")
    rig._pass_on(rig.scene.when(propose("send"), session="quiet"))
    await rig.ending(19)
    assert (served.index("quiet"), served.count("ticket")) == (2, 20)


@in_virtual_time
async def test_orders_past_a_workers_queue_are_dropped_and_come_back(tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "MAX_WAITING", 3)
    app, served = open_app(tmp_path), []

    @app.external(concurrency=1)
    async def send(op: remit.Operation, /) -> None:
        served.append((op.key, len(rig.worker.tasks)))
        await asyncio.sleep(1)

    (rig := Rig(app)).propose("send", *range(12))
    assert {(await rig.ending(step)).status for step in range(12)} == {"executed"}
    assert len(served) == len(dict(served)) == 12
    assert max(dict(served).values()) <= 1 + 3


@in_virtual_time
async def test_a_worker_holds_only_so_many_duties(tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "MAX_WAITING", 3)
    rig, begun, may_end = Rig(open_app(tmp_path)), [], asyncio.Event()

    async def serve(order):
        begun.append(order)
        await may_end.wait()

    monkeypatch.setattr(rig.worker.task_orders, "serve", serve)
    brief = Message("any", 1, b"")
    duty = Order(kind="verify", session="s", issued_ms=0, deadline_ms=2**50, brief=brief)
    for held in (3, 6):
        for _ in range(10):
            rig.worker.receive(rig.record_of(duty))
        may_end.set()
        await asyncio.sleep(1)
        assert len(begun) == held
