import random
from itertools import islice

import pytest

from benchmarks.synthetic_log import Scribe
from remit.kernel.state.rows import Op
from remit.projections.inbox import Waiting
from remit.projections.known import INBOX, OPERATIONS, SESSIONS
from remit.schemas.control import NOTIFY
from remit.schemas.errors import RemitError
from remit.schemas.intents import Approve, Dismiss, Report, RequestLease, Resolve, Undo
from remit.schemas.keys import WORKER
from remit.schemas.operations import DuplicateDismissed, Proposed
from remit.schemas.tasks import StartRun
from tests.kernel.scene import AGENT, ALLOW_ALL, CLERK, LEAD, Scene, key, propose, tool, value
from tests.projections.support import fold, numbered, rows

HOLD = (
    '@id("held") permit (principal, action, resource) '
    'when { context.approvals.contains("supervisor") };'
)


def proposed(*tools, policy=ALLOW_ALL):
    return Scene(*tools, policy=policy).given(StartRun("ticket"), propose(cents=5))


def attempt(scene, outcome, number=1, of=None, version="refund-1"):
    scene.given(RequestLease(of or key(), version, f"claim-{len(scene.log)}"), by=WORKER)
    scene.given(Report(of or key(), number, outcome, value("said")), by=WORKER)


def inbox(scene):
    """Also checks that every operation has the status that the kernel gives it."""
    log = numbered(scene.log)
    for op in rows(OPERATIONS, log).values():
        assert op.status == scene.session().get(Op, op.key).status
    return {k: row.kind for k, row in rows(INBOX, log).items() if isinstance(row, Waiting)}


@pytest.mark.parametrize("view", [SESSIONS, OPERATIONS, INBOX], ids=lambda view: view.name)
def test_batching_changes_no_row_entry_or_digest(view):
    records = list(islice(Scribe(0).traffic(writes=3, at_once=8), 400))
    whole = fold(view, records)
    assert whole.rows
    for batch in (1, random.Random(1).randrange(2, 50)):
        parts = fold(view, records, batch)
        assert (parts.rows, parts.index, parts.place) == (whole.rows, whole.index, whole.place)


def test_a_missing_repeated_or_garbled_decision_stops_the_partition():
    one, two, three = islice(Scribe(0).traffic(writes=2, at_once=1), 3)
    for records, why in (
        ([one, three], "session's decision 2 should come next"),
        ([one, two, two], "session's decision 3 should come next"),
        ([one, two._replace(value=b"garbage")], "offset 1: the record is no decision"),
    ):
        with pytest.raises(RemitError, match=why):
            fold(INBOX, records)


def test_an_edited_approval_leaves_the_inbox_and_keeps_both_arguments():
    scene = proposed(policy=HOLD)
    assert inbox(scene) == {key(): "pending"}
    scene.given(Approve(key(), scene.op().binding, args=value({"cents": 3})), by=LEAD)
    assert inbox(scene) == {}
    op = rows(OPERATIONS, numbered(scene.log))[key()]
    assert (op.proposed_args, op.args) == (value({"cents": 5}), value({"cents": 3}))
    assert (op.edited_by, [each.role for each in op.approvals]) == (LEAD, ["supervisor"])


def test_a_doubt_waits_until_it_is_resolved_and_a_late_landing_is_an_incident():
    scene = proposed(tool(receiver="none"))
    attempt(scene, "unknown")
    assert inbox(scene) == {key(): "ambiguous"}
    scene.now_ms += 600_000
    scene.given(Resolve(key(), 1, happened=False), by=LEAD)
    assert inbox(scene) == {}
    scene.after(60_000)
    attempt(scene, "done", 2)
    scene.given(Report(key(), 1, "done", value("late")), by=WORKER)
    assert inbox(scene) == {key(): "duplicate"}
    attempts = rows(OPERATIONS, numbered(scene.log))[key()].attempts
    assert [each.outcome for each in attempts] == ["duplicate", "executed"]

    scene.when(Dismiss(key()), by=AGENT).then_refused("only_humans_supervise")
    scene.when(Dismiss(key()), by=CLERK).then_refused("role_not_granted")
    scene.when(Dismiss(key()), by=LEAD).then(DuplicateDismissed(key(), LEAD, None))
    assert inbox(scene) == {}
    scene.when(Dismiss(key()), by=LEAD).then_refused("no_incident")


def test_work_with_no_worker_is_escalated_and_its_notices_never_are():
    scene = proposed(tool(), tool(NOTIFY, args_schema='{"type": "object"}'))
    for _ in range(40):
        scene.at_next_timer()
    assert any(
        op.is_notice and op.escalated for op in rows(OPERATIONS, numbered(scene.log)).values()
    )
    assert inbox(scene) == {key(): "escalated"}
    assert rows(SESSIONS, numbered(scene.log))["ticket"].operations == 1


def test_a_failed_undo_waits_until_another_begins():
    scene = proposed(tool(), tool("refund.undo"))
    attempt(scene, "done")
    undo = scene.when(Undo(key()), by=LEAD).event(Proposed).key
    attempt(scene, "refused", of=undo, version="refund.undo-1")
    assert inbox(scene) == {undo: "escalated"}
    scene.given(Undo(key()), by=LEAD)
    assert inbox(scene) == {}
