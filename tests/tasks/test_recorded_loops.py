"""Real agents repeat some calls honestly. A tight setting must still let them all through."""

import json

from remit.schemas.budgets import Budget
from remit.schemas.intents import Propose, Report, RequestLease
from remit.schemas.keys import WORKER
from remit.schemas.tasks import StartRun
from tests.kernel.scene import TASK, Scene, key, tool, value
from tests.shop.test_recorded_runs import TOOLS, WRITES, corpus  # noqa: F401

ANYTHING = json.dumps({"type": "object"})


def is_stopped(scene, session, calls, budget):
    scene.given(StartRun(TASK, budget=budget), session=session)
    for number, call in enumerate(calls):
        proposal = Propose(TASK, 1, step := str(number), call.tool, value(call.arguments))
        if scene.when(proposal, session=session).refusals:
            return True
        op, outcome = key(step, session), "refused" if call.refused else "done"
        claims = [RequestLease(op, f"{call.tool}-1", op)] * (call.tool in WRITES)
        report = Report(op, 1, outcome, value(call.result))
        scene.given(*claims, report, by=WORKER, session=session)
    return False


def test_no_recorded_run_is_a_loop_where_a_call_may_come_twice(corpus):  # noqa: F811
    safety = {name: "external" if name in WRITES else "read" for name in TOOLS}
    scene = Scene(*(tool(name, safety=safety[name], args_schema=ANYTHING) for name in TOOLS))
    stopped = {
        most: sum(
            is_stopped(scene, f"{most} {n}", run.calls, Budget(repeats=most, refusals=most))
            for n, run in enumerate(corpus.runs)
        )
        for most in (1, 2)
    }
    assert stopped == {1: 16, 2: 0}
