"""What an audit can find, and what it says at the end."""

from dataclasses import dataclass, field
from enum import StrEnum, auto

from remit.schemas.errors import RefusalError


class Flaw(StrEnum):
    """Beside these, a record can have any refusal's code, such as `bad_signature`."""

    OUT_OF_PLACE = auto()
    BROKEN_CHAIN = auto()
    BAD_SEAL = auto()
    UNTRUSTED_SEAL = auto()
    SEAL_MISMATCH = auto()
    CUT_OFF = auto()
    BAD_PROOF = auto()
    BAD_ARTIFACT = auto()
    NO_CLAIM = auto()
    NO_AUTHORITY = auto()
    SECOND_COMMIT = auto()
    BAD_EXPORT = auto()
    BAD_ARCHIVE = auto()
    NOT_HARMLESS = auto()


def expect(condition: object, flaw: Flaw, detail: str) -> None:
    if not condition:
        raise RefusalError(flaw, detail)


@dataclass(frozen=True, slots=True)
class Fault:
    """`index` counts a partition's decisions from 0. `offset` is Kafka's."""

    code: str
    detail: str
    partition: int | None = None
    index: int | None = None
    offset: int | None = None
    session: str | None = None

    def __str__(self) -> str:
        places = {
            "partition": self.partition,
            "decision": self.index,
            "offset": self.offset,
            "session": self.session,
        }
        where = ", ".join(f"{name} {at}" for name, at in places.items() if at is not None)
        return ": ".join(filter(None, (where, self.code, self.detail)))


@dataclass(slots=True)
class Repair:
    """One use of `remit repair`: how many decisions it pardoned, and whose seals it set aside."""

    by: str
    at_ms: int
    reason: str
    decisions: int = 0
    sessions: list[str] = field(default_factory=list)
    seal_keys: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Report:
    """`faults` holds the first of each partition. `unchecked` says what this audit cannot tell."""

    namespace: str
    decisions: int = 0
    sealed: int = 0
    control_sealed: int = 0  # records of the control topic under a trusted seal
    deleted: int = 0  # of the decisions, by retention
    sessions: int = 0
    effects: int = 0
    artifacts: int = 0
    grew_from: int = 0  # decisions under the seals that the auditor had kept
    faults: list[Fault] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    repairs: list[Repair] = field(default_factory=list)

    def cannot(self, what: str) -> None:
        if what not in self.unchecked:
            self.unchecked.append(what)
