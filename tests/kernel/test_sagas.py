import pytest

from remit.kernel.drafting import bounds
from remit.kernel.state.rows import Op
from remit.schemas import operations as e
from remit.schemas.control import Halted, Resumed, Revoked
from remit.schemas.intents import (
    Approve,
    Propose,
    Reject,
    Report,
    RequestLease,
    Resolve,
    Undo,
    Withdraw,
)
from remit.schemas.keys import WORKER
from remit.schemas.sagas import DeclareSaga, FailTask, SagaBegan, SagaEnded, UndoSkipped
from remit.schemas.settlements import Settle
from remit.schemas.stops import AskHuman, EndTask, TaskEnded
from remit.schemas.tasks import Complete, StartRun
from tests.kernel.scene import ADMIN, AGENT, ALLOW_ALL, LEAD, TASK, Scene, Then, key, tool, value

FAIL, CANCEL = FailTask(TASK, 1, value("no courier")), EndTask("support", TASK, "cancelled")
DONE = SagaEnded("support", TASK, None)
WRITES = '@unattended permit (principal, action in Action::"writes", resource);'
ATTENDED = WRITES + 'permit (principal, action in Action::"undos", resource);'
HELD = 'permit (principal, action, resource) when { context.approvals.contains("supervisor") };'
TOOLS = (
    tool(undoable=True, receiver="none"),
    tool("refund.undo"),
    tool("mail"),
    tool("wire", undoable=True, confirm_ms=86_400_000),
    tool("wire.undo"),
    tool("look", safety="read"),
)


class Story(Scene):
    """A task that has made these writes. Each step calls the tool of its name, or else `refund`."""

    def __init__(self, *steps, policy=ALLOW_ALL, saga=True):
        super().__init__(*TOOLS, policy=policy)
        self.given(StartRun(TASK), *[DeclareSaga(TASK, 1)] * saga)
        self.seen = Then()
        for step in steps:
            self.write(step)

    def propose(self, step, task=TASK):
        name = step if step in ("mail", "wire", "look") else "refund"
        self.given(Propose(task, 1, step, name, value({"cents": 5})))
        return key(step, task=task)

    def write(self, step, task=TASK, outcome="done"):
        return self.carry_out(self.propose(step, task), outcome)

    def carry_out(self, key, outcome="done"):
        self.given(RequestLease(key, self.session().get(Op, key).tool_version, "id"), by=WORKER)
        return self.given(Report(key, 1, outcome, value(None)), by=WORKER)

    def child(self, name, *, saga=False):
        start = StartRun(name, parent=TASK, parent_run=1)
        return self.given(start, *[DeclareSaga(name, 1)] * saga)

    def undone(self):
        """Play the worker until no undo is ordered. Return their writes' steps, in order."""
        steps = []
        while (then := self.after(0)).decisions:
            self.seen.decisions += then.decisions
            assert len(then.orders) <= 1, "one at a time"
            for order in then.orders:
                steps.append(order.name.removeprefix("undo "))
                self.carry_out(order.key)
        return steps

    def undo_of(self, step):
        return self.session().get(Op, self.op(step).undo)

    def all(self, kind):
        return [event for event in self.seen.events if type(event) is kind]


def test_a_saga_that_fails_has_its_writes_undone_latest_first_in_its_agents_name():
    story = Story("first", "second", "third")
    assert story.when(FAIL).then(TaskEnded, SagaBegan).event(TaskEnded).fate == "failed"
    assert story.undone() == ["third", "second", "first"]
    assert story.all(SagaEnded) == [DONE]
    assert story.undo_of("first").proposer == AGENT


def test_a_cancelled_saga_is_undone_in_the_operators_name():
    story = Story("first", policy=ATTENDED).given(CANCEL, by=LEAD)
    assert story.undone() == ["first"]
    assert story.undo_of("first").proposer == LEAD


def test_nothing_is_undone_if_it_is_no_saga_or_is_taken_over_or_completes():
    assert Story("first", saga=False).given(FAIL).undone() == []
    assert Story("first").given(EndTask("support", TASK, "taken_over"), by=LEAD).undone() == []
    story = Story("first").given(Complete(TASK, 1, value(None)))
    story.when(FAIL).then_refused("task_finished")
    assert story.undone() == []


def test_a_saga_covers_writes_made_before_it_was_declared():
    assert Story("first", saga=False).given(DeclareSaga(TASK, 1), FAIL).undone() == ["first"]


def test_a_rerun_of_a_failed_task_changes_nothing_and_takes_no_new_step():
    story = Story("first").given(FAIL)
    story.when(DeclareSaga(TASK, 1)).then()
    story.when(FAIL).then()
    again = story.when(Propose(TASK, 1, "more", "refund", value({"cents": 5})))
    assert again.then_refused("task_stopped").decisions[0].detail.startswith("failed: ")
    assert story.undone() == ["first"]


def test_an_agent_cannot_fail_a_task_that_waits_for_a_human():
    story = Story("first")
    story.when(AskHuman(TASK, 1, value("Which order?")))
    story.when(FAIL).then_refused("task_stopped")


def test_a_write_with_no_undo_stands_and_the_log_says_so():
    story = Story("first", "mail", "last").given(FAIL)
    assert story.undone() == ["last", "first"]
    assert story.all(UndoSkipped) == [UndoSkipped(key("mail"))]


def test_a_saga_with_no_write_ends_at_once_and_waits_for_no_read():
    story = Story()
    story.propose("look")
    assert story.given(FAIL).undone() == []
    assert story.all(SagaEnded) == [DONE]


