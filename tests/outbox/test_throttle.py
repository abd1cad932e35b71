import asyncio
from itertools import pairwise

import pytest

import remit
from remit.outbox.throttle import LONGEST_REST_S, TRIP_AFTER
from remit.outbox.worker import LEASE_WAIT_S
from remit.schemas.codec import decode
from remit.schemas.envelopes import Order
from remit.schemas.intents import Withdraw
from tests.kernel.scene import key
from tests.outbox.rig import Rig, in_virtual_time, open_app
from tests.simulation.loop import now_s


class Receiver:
    def __init__(self, app, name="send", takes_s=0, safety="external", **options):
        self.starts_s, self.error = [], None

        async def send() -> str:
            self.starts_s.append(now_s())
            await asyncio.sleep(takes_s)
            if self.error:
                raise self.error
            return "sent"

        self.tool = getattr(app, safety)(name=name, **options)(send)


@pytest.fixture
def app(tmp_path):
    return open_app(tmp_path)


@pytest.mark.parametrize("safety", ["external", "read"])
@in_virtual_time
async def test_work_waits_for_a_slot_and_waiting_uses_up_no_attempt(app, safety):
    receiver = Receiver(app, takes_s=4, safety=safety, concurrency=2, timeout=10, attempts=1)
    (rig := Rig(app)).propose("send", *range(12))
    assert {(await rig.ending(step)).status for step in range(12)} == {"executed"}
    starts_s = receiver.starts_s
    assert starts_s[:2] == [0, 0]
    assert all(third - first >= 3.999 for first, third in zip(starts_s, starts_s[2:], strict=False))


@in_virtual_time
async def test_a_rate_spaces_writes_out_and_withdrawn_ones_use_none_of_it(app):
    receiver = Receiver(app, rate=2)
    (rig := Rig(app)).propose("send", *range(10))
    rig.scene.given(*(Withdraw(key(str(step))) for step in range(2, 8)))
    await rig.ending(9)
    assert receiver.starts_s == pytest.approx([0, 0.5, 1, 1.5])


@in_virtual_time
async def test_a_hung_or_dead_receiver_delays_no_other_tool(app):
    Receiver(app, "hung", takes_s=999, concurrency=5)
    Receiver(app, "dead").error = remit.Retry("down")
    Receiver(app)
    rig = Rig(app)
    rig.propose("hung", *range(50))
    rig.propose("dead", *range(50, 100))
    await asyncio.sleep(3)
    rig.propose("send")
    assert (await rig.ending(within_s=0.1)).status == "executed"


@in_virtual_time
async def test_a_breaker_spares_a_dead_receiver_and_closes_when_it_is_back(app):
    receiver = Receiver(app, attempts=20)
    receiver.error = remit.Retry("down")
    (rig := Rig(app)).propose("send", *range(30))
    await asyncio.sleep(120)
    rests_s = [later - earlier for earlier, later in pairwise(receiver.starts_s[30:])]
    assert rests_s == pytest.approx([2, 4, 8, 16, 30, 30])
    receiver.error = None
    async with asyncio.timeout(LONGEST_REST_S + 1):
        assert {(await rig.ending(step)).status for step in range(30)} == {"executed"}


@in_virtual_time
async def test_stale_orders_use_up_no_trial_of_the_breaker(app):
    receiver = Receiver(app)
    receiver.error = remit.Retry("down")
    (rig := Rig(app)).propose("send", *range(30))
    await asyncio.sleep(5)
    rig.scene.given(*(Withdraw(key(str(step))) for step in range(30)))
    receiver.error = None
    rig.propose("send")
    assert (await rig.ending(within_s=LONGEST_REST_S)).status == "executed"


async def tripped(app):
    """Its breaker is open, nothing waits at it, and the receiver is well again."""
    receiver = Receiver(app, attempts=1, timeout=4)
    receiver.error = remit.Retry("down")
    (rig := Rig(app)).propose("send", *range(100, 100 + TRIP_AFTER))
    await asyncio.sleep(0.1)
    receiver.error = None
    return rig, receiver


@pytest.mark.parametrize("late_s", [4.5, 5.5], ids=["while it is awaited", "after that"])
@in_virtual_time
async def test_a_grant_that_comes_too_late_uses_up_no_trial_of_the_breaker(app, late_s):
    rig, receiver = await tripped(app)
    receive, loop = rig.worker.receive, asyncio.get_running_loop()

    def slowly(record):
        is_grant = decode(record.value, Order).kind == "grant"
        loop.call_later(late_s * is_grant, receive, record)

    rig.worker.receive = slowly
    rig.propose("send", *range(20))
    await asyncio.sleep(120)
    assert len(receiver.starts_s) == TRIP_AFTER
    rig.worker.receive = receive
    for step in range(20):
        assert (await rig.ending(step, within_s=20)).status == "executed"


@in_virtual_time
async def test_grants_that_meet_an_open_breaker_are_handed_back_and_leave_no_doubt(app):
    receiver = Receiver(app, timeout=4)
    rig, held = Rig(app), []
    receive = rig.worker.receive

    def hold_grants(record):
        (held.append if decode(record.value, Order).kind == "grant" else receive)(record)

    rig.worker.receive = hold_grants
    rig.propose("send", *range(50))
    await asyncio.sleep(LEASE_WAIT_S + 0.1)
    rig.worker.receive = receive
    for _ in range(TRIP_AFTER):
        next(iter(rig.worker.throttles.values())).note(answered=False)
    for record in held:
        receive(record)
    await asyncio.sleep(30)
    assert {rig.scene.op(str(step)).status for step in range(50)} == {"executed"}
    assert len(receiver.starts_s) == 50


@in_virtual_time
async def test_a_healthy_probe_does_not_close_the_breaker_of_a_dead_write(app):
    receiver = Receiver(app, attempts=20)
    receiver.error = ConnectionError()

    @receiver.tool.fence
    async def find() -> str | None: ...

    (rig := Rig(app)).propose("send", *range(TRIP_AFTER))
    await asyncio.sleep(60)
    assert len(receiver.starts_s) <= TRIP_AFTER + 5
    assert rig.scene.op("0").failures > 0


@in_virtual_time
async def test_refusals_trip_no_breaker(app):
    Receiver(app, concurrency=1).error = remit.Refused("no")
    (rig := Rig(app)).propose("send", *range(30))
    assert (await rig.ending(29, within_s=0.1)).status == "failed"
