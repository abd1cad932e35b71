"""One partition's chain of decisions: writing the next, and replaying those already written."""

from collections.abc import Container
from dataclasses import dataclass
from functools import partial

from remit.kernel.app_events import as_stored
from remit.kernel.decide import KERNEL_VERSION
from remit.kernel.evolve import link, replay
from remit.kernel.folds.rotations import secret_of
from remit.kernel.partition.checkpoints import checkpoint_of, comes_next, peaks_after, rows_of
from remit.kernel.partition.merkle import grown, leaf_hash
from remit.kernel.partition.pardons import require_a_deciders
from remit.kernel.partition.ports import Store
from remit.kernel.state.remains import is_closed, remains
from remit.kernel.state.session import Head, Lookup, Session
from remit.policy.control.state import Control
from remit.schemas.codec import decode, encode, pack, unpack
from remit.schemas.envelopes import Command, Decision, Outgoing, Record
from remit.schemas.errors import RefusalError, RemitError
from remit.schemas.formats import FORMAT, PartitionSwitched
from remit.schemas.hashing import sha256
from remit.schemas.keys import Keyring, Purpose
from remit.schemas.model import Event, Intent
from remit.schemas.partitions import PARTITION
from remit.schemas.retention import HistoryDeleted

MAX_DETAIL_CHARS = 500


class BrokenLedger(RemitError):
    """The log is not what a decider wrote. Its partition stops rather than decide on a guess."""


@dataclass(slots=True)
class Position:
    """Where a partition stands. All of it follows from its decisions."""

    index: int = 0
    now_ms: int = 0
    control_offset: int = -1
    next_command: int = 0
    peaks: bytes = b""  # of the Merkle tree that seals sign

    def advance(
        self, decision: Decision, stored: bytes, checkpoint: HistoryDeleted | None = None
    ) -> None:
        if checkpoint:
            self.peaks = peaks_after(checkpoint, decision.index, self.peaks, self.index)
        else:
            self.peaks = grown(self.peaks, self.index, leaf_hash(stored))
        self.index = decision.index + 1
        self.now_ms = decision.now_ms
        self.control_offset = decision.control_offset
        if decision.command_offset is not None:
            self.next_command = decision.command_offset + 1


@dataclass(slots=True)
class Answer:
    """What to write about one command. `session` already holds the effect of the events."""

    session: Session
    command: Command
    grant: str = ""
    refusal: RefusalError | None = None
    duplicate_of: int | None = None
    events: tuple[Event, ...] | list[Event] = ()
    outgoing: tuple[tuple[str, Intent], ...] | list[tuple[str, Intent]] = ()


class Ledger:
    def __init__(self, number: int, keyring: Keyring, store: Store, position: Position) -> None:
        self.number, self.keyring, self.store, self.position = number, keyring, store, position
        self._cut_over = secret_of(self.session(f"{PARTITION}{number}"))

    @property
    def in_force(self) -> Keyring:
        """The root secret of its last decision."""
        return self.keyring.at(self._cut_over)

    def session(self, name: str) -> Session:
        stored: Lookup = self.store.get
        if is_closed(stored(name, Head.kind, "")):
            stored = partial(remains, stored)
        return Session(name, stored, self.store.timers_in)

    def append(
        self, answer: Answer, asked: Record | None, control: Control, now_ms: int
    ) -> tuple[Decision, Record]:
        """`asked` is the record that held the command; a timer has none."""
        offset = asked.offset if asked and asked.offset >= 0 else None
        session, command, refusal = answer.session, answer.command, answer.refusal
        namespace, chain = self.keyring.namespace, session.chain
        decision = Decision(
            namespace=namespace,
            partition=self.number,
            index=self.position.index,
            session=session.name,
            sequence=chain.sequence + 1,
            previous_hash=chain.hash,
            command_id=command.id,
            command_type=command.type,
            command_offset=offset,
            command_digest=sha256(asked.value if asked else command.body),
            command_expires_ms=command.expires_ms,
            actor=command.actor,
            on_behalf_of=command.on_behalf_of,
            grant=answer.grant,
            source_ms=command.source_ms,
            now_ms=now_ms,
            causation=command.causation,
            correlation=command.correlation,
            control_offset=control.offset,
            policy_version=control.policy_for(session.name).version,
            kernel_version=KERNEL_VERSION,
            outcome="duplicate" if answer.duplicate_of else "refused" if refusal else "accepted",
            refusal=refusal.code if refusal else None,
            detail=refusal.detail[:MAX_DETAIL_CHARS] if refusal else None,
            duplicate_of=answer.duplicate_of,
            events=tuple(map(as_stored, answer.events)),
            outgoing=tuple(Outgoing(to, pack(intent)) for to, intent in answer.outgoing),
        )
        stored = encode(decision)
        link(session, decision, stored)
        self.store.write(session.name, session.changes)
        self.position.advance(decision, stored)
        self._cut_over = control.secret.number
        signature = self.in_force.for_decisions.sign(Purpose.DECISION, namespace, stored)
        kept = None
        if asked and offset is None and answer.grant:  # no topic shows who signed what
            kept = b"%s\n%s" % (asked.signature, asked.value)
        key = session.name.encode()
        return decision, Record(self.number, key, stored, signature, command=kept)

    def restore(self, record: Record, pardoned: Container[bytes] = ()) -> None:
        try:
            self._cut_over = require_a_deciders(record, self.keyring, pardoned, self._cut_over)
            decision = decode(record.value, Decision)
            ours = (message for message in decision.events if message.type.startswith("remit."))
            events = [unpack(message, Event) for message in ours]
            checkpoint = checkpoint_of(decision)
            left = {it.session: rows_of(it) for it in checkpoint.remnants} if checkpoint else {}
        except RefusalError as why:
            raise self._broken(record, str(why)) from None
        session = self.session(decision.session)
        due = self.position.index
        if decision.partition != self.number or not comes_next(decision, checkpoint, due):
            raise self._broken(record, f"decision {due} should come next")
        if checkpoint:
            for name, rows in left.items():
                self.store.write(name, dict.fromkeys(self.store.rows_in(name)) | rows)
            self.position.advance(decision, record.value, checkpoint)
            return
        if any(type(it) is PartitionSwitched and it.format > FORMAT for it in events):
            raise self._broken(record, "a later release has switched it to a newer format")
        if decision.previous_hash != session.chain.hash:
            raise self._broken(record, f"it does not follow the last one of {session.name}")
        replay(session, decision, record.value, events)
        self.store.write(session.name, session.changes)
        self.position.advance(decision, record.value)

    def _broken(self, record: Record, why: str) -> BrokenLedger:
        return BrokenLedger(
            f"Partition {self.number} stops at events offset {record.offset}: {why}. "
            "Check REMIT_ROOT_SECRET and this release's version, then run: remit verify"
        )