@pytest.mark.parametrize(("happened", "order"), [(True, ["doubted", "first"]), (False, ["first"])])
def test_nothing_is_undone_while_a_write_is_in_doubt(happened, order):
    story = Story("first").write("doubted", outcome="unknown").given(FAIL)
    assert (story.undone(), story.all(SagaEnded)) == ([], [])
    story.after(60_000)
    assert story.given(Resolve(key("doubted"), 1, happened, retry=False), by=LEAD).undone() == order


@pytest.mark.parametrize(
    ("outcome", "order"), [("confirmed", ["wire", "first"]), ("bounced", ["first"])]
)
def test_nothing_is_undone_until_an_accepted_write_is_settled(outcome, order):
    story = Story("first", "wire").given(FAIL)
    assert story.undone() == []
    assert story.given(Settle(key("wire"), outcome), by=LEAD).undone() == order


def test_a_pending_write_is_withdrawn_and_one_not_yet_leased_is_never_sent():
    story = Story("first")
    unsent = story.propose("unsent")
    story.apply(policy=HELD).propose("held")
    story.apply(policy=ALLOW_ALL)
    story.when(FAIL).then(e.Withdrawn, TaskEnded, SagaBegan)
    assert story.undone() == []
    story.when(RequestLease(unsent, "refund-1", "id"), by=WORKER).then(e.Denied)
    assert story.undone() == ["first"]


def test_a_write_that_turns_out_to_have_landed_after_all_is_undone_too():
    story = Story("first").write("late", outcome="unknown").given(FAIL)
    story.after(60_000)
    assert story.given(Resolve(key("late"), 1, False, retry=False), by=LEAD).undone() == ["first"]
    story.given(Report(key("late"), 1, "done", value(None)), by=WORKER)
    assert story.undone() == ["late"]
    assert story.all(SagaEnded) == [DONE, DONE]


def test_a_permit_that_was_written_for_operators_lets_no_agent_undo_unattended():
    story = Story("first", "last", policy=ATTENDED).given(FAIL)
    assert story.undone() == []
    undo = story.undo_of("last")
    assert (undo.status, story.op("first").undo) == ("pending", None)
    story.when(Withdraw(undo.key, 1)).then_refused("only_humans_supervise")
    story.given(Approve(undo.key, undo.binding), by=LEAD).carry_out(undo.key).undone()
    assert story.undo_of("first").status == "pending"


def test_a_rejected_undo_leaves_the_earlier_writes_standing():
    story = Story("first", "last", policy=ATTENDED).given(FAIL)
    story.undone()
    story.given(Reject(story.op("last").undo, value("It shipped.")), by=LEAD)
    assert (story.undone(), story.op("first").undo) == ([], None)
    assert story.all(SagaEnded) == [SagaEnded("support", TASK, key("last"))]


def test_a_denied_undo_is_escalated_and_the_saga_goes_on_once_an_operator_has_undone_it():
    story = Story("first", "last", policy=WRITES).given(FAIL)
    assert story.undone() == []
    assert [it.cause for it in story.all(e.Escalated)] == ["undo_failed"]
    story.apply(policy=ALLOW_ALL).given(Undo(key("last")), by=LEAD)
    assert story.carry_out(story.op("last").undo).undone() == ["first"]
    assert [it.stuck_at for it in story.all(SagaEnded)] == [key("last"), None]


def test_a_grant_of_a_tool_covers_its_undo_until_the_key_is_revoked():
    assert Story().grant(AGENT, tools=("refund",)).write("first").given(FAIL).undone() == ["first"]
    story = Story("first").given(FAIL).change(Revoked(f"{AGENT}:1"))
    assert (story.undone(), story.undo_of("first").rule) == ([], "key-revoked")


def test_a_halted_agents_saga_waits():
    story = Story("first").given(FAIL).change(Halted("agent", "support"))
    assert story.undone() == []
    assert story.change(Resumed("agent", "support"), by=ADMIN).undone() == ["first"]


def test_a_new_decider_at_every_step_undoes_each_write_once():
    story, ordered = Story("first", "second").given(FAIL), []
    for _ in range(3):
        for key_ in {order.key for order in story.restart().orders + story.restart().orders}:
            ordered.append(story.session().get(Op, key_).name)
            story.carry_out(key_)
    assert ordered == ["undo second", "undo first"]


def test_the_writes_of_children_are_undone_in_the_order_of_the_whole_tree():
    story = Story("a").child("done").write("b", "done").write("c").child("open", saga=True)
    story.write("d", "open").write("e", "done").given(Complete("done", 1, value(None)), FAIL)
    assert story.undone() == ["e", "d", "c", "b", "a"]


def test_a_child_saga_undoes_only_its_own_writes_and_its_parent_goes_on():
    story = Story("a").child("try", saga=True).write("b", "try").write("c")
    assert story.given(FailTask("try", 1, value("no"))).undone() == ["b"]
    assert story.write("d").given(FAIL).undone() == ["d", "c", "a"]


def test_a_long_search_is_spread_over_decisions(monkeypatch):
    story = Story("first")
    for number in range(12):
        story.given(Propose(TASK, 1, str(number), "mail", value({"cents": number})))
        story.carry_out(key(str(number)))
    monkeypatch.setattr(bounds, "STEP_WORK", 150)
    assert story.given(FAIL).undone() == ["first"]
    assert len(story.all(UndoSkipped)) == 12
    assert max(len(decision.events) for decision in story.seen.decisions) <= 5


def test_a_namespace_that_has_not_switched_takes_no_saga():
    scene = Scene(switched=False).given(StartRun(TASK))
    scene.when(DeclareSaga(TASK, 1)).then_refused("not_upgraded")
    scene.when(FAIL).then_refused("not_upgraded")
