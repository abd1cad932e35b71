"""Commands and starting points that the rule tests share."""

from remit.schemas.intents import Approve, Report, ReportFacts, ReportProbe, RequestLease
from remit.schemas.keys import WORKER
from remit.schemas.tasks import StartRun
from tests.kernel.scene import TASK, Scene, key, propose, tool, value

KEY = key()
FACTS = '{"type": "object", "properties": {"price": {"type": "integer"}}, "required": ["price"]}'
TIERS = """
@id("small") @unattended permit (principal, action == Action::"refund", resource)
when { context.args.cents <= 100 };
@id("large") permit (principal, action == Action::"refund", resource)
when { context.approvals.contains("supervisor") };
@id("huge") forbid (principal, action == Action::"refund", resource)
when { context.args.cents > 1000 };
"""


def claim(step="step", version="refund-1"):
    return RequestLease(key(step), version, "claim")


def report(outcome, attempt=1, step="step", **more):
    return Report(key(step), attempt, outcome, value(outcome), **more)


def probed(outcome, issued_ms, attempt=1):
    return ReportProbe(KEY, attempt, issued_ms, outcome, value(outcome))


def facts(price, number=1):
    return ReportFacts(KEY, number, "done", value({"price": price}))


def approve(scene, step="step", **more):
    return Approve(key(step), scene.op(step).binding, **more)


def started(*tools, **applied):
    return Scene(*tools, **applied).given(StartRun(TASK))


def proposed(**spec):
    return started(tool(**spec)).given(propose(cents=5))


def pending(policy=TIERS, **spec):
    return started(tool(**spec), policy=policy).given(propose(cents=500))


def executing(**spec):
    return proposed(**spec).given(claim(), by=WORKER)


def ambiguous(**spec):
    return executing(**spec).given(report("unknown"), by=WORKER)


def claimed_again(scene):
    scene.at_next_timer().ordering("hint")
    return scene.given(claim(), by=WORKER)
