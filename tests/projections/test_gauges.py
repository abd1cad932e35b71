import asyncio

import remit
from remit.projections.known import GAUGES
from remit.schemas.control import Limit
from remit.schemas.intents import Withdraw
from remit.schemas.keys import WORKER
from remit.schemas.partitions import BreakerMoved, Greet, ReportBreaker
from tests.kernel.scene import AGENT, key, propose, tool
from tests.kernel.steps import started
from tests.outbox.rig import Rig, in_virtual_time, open_app
from tests.projections.support import numbered, rows

PARTITION = "_partition/0"
TRIP = ReportBreaker("refund", "call", tripped=True)


def gauges(scene):
    return list(rows(GAUGES, numbered(scene.log)).values())


def test_a_limit_shows_what_is_reserved_less_what_was_released():
    scene = started(tool(limits=(Limit("total", 100, sum="cents"),)))
    for step, cents in {"a": 60, "b": 41, "c": 30}.items():
        scene.given(propose(step=step, cents=cents)).deliver_all()
    scene.given(Withdraw(key("a"))).deliver_all()
    [usage] = gauges(scene)
    assert (usage.limit, usage.used, usage.maximum, usage.refused) == ("total", 30, 100, 1)


def test_only_a_worker_reports_a_breaker_and_only_a_change_is_recorded():
    scene = started(tool())
    scene.when(TRIP, by=AGENT, session=PARTITION).then_refused("only_workers_report")
    scene.when(TRIP, by=WORKER, session=PARTITION).then(BreakerMoved("refund", "call", True))
    scene.when(TRIP, by=WORKER, session=PARTITION).then()


def test_a_dead_workers_breaker_clears_when_another_takes_its_partition():
    scene = started(tool()).given(TRIP, Greet(), by=WORKER, session=PARTITION)
    assert [(it.tripped, it.trips) for it in gauges(scene)] == [(False, 1)]


@in_virtual_time
async def test_a_worker_records_a_trip_and_then_the_recovery(tmp_path):
    app, receiver = open_app(tmp_path), {"is_up": False}

    @app.external(attempts=100)
    async def pay() -> None:
        if not receiver["is_up"]:
            raise remit.Retry("it is down")

    rig = Rig(app)
    rig.propose("pay", *range(12))
    await asyncio.sleep(5)
    assert [(it.tool, it.circuit, it.tripped) for it in gauges(rig.scene)] == [
        ("pay", "call", True)
    ]
    rig.worker.own(frozenset())
    rig.worker.own(frozenset({0}))
    await asyncio.sleep(1)
    assert [it.tripped for it in gauges(rig.scene)] == [True]
    receiver["is_up"] = True
    await rig.ending(0)
    assert [it.tripped for it in gauges(rig.scene)] == [False]
