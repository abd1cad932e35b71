"""An operation that waits until policy permits it."""

from remit.kernel.evolve import folds
from remit.kernel.folds.status import move
from remit.kernel.state.rows import Op
from remit.kernel.state.session import Session
from remit.schemas.waits import Deferred


@folds(Deferred)
def _deferred(session: Session, event: Deferred) -> None:
    move(
        session,
        event,
        rule=event.rule,
        reason=event.reason,
        roles=(),
        cost=0,
        waits_since_ms=session.get(Op, event.key).waits_since_ms or session.stamp.now_ms,
        waits_under=event.policy_version,
        due_ms=event.due_ms,
    )
