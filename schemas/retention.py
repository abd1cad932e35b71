"""What stands in the log in place of decisions whose retention period has ended."""

from remit.schemas.model import Event, Model, schema

CHECKPOINT = "_checkpoint/"  # begins the session of such a decision


class KeptRow(Model, frozen=True):
    """A row of the decider's state, as MessagePack with its fields by name."""

    kind: str
    key: str
    body: bytes


class KeptState(Model, frozen=True):
    """A row of one version of an app's own view, as Redis holds it."""

    view: str
    version: int
    key: str
    body: bytes


class Remnant(Model, frozen=True):
    """All that is left of a deleted session. `hash` is that of its last decision."""

    session: str
    sequence: int
    hash: bytes
    rows: tuple[KeptRow, ...]
    states: tuple[KeptState, ...]


@schema(360, since=2)
class HistoryDeleted(Event, frozen=True):
    """A checkpoint: it stands for the decisions from `first` up to its own index."""

    first: int
    subtrees: bytes
    remnants: tuple[Remnant, ...]
    at_ms: int
