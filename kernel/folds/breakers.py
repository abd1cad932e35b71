"""What a partition has been told of its worker's circuit breakers."""

from remit.kernel.evolve import folds
from remit.kernel.state.rows import Breakers
from remit.kernel.state.session import Session
from remit.schemas.partitions import BreakerMoved


def breakers(session: Session) -> Breakers:
    return session.find(Breakers, "") or Breakers()


@folds(BreakerMoved)
def _breaker_moved(session: Session, event: BreakerMoved) -> None:
    moved = event.tool, event.circuit
    others = tuple(each for each in breakers(session).tripped if each != moved)
    session.put(Breakers(tripped=(*others, moved) if event.tripped else others))
