"""An operation from its proposal until it is authorised, or ends without being sent."""

from msgspec.structs import replace

from remit.kernel.evolve import folds
from remit.kernel.folds import task_totals
from remit.kernel.folds.status import count_open, move, tries_after
from remit.kernel.state.rows import Approval, BeforeEdit, Op, repeats_key
from remit.kernel.state.session import Repeats, Session
from remit.kernel.state.task_rows import task_of
from remit.schemas import operations as e
from remit.schemas.edits import EditRefused


@folds(e.Proposed)
def _proposed(session: Session, event: e.Proposed) -> None:
    op = Op(
        key=event.key,
        agent=event.agent,
        task=event.task,
        name=event.name,
        tool=event.tool,
        tool_version=event.tool_version,
        safety=event.safety,
        proposer=event.proposer,
        on_behalf_of=event.on_behalf_of,
        grant=event.grant,
        correlation=event.correlation,
        args=event.args,
        fingerprint=event.fingerprint,
        repeats=_count_call(session, event.tool, event.fingerprint),
        undoes=event.undoes,
    )
    if op.is_in_an_agents_name and (givers := task_of(session, op.agent, op.task).givers):
        op = replace(op, givers=givers)
    session.put(op)
    count_open(session, op, +1)
    task_totals.proposed(session, op)


def _count_call(session: Session, tool: str, fingerprint: bytes) -> int:
    """Returns how many such calls came before it."""
    key = repeats_key(tool, fingerprint)
    count = earlier.count if (earlier := session.find(Repeats, key)) else 0
    session.put(Repeats(key=key, count=count + 1))
    return count


@folds(e.FactsOrdered)
def _facts_ordered(session: Session, event: e.FactsOrdered) -> None:
    op = session.get(Op, event.key)
    tries = tries_after(op, event.due_ms) if event.round == op.facts_round else 1
    move(session, event, facts_round=event.round, tries=tries, due_ms=event.due_ms)


@folds(e.FactsFetched)
def _facts_fetched(session: Session, event: e.FactsFetched) -> None:
    op = move(session, event, facts=event.facts)
    _date_facts(session, session.update(op, facts_fingerprint=event.fingerprint))


@folds(e.FactsRechecked)
def _facts_rechecked(session: Session, event: e.FactsRechecked) -> None:
    _date_facts(session, session.update(session.get(Op, event.key), facts_round=event.round))


def _date_facts(session: Session, op: Op) -> None:
    """They date from when the worker sent them, however long the report then took."""
    stamp = session.stamp
    sent_ms = min(stamp.source_ms, stamp.now_ms)
    session.update(op, facts_ms=sent_ms, facts_control_offset=stamp.control_offset)


@folds(e.Held)
def _held(session: Session, event: e.Held) -> None:
    move(
        session,
        event,
        rule=event.rule,
        reason=event.reason,
        roles=event.roles,
        role_sets=event.role_sets,
        room_asked=(),
        binding=event.binding,
        expires_ms=event.expires_ms,
        waits_since_ms=0,
        due_ms=event.due_ms,
        cost=0,
        before_edit=None,
    )


@folds(e.Approved)
def _approved(session: Session, event: e.Approved) -> None:
    op = session.get(Op, event.key)
    approval = Approval(event.role, event.by, session.stamp.grant, event.deputy, event.lent_by)
    editor = (op.editor or approval) if op.is_edited else None
    session.update(op, approvals=(*op.approvals, approval), editor=editor)


@folds(e.ApprovalLapsed)
def _approval_lapsed(session: Session, event: e.ApprovalLapsed) -> None:
    op = session.get(Op, event.key)
    session.update(op, approvals=tuple(each for each in op.approvals if each.by != event.by))


@folds(e.Edited)
def _edited(session: Session, event: e.Edited) -> None:
    op = session.get(Op, event.key)
    if event.is_by_a_human:
        before = BeforeEdit(*(getattr(op, name) for name in BeforeEdit._fields))
        op = session.update(op, before_edit=before)
    elif event.fingerprint != op.fingerprint:
        repeats = _count_call(session, op.tool, event.fingerprint)
        op = session.update(op, repeats=max(op.repeats, repeats))
    session.update(
        op,
        is_edited=op.is_edited or event.is_by_a_human,
        editor=None if event.is_by_a_human else op.editor,
        earlier_args=() if event.is_by_a_human else (*op.earlier_args, op.args),
        args=event.args,
        fingerprint=event.fingerprint,
        first_fingerprint=op.first_fingerprint or op.fingerprint,
        approvals=(),
    )


@folds(EditRefused)
def _edit_refused(session: Session, event: EditRefused) -> None:
    op = session.get(Op, event.key)
    assert op.before_edit
    session.update(op, **op.before_edit._asdict(), before_edit=None, approvals=())


@folds(e.ApprovalsVoided)
def _approvals_voided(session: Session, event: e.ApprovalsVoided) -> None:
    session.update(session.get(Op, event.key), approvals=())


@folds(e.Authorised)
def _authorised(session: Session, event: e.Authorised) -> None:
    move(
        session,
        event,
        rule=event.rule,
        reason=None,
        roles=(),
        waits_since_ms=0,
        cost=event.cost,
        before_edit=None,
    )


@folds(e.Denied)
def _denied(session: Session, event: e.Denied) -> None:
    move(session, event, rule=event.rule, reason=event.reason, cost=0)


@folds(e.Rejected)
def _rejected(session: Session, event: e.Rejected) -> None:
    move(session, event, reason=event.reason)


@folds(e.Expired)
def _expired(session: Session, event: e.Expired) -> None:
    move(session, event, reason=None)


@folds(e.Withdrawn)
def _withdrawn(session: Session, event: e.Withdrawn) -> None:
    move(session, event, reason=None, cost=0)


@folds(e.UndoRequested)
def _undo_requested(session: Session, event: e.UndoRequested) -> None:
    op = session.get(Op, event.key)
    tries = op.undo_tries + (op.undo != event.undo_key)
    session.update(op, undo=event.undo_key, undo_tries=tries, undo_goes_on=event.whole_task)
