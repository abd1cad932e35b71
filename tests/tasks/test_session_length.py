import msgspec
import pytest

from benchmarks.session_length import CAPS, LENGTH
from remit.kernel.evolve import evolve
from remit.kernel.memory import MemoryStore
from remit.schemas.budgets import AgentSpec
from remit.schemas.intents import Report, RequestLease
from remit.schemas.keys import WORKER
from remit.schemas.operations import Proposed
from remit.schemas.tasks import StartRun
from tests.kernel.scene import SESSION, TASK, Scene, key, propose, tool, value


def operate(scene, step, cents):
    return (
        scene.when(propose(step=step, cents=cents)).events
        + scene.when(RequestLease(key(step), "refund-1", step), by=WORKER).events
        + scene.when(Report(key(step), 1, "done", value("paid")), by=WORKER).events
    )


def a_session_of(length):
    """One real operation, then its events folded again under other keys, which is quicker."""
    scene = Scene(tool(cost="cents"), agents=(AgentSpec(budget=CAPS),)).given(StartRun(TASK))
    events, session = operate(scene, "first", 1), scene.session()
    for number in range(1, length):
        for event in events:
            own = {"fingerprint": number.to_bytes(8)} if type(event) is Proposed else {}
            evolve(session, msgspec.structs.replace(event, key=f"{number:032x}", **own))
    scene.store.write(SESSION, session.changes)
    assert session.head.operations == length
    return scene


def cost_of_operation(number):
    scene, read, written = a_session_of(number - 1), [], []
    get, write = MemoryStore.get, MemoryStore.write
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(MemoryStore, "get", lambda *at: read.append(at) or get(*at))
        patch.setattr(
            MemoryStore, "write", lambda *it: written.extend(it[2].values()) or write(*it)
        )
        operate(scene, "last", 2)
    assert scene.op("last").status == "executed"
    return len(read), len(written), len(msgspec.msgpack.encode(written))


def test_the_ten_thousandth_operation_touches_as_many_rows_as_the_tenth():
    reads, writes, size = cost_of_operation(10)
    assert min(reads, writes) > 0
    assert cost_of_operation(LENGTH) == (reads, writes, pytest.approx(size, rel=0.05))
