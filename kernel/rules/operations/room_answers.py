"""A limit says whether it has room for a call that needs approval."""

from remit.kernel.drafting.draft import Draft, answers
from remit.kernel.rules.operations import edits, judging, pipeline, reservations, room
from remit.kernel.rules.shared.access import require_decider
from remit.kernel.state.rows import Op
from remit.schemas.room import AnswerRoom, RoomFound


@answers(AnswerRoom)
def answer_room(draft: Draft, answer: AnswerRoom) -> None:
    require_decider(draft)
    op, share = draft.op(answer.key), answer.share
    if op.status != "pending" and not op.room_awaited:
        return
    wanted = {(it.session, it.amount, it.maximum) for it in room.wanted(draft, op)}
    if (share.session, share.amount, share.maximum) not in wanted:
        return  # an edit or a release has come since it asked
    if answer.room == "shrunk":
        room.ask(draft, op)
    elif answer.room == "none":
        denial = reservations.denial_by(draft, op, share)
        if not edits.take_back(draft, op, draft.say(edits.why_forbidden(denial))):
            judging.deny(draft, op, denial)
    elif share.session in op.room_awaited:
        found(draft, op, share.session)


def ask_again(draft: Draft, op: Op) -> None:
    """No answer came. A release may also have taken its limits away."""
    if not room.ask_first(draft, op):
        found(draft, op, *op.room_awaited)


def found(draft: Draft, op: Op, *sessions: str) -> None:
    for session in sessions:
        draft.emit(RoomFound(op.key, session))
    if not (op := draft.op(op.key)).room_awaited:
        pipeline.judge_as_read(draft, op, has_room=True)
