"""Which approvals a passkey signed, and which challenges are spent."""

from remit.kernel.evolve import folds
from remit.kernel.state.rows import Op
from remit.kernel.state.session import Row, Session
from remit.schemas.passkeys import PasskeySigned


class SpentChallenge(Row, frozen=True, kw_only=True):
    """An approval can lapse and its card come back unchanged. Its signature must not come back."""


@folds(PasskeySigned)
def _passkey_signed(session: Session, event: PasskeySigned) -> None:
    op = session.get(Op, event.key)
    *earlier, latest = op.approvals
    session.update(op, approvals=(*earlier, latest._replace(passkey=event.passkey)))
    session.put(SpentChallenge(key=event.challenge.hex()))
