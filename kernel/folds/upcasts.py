"""An operation goes over to another version of its tool."""

from remit.kernel.evolve import folds
from remit.kernel.state.past_rows import Consultation
from remit.kernel.state.rows import Op
from remit.kernel.state.session import Session
from remit.schemas.upcasts import Upcast


@folds(Upcast)
def _upcast(session: Session, event: Upcast) -> None:
    op = session.get(Op, event.key)
    session.update(
        op,
        tool_version=event.tool_version,
        args=event.args,
        fingerprint=event.fingerprint,
        first_fingerprint=op.first_fingerprint or op.fingerprint,
        earlier_args=event.earlier_args,
        before_edit=None,  # that was in the old version's terms
        facts_round=op.facts_round + 2,  # past any fetch or recheck that an old worker has begun
        facts_ms=0,
    )
    if asked := session.find(Consultation, op.key):  # an old worker may be waiting for a lease
        session.update(asked, must_wait=True)
