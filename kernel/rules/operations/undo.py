"""Reversing a write. An undo is an operation with its own key, governed like any other."""

from msgspec.structs import replace

from remit.kernel import timing
from remit.kernel.drafting import bounds
from remit.kernel.drafting.draft import Draft, Request, answers, wakes
from remit.kernel.drafting.opened import Unreadable
from remit.kernel.folds.postponed import WaitingUndo
from remit.kernel.rules.operations import arguments, endings, pipeline
from remit.kernel.rules.shared import backlogs
from remit.kernel.rules.shared.access import require_operator
from remit.kernel.state.rows import Op, Task, row_key, undo_key
from remit.policy.contracts.contract import Contract
from remit.schemas.envelopes import Payload
from remit.schemas.errors import Refusal, RefusalError, require
from remit.schemas.intents import Undo
from remit.schemas.operations import Failed, Proposed, UndoRequested
from remit.schemas.outages import UndoPutOff
from remit.schemas.partitions import Wake
from remit.schemas.stops import WorkDeferred


@answers(Undo)
def undo(draft: Draft, command: Undo) -> None:
    require_operator(draft)
    op = draft.op(command.key)
    if command.whole_task:
        task = draft.session.get(Task, row_key(op.agent, op.task))
        require(not task.open, Refusal.OPERATIONS_OPEN, "settle or withdraw them first")
        before = len(draft.events)
        _undo_from(draft, op, task.last_write, draft.by.actor, draft.by.key_id)
        is_begun = len(draft.events) > before
        require(is_begun, Refusal.NOT_UNDOABLE, "no write of the task is left that has an undo")
        return
    require(op.status == "executed", Refusal.NOT_UNDOABLE, f"it is {op.status}")
    require(has_undo(draft, op), Refusal.NOT_UNDOABLE, f"{op.tool} has no undo")
    begin(draft, op, draft.by.actor, draft.by.key_id)


def _undo_next(draft: Draft, finished: Op) -> None:
    """One undo has its receipt. If the whole task was meant, start on the write before it."""
    assert finished.undoes
    undone = draft.op(finished.undoes)
    if undone.undo_goes_on and (draft.has_room or draft.control.has_switched):
        _undo_from(draft, undone, undone.previous_write, finished.proposer, finished.grant)


def _undo_from(draft: Draft, op: Op, write: str | None, human: str, key_id: str) -> None:
    if write:
        backlogs.advance(draft, WorkDeferred(op.agent, op.task, "undoing", (write,), human, key_id))


@backlogs.steps("undoing")
def _undo_latest(draft: Draft, work: WorkDeferred) -> WorkDeferred | None:
    """Go back through the task's writes to the first that stands and has an undo."""
    key: str | None = work.keys[0]
    while key:
        if not draft.has_room:
            return replace(work, keys=(key,))
        op = draft.op(key)
        if op.status == "executed" and has_undo(draft, op) and not is_undone(draft, op):
            begin(draft, op, work.by, work.grant, whole_task=True)
            break
        draft.work += bounds.ROW_WORK
        key = op.previous_write
    return None


def has_undo(draft: Draft, op: Op) -> bool:
    return draft.control.undo_of(op.tool) is not None


def is_undone(draft: Draft, op: Op) -> bool:
    return op.undo is not None and draft.op(op.undo).status == "executed"


def begin(draft: Draft, op: Op, by: str, key_id: str, *, whole_task: bool = False) -> None:
    """Asking twice undoes once. Only an undo that certainly did not happen gets a successor."""
    if op.undo and ((last := draft.op(op.undo)).status == "executed" or not last.is_final):
        draft.emit(UndoRequested(op.key, op.undo, whole_task or op.undo_goes_on))
        return
    key = undo_key(op.key, op.undo_tries)
    undoer = draft.control.undo_of(op.tool)
    assert undoer
    spec, args, fingerprint, obstacle = undoer.spec, op.args, op.fingerprint, None
    try:
        if completed := _with_its_own_defaults(draft, op, undoer):
            args, fingerprint = completed, arguments.fingerprint_of(draft, undoer, completed)
    except RefusalError as why:
        obstacle = f"It cannot be given the arguments that the write had: {why.detail}"
    draft.emit(UndoRequested(op.key, key, whole_task))
    draft.emit(
        Proposed(
            key=key,
            agent=op.agent,
            task=op.task,
            run=0,
            name=f"undo {op.name}",
            tool=spec.name,
            tool_version=spec.version,
            safety=spec.safety,
            args=args,
            fingerprint=fingerprint,
            proposer=by,
            on_behalf_of=op.on_behalf_of if by == op.proposer else None,
            grant=key_id,
            undoes=op.key,
        )
    )
    if obstacle:
        endings.end(draft, draft.op(key), Failed(key, draft.say(obstacle)))
    else:
        pipeline.consider(draft, draft.op(key))


def _with_its_own_defaults(draft: Draft, op: Op, undoer: Contract) -> Payload | None:
    """The write's arguments, if a release has changed a default that they relied on."""
    tool = draft.tool(op)
    if tool.spec.args_schema == undoer.spec.args_schema:
        return None
    args = draft.opened.value(op.args)
    if not (lost := tool.defaults_lost_to(undoer, args)):
        return None
    require(
        op.args.inline is not None,  # a decider writes no blob
        Refusal.PAYLOAD_TOO_LARGE,
        f"a release has changed a default in {', '.join(lost)}, and they are too large to "
        "complete. Apply the earlier default, and undo it again.",
    )
    return draft.opened.wrap(args | lost, op.args.key_id)


def after_receipt(draft: Draft, finished: Op) -> None:
    """Start the next undo, on a copy first: data that it cannot read must not cost the receipt."""
    if not finished.undoes or draft.op(finished.key).status != "executed":
        return
    request = Request(draft.command, Wake(Op.kind, finished.key), draft.by)
    try:
        _undo_next(Draft(draft.session.fork(), request, draft.now_ms, draft.rules), finished)
    except Unreadable:
        if not draft.control.has_switched:
            raise
        draft.emit(UndoPutOff(finished.key, draft.now_ms + timing.REISSUE_MS))
    else:
        _undo_next(draft, finished)


@wakes(WaitingUndo)
def _wake_undo(draft: Draft, waiting: WaitingUndo) -> None:
    draft.emit(UndoPutOff(waiting.key, None))
    _undo_next(draft, draft.op(waiting.key))
