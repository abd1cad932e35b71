from remit.kernel.state.rows import Op
from remit.schemas import operations as e
from remit.schemas.control import Halted
from remit.schemas.intents import Approve, Report, RequestLease, Undo
from remit.schemas.keys import WORKER
from tests.kernel.scene import ADMIN, AGENT, LEAD, key, propose, tool, value
from tests.kernel.steps import KEY, claim, report, started

BEGUN = (e.UndoRequested, e.Proposed, e.Authorised, e.Dispatched)


def paid(*steps):
    scene = started(tool(undoable=True), tool("refund.undo"), tool("mail"))
    for step in steps or ["step"]:
        name = "mail" if step == "mail" else "refund"
        scene.given(propose(name, step=step, cents=5))
        scene.given(claim(step, f"{name}-1"), report("done", step=step), by=WORKER)
    return scene


def carried_out(scene, step, outcome="done"):
    undo = scene.op(step).undo
    scene.given(RequestLease(undo, "refund.undo-1", "claim"), by=WORKER)
    return scene.when(Report(undo, 1, outcome, value(None)), by=WORKER)


def test_an_undo_is_an_operation_that_is_told_what_it_undoes():
    scene = paid()
    (hint,) = scene.when(Undo(KEY), by=LEAD).then(*BEGUN).orders
    (grant,) = scene.when(RequestLease(hint.key, "refund.undo-1", "claim"), by=WORKER).orders
    assert grant.key != KEY
    assert (grant.undoes, grant.undone_result) == (KEY, value("done"))


def test_asking_twice_undoes_once():
    scene = paid().given(Undo(KEY), by=LEAD)
    asked = e.UndoRequested(KEY, scene.op().undo, False)
    scene.when(Undo(KEY), by=ADMIN).then(asked)
    carried_out(scene, "step").then(e.Executed)
    scene.when(Undo(KEY), by=LEAD).then(asked).ordering()


def test_only_an_operator_undoes_and_only_what_happened_and_has_an_undo():
    scene = paid("step", "mail").given(propose(step="open", cents=5))
    scene.when(Undo(KEY), by=AGENT).then_refused("only_humans_supervise")
    scene.when(Undo(key("mail")), by=LEAD).then_refused("not_undoable")
    scene.when(Undo(key("open")), by=LEAD).then_refused("not_undoable")
    scene.when(Undo(KEY, whole_task=True), by=LEAD).then_refused("operations_open")


def test_a_task_is_undone_one_write_at_a_time_in_reverse_order():
    scene = paid("first", "mail", "last").given(Undo(key("first"), whole_task=True), by=LEAD)
    assert scene.op("first").undo is None
    carried_out(scene, "last").then(e.Executed, *BEGUN)
    carried_out(scene, "first").then(e.Executed)
    scene.when(Undo(key("first"), whole_task=True), by=LEAD).then_refused("not_undoable")


def test_a_failed_undo_escalates_stops_the_rest_and_can_be_asked_for_again():
    scene = paid("first", "last").given(Undo(key("last"), whole_task=True), by=LEAD)
    failed = scene.op("last").undo
    carried_out(scene, "last", "refused").then(e.Failed, e.Escalated).ordering()
    scene.when(Undo(key("last"), whole_task=True), by=LEAD).then(*BEGUN)
    assert scene.op("last").undo != failed


def test_an_undo_obeys_policy_and_its_requester_cannot_approve_it():
    policy = """permit (principal, action, resource)
        when { context.approvals.contains("supervisor") };"""
    scene = paid().apply(policy=policy).given(Undo(KEY), by=LEAD)
    undo = scene.session().get(Op, scene.op().undo)
    approve = Approve(undo.key, undo.binding)
    scene.when(approve, by=LEAD).then_refused("own_proposal")
    edit = Approve(undo.key, undo.binding, args=value({"cents": 1}))
    scene.when(edit, by=ADMIN).then_refused("invalid_arguments")
    scene.when(approve, by=ADMIN).then(e.Approved, e.Authorised, e.Dispatched)


def test_a_halted_agents_work_can_be_undone_but_not_while_everything_is_halted():
    paid().change(Halted("agent", "support")).when(Undo(KEY), by=LEAD).ordering("hint")
    paid().change(Halted("all")).when(Undo(KEY), by=LEAD).ordering()
