"""Keeping a run that was recorded elsewhere. It makes no operation, so nothing can be sent."""

from remit.kernel.drafting.draft import Draft, answers
from remit.kernel.evolve import folds
from remit.kernel.rules.access import require_operator
from remit.kernel.state.session import Row, Session
from remit.schemas.errors import Refusal, require
from remit.schemas.rollout import IMPORT, ImportRun, RunImported


class Import(Row, frozen=True, kw_only=True):
    """The session has its run."""


@answers(ImportRun)
def import_run(draft: Draft, command: ImportRun) -> None:
    require_operator(draft)
    is_apart = draft.session.name.startswith(IMPORT)
    require(is_apart, Refusal.MALFORMED_COMMAND, f"an imported run's session begins {IMPORT}")
    if not draft.session.find(Import):
        draft.emit(RunImported(command.run, draft.by.actor))


@folds(RunImported)
def _imported(session: Session, event: RunImported) -> None:
    session.put(Import())
    if event.run.key_id:  # it has a subject, whose erasure will come here too
        session.update(session.head, key_id=event.run.key_id)
