"""A session's events, each with the decision that holds it, and their contents as plain JSON."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from remit.schemas.codec import is_known, unpack
from remit.schemas.envelopes import Decision, Payload
from remit.schemas.errors import RefusalError
from remit.schemas.hashing import Json
from remit.schemas.model import Event
from remit.schemas.operations import Executed
from remit.schemas.provenance import ArtifactRecorded, Basis, Cited, OutcomeAttached, Remarked
from remit.schemas.tasks import Checkpointed, Journalled, Recalled
from remit.schemas.verdicts import CompletionClaimed
from remit.storage.vault import Vault

UNREADABLE = "$unreadable"

_BOOKKEEPING = {"key", "agent", "task", "run", "due_ms", "fingerprint", "binding", "claim"}
_SOMEONES_WORD = (
    ArtifactRecorded,
    Checkpointed,
    Cited,
    CompletionClaimed,
    Journalled,
    OutcomeAttached,
    Recalled,
)


class Moment(NamedTuple):
    decision: Decision
    event: Event
    stored: bytes

    @property
    def basis(self) -> Basis:
        """Observed is what Remit decided, or what its worker saw. The rest is someone's word."""
        match self.event:
            case Remarked(basis=basis):
                return basis
            case Executed(evidence="human"):
                return "asserted"
        return "asserted" if isinstance(self.event, _SOMEONES_WORD) else "observed"

    def contents(self, vault: Vault) -> dict[str, Json]:
        fields = msgspec.structs.asdict(self.event).items()
        return {name: plain(value, vault) for name, value in fields if name not in _BOOKKEEPING}


def moments(decisions: Iterable[Decision]) -> Iterator[Moment]:
    for decision in decisions:
        for message in filter(is_known, decision.events):
            yield Moment(decision, unpack(message, Event), message.body)


def plain(value: object, vault: Vault) -> Json:
    """A payload that is erased or lost says so in its place, and the rest is still told."""
    if not isinstance(value, Payload):
        return value.hex() if isinstance(value, bytes) else msgspec.to_builtins(value)
    try:
        return vault.open(value)
    except RefusalError as why:
        return {UNREADABLE: why.code}
