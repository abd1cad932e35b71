"""A domain's state, kept wrapped: only a rule opens it."""

from remit.kernel.evolve import folds
from remit.kernel.state.session import Row, Session
from remit.schemas.domains import DomainAdvanced
from remit.schemas.envelopes import Payload


class DomainState(Row, frozen=True, kw_only=True):
    sequence: int
    state: Payload
    version: int


@folds(DomainAdvanced)
def _domain_advanced(session: Session, event: DomainAdvanced) -> None:
    session.put(
        DomainState(
            key=event.domain,
            sequence=event.sequence,
            state=event.state,
            version=event.state_version,
        )
    )
