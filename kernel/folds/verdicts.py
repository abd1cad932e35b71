"""Claims, verdicts, and the state that a pass commits."""

from remit.kernel.evolve import folds
from remit.kernel.folds.handler_runs import resume_if_suspended
from remit.kernel.folds.status import tries_after
from remit.kernel.folds.task_totals import count_refusal
from remit.kernel.state.rows import row_key
from remit.kernel.state.session import Session
from remit.kernel.state.task_rows import CLAIMING, AgentState, Verifying, task_of
from remit.schemas import verdicts as e


@folds(e.CompletionClaimed)
def _completion_claimed(session: Session, event: e.CompletionClaimed) -> None:
    task = task_of(session, event.agent, event.task)
    session.update(task, claims=event.claim, is_claimed=True)
    session.put(
        Verifying(
            key=task.key,
            claim=event.claim,
            verifier=event.verifier,
            summary=event.summary,
            state=event.state,
            base_version=task.state_version,
            run=event.run,
        )
    )


@folds(e.VerdictAwaited)
def _verdict_awaited(session: Session, event: e.VerdictAwaited) -> None:
    claim = session.get(Verifying, row_key(event.agent, event.task))
    tries = tries_after(claim, event.due_ms) if event.ordered else claim.tries
    errors = claim.errors + bool(event.erred)
    session.update(claim, tries=tries, errors=errors, due_ms=event.due_ms)


@folds(e.VerdictGiven)
def _verdict_given(session: Session, event: e.VerdictGiven) -> None:
    task = session.update(task_of(session, event.agent, event.task), is_claimed=False)
    session.drop(session.get(Verifying, task.key))
    if event.passed:
        session.update(task, verifier=event.verifier, evidence=event.evidence)
    else:
        count_refusal(session, task, CLAIMING)
        resume_if_suspended(session, task)


@folds(e.StateCommitted)
def _state_committed(session: Session, event: e.StateCommitted) -> None:
    session.put(AgentState(key=event.agent, version=event.version, value=event.state))
