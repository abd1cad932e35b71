"""An untrusted tool's error can carry an outsider's words to the agent, just as its result can."""

from remit.kernel.drafting.draft import Draft
from remit.kernel.state.rows import Op
from remit.schemas.operations import UntrustedErrorSeen


def note_error_text(draft: Draft, op: Op) -> None:
    is_news = draft.tool(op).spec.untrusted and not draft.session.head.untrusted
    if is_news and draft.control.has_switched:
        draft.emit(UntrustedErrorSeen(op.key))
