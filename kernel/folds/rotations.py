"""The root secret to which a partition has cut over, in the partition's own session."""

from remit.kernel.evolve import folds
from remit.kernel.state.session import Row, Session
from remit.schemas.rotation import PartitionRotated


class CutOver(Row, frozen=True, kw_only=True):
    number: int


def secret_of(session: Session) -> int:
    return row.number if (row := session.find(CutOver)) else 1


@folds(PartitionRotated)
def _rotated(session: Session, event: PartitionRotated) -> None:
    session.put(CutOver(number=event.number))
