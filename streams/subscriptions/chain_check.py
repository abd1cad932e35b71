"""A reader's check that the decisions it is given are the ones written, with none left out."""

from collections.abc import Container

from remit.kernel.partition.checkpoints import checkpoint_of, comes_next
from remit.kernel.partition.ledger import BrokenLedger
from remit.kernel.partition.pardons import require_a_deciders
from remit.schemas.codec import decode
from remit.schemas.envelopes import Decision, Record
from remit.schemas.errors import RefusalError
from remit.schemas.hashing import sha256
from remit.schemas.keys import Keyring
from remit.schemas.retention import CHECKPOINT

SESSIONS_KEPT = 50_000


class Continuity:
    """A partition's index shows any gap. Recent sessions' chains show a changed decision too."""

    def __init__(self, keyring: Keyring | None, pardoned: Container[bytes] = ()) -> None:
        self._keyring, self._pardoned = keyring, pardoned
        self.sessions_kept = SESSIONS_KEPT
        self._next_index: dict[int, int] = {}
        self._cut_overs: dict[int, int] = {}  # the root secret that each partition has reached
        self._chains: dict[str, tuple[int, bytes]] = {}

    def forget(self) -> None:
        self._next_index.clear()
        self._cut_overs.clear()
        self._chains.clear()

    def skip(self, record: Record) -> None:
        """Count a decision without the cost of reading it."""
        if record.key.startswith(CHECKPOINT.encode()):  # it may stand for many
            self.checked(record)
        elif record.partition in self._next_index:
            self._next_index[record.partition] += 1

    def checked(self, record: Record) -> Decision:
        try:
            decision = decode(record.value, Decision)
            if self._keyring is not None:
                reached = self._cut_overs.get(record.partition, 1)
                reached = require_a_deciders(record, self._keyring, self._pardoned, reached)
                self._cut_overs[record.partition] = reached
        except RefusalError as why:
            raise broken(record, str(why)) from None
        due = self._next_index.get(record.partition, decision.index)
        if not comes_next(decision, checkpoint := checkpoint_of(decision), due):
            raise broken(record, f"decision {due} should come next, not {decision.index}")
        if checkpoint:
            self._next_index[record.partition] = decision.index + 1
            for each in checkpoint.remnants:
                self._chains.pop(each.session, None)
            return decision
        follows = decision.sequence - 1, decision.previous_hash
        if self._chains.pop(decision.session, follows) != follows:
            raise broken(record, f"it does not follow the last one of {decision.session}")
        self._next_index[record.partition] = decision.index + 1
        self._chains[decision.session] = decision.sequence, sha256(record.value)
        if len(self._chains) > self.sessions_kept:
            self._chains = dict(list(self._chains.items())[self.sessions_kept // 2 :])
        return decision


def broken(record: Record, why: str) -> BrokenLedger:
    return BrokenLedger(
        f"The subscriber stops at offset {record.offset} of partition {record.partition}: {why}. "
        "Run: remit verify"
    )
