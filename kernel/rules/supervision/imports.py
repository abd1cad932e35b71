"""Keeping a run that was recorded elsewhere. It makes no operation, so nothing can be sent."""

from remit.kernel.drafting.draft import Draft, answers
from remit.kernel.folds.sessions import Import
from remit.kernel.rules.shared.access import require_operator
from remit.schemas.errors import Refusal, require
from remit.schemas.rollout import IMPORT, ImportRun, RunImported


@answers(ImportRun)
def import_run(draft: Draft, command: ImportRun) -> None:
    require_operator(draft)
    is_apart = draft.session.name.startswith(IMPORT)
    require(is_apart, Refusal.MALFORMED_COMMAND, f"an imported run's session begins {IMPORT}")
    if not draft.session.find(Import):
        draft.emit(RunImported(command.run, draft.by.actor))
