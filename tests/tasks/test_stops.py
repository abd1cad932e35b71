import pytest

import remit
from remit import Budget
from remit.schemas.assignments import Assign
from remit.schemas.budgets import AgentSpec, Spend
from remit.schemas.control import NOTIFY
from remit.schemas.stops import AskHuman, EndTask, ExtendTask, TaskStopped
from remit.schemas.tasks import Complete, StartRun
from remit.schemas.verdicts import ReportVerdict
from tests.kernel.scene import AGENT, CLERK, LEAD, WORKER, Scene, tool, value
from tests.tasks.support import TICKET, pay, stopped_by, ticket


def a_stopped_task(*tools):
    scene = Scene(*tools).given(StartRun("ticket"))
    return scene, scene.when(AskHuman("ticket", 1, value("May I?")))


@pytest.mark.parametrize(
    "command",
    [ExtendTask("support", "ticket", Spend(steps=9)), EndTask("support", "ticket", "cancelled")],
)
@pytest.mark.parametrize(
    ("by", "refusal"),
    [
        (AGENT, "only_humans_supervise"),
        (WORKER, "only_humans_supervise"),
        (CLERK, "role_not_granted"),
    ],
)
def test_only_an_operator_answers_a_stop(command, by, refusal):
    a_stopped_task()[0].when(command, by=by).then_refused(refusal)


def test_an_agent_cannot_give_a_verdict():
    verdict = ReportVerdict("support", "ticket", 1, "passed", None, None)
    Scene().given(StartRun("ticket")).when(verdict).then_refused("only_workers_report")


@pytest.mark.parametrize(
    ("work", "by", "cause"),
    [
        (Complete("ticket", 1, value("done")), AGENT, "verifier"),
        (Assign(agent="support", name="duty"), LEAD, "handler"),
    ],
)
def test_work_that_no_worker_takes_up_gets_a_human(work, by, cause):
    scene = Scene(agents=(AgentSpec(verifier="check", handler="work"),))
    scene.given(StartRun("ticket")).given(work, by=by)
    events = [event for _ in range(11) for event in scene.at_next_timer().events]
    assert [event.cause for event in events if type(event) is TaskStopped] == [cause]


def test_an_answer_to_an_earlier_stop_does_not_answer_a_later_one():
    scene, first = a_stopped_task()
    extend = ExtendTask("support", "ticket", Spend(), stop=first.events[0].stop)
    scene.given(extend, by=LEAD).when(AskHuman("ticket", 1, value("And this?")))
    scene.when(extend, by=LEAD).then_refused("changed_since_shown")


def test_a_stop_sends_a_notice_that_holds_no_data_and_then_reminders():
    scene, stopped = a_stopped_task(tool(), tool(NOTIFY, args_schema='{"type": "object"}'))
    events = stopped.events + scene.after(4 * 3_600_000).events
    sent = [scene.vault.open(e.args)["notice"] for e in events if type(e).__name__ == "Proposed"]
    assert [(each["kind"], each["cause"], each["reminder"]) for each in sent] == [
        ("stopped", "request", 0),
        ("stopped", "request", 1),
    ]
    assert "May I?" not in str(sent)


async def test_a_doubtful_step_waits_for_a_human_who_waives_that_call_alone(start, app, bank):
    app.cap(Budget(confidence=0.6))
    runtime = await start(app)
    async with ticket(runtime, budget=Budget(confidence=0.1)) as run:
        await pay(run, "sure", 1, confidence=0.6)
        with stopped_by("confidence", "0.4, below 0.6"):
            await pay(run, "unsure", 2, confidence=0.4)
        assert runtime.open(runtime.inbox()[0].stop.detail) == {"order_id": "A1", "cents": 2}
        await runtime.client.human().extend(**TICKET)
        with stopped_by("confidence"):
            await pay(run, "unsure", 3, confidence=0.4)
        await runtime.client.human().extend(**TICKET)
        await pay(run, "unsure", 2, confidence=0.4)
    assert bank.amounts == [1, 2]
    assert [each.confidence for each in runtime.events("ticket", "Proposed")] == [0.6, 0.4]


async def test_a_question_asked_again_gets_the_humans_answer(start, app):
    runtime = await start(app)
    async with ticket(runtime) as run:
        with stopped_by("request", "remit resolve [0-9a-f]{8} --extend"):
            await run.escalate("Which order?")
    await runtime.client.human().extend(**TICKET, note="A1")
    async with ticket(runtime) as run:
        assert await run.escalate("Which order?") == "A1"


@pytest.mark.parametrize(("verb", "cause"), [("cancel", "cancelled"), ("take_over", "taken_over")])
async def test_ending_a_task_sends_nothing_more_of_it_or_its_children(
    start, app, bank, verb, cause
):
    runtime = await start(app)
    human = runtime.client.human()
    await human.halt(tool="refund")
    async with ticket(runtime) as run, run.child("part") as child:
        await run.step("halted").submit("refund", order_id="A1", cents=5)
        await child.step("held").submit("refund", order_id="A2", cents=9_000)
        with stopped_by("request"):
            await child.escalate("Help")
        await getattr(human, verb)(**TICKET)
        await human.resume(tool="refund")
        await runtime.advance(600)
        for ended in (run, child):
            with stopped_by(cause):
                await ended.complete("done", state=1)
    assert (bank.paid, runtime.inbox()) == ([], [])
    with pytest.raises(remit.RefusalError, match="task_finished"):
        await human.extend(**TICKET, steps=1)
