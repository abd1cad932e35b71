"""The format that a partition has recorded, in the partition's own session."""

from remit.kernel.evolve import folds
from remit.kernel.state.session import Row, Session
from remit.schemas.formats import PartitionSwitched


class Format(Row, frozen=True, kw_only=True):
    number: int


def format_of(session: Session) -> int:
    return row.number if (row := session.find(Format)) else 1


@folds(PartitionSwitched)
def _switched(session: Session, event: PartitionSwitched) -> None:
    session.put(Format(number=event.format))
