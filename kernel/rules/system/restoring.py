"""A write that was unsent at an export must be looked for before a restored log sends it."""

from remit.kernel.drafting.draft import Draft, answers
from remit.kernel.rules.shared.access import require_decider
from remit.kernel.state.rows import UNSENT
from remit.schemas.restoring import Suspect, Suspected


@answers(Suspect)
def suspect(draft: Draft, command: Suspect) -> None:
    require_decider(draft)
    op = draft.op(command.key)
    if op.status in UNSENT and op.safety != "read":  # any other is settled like every doubt
        draft.emit(Suspected(op.key, command.since_ms))
