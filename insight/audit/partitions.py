"""Checking one partition: each record's signature, place and authority, and the seals over all."""

from collections import deque
from collections.abc import Collection, Iterable, Sequence

from remit.insight.audit.faults import Fault, Flaw, expect
from remit.insight.audit.sessions import SessionAudit
from remit.insight.audit.sources import Source
from remit.kernel.partition.attestations import is_attested
from remit.kernel.partition.checkpoints import checkpoint_of
from remit.kernel.partition.ledger import Position
from remit.kernel.partition.merkle import root_of
from remit.kernel.partition.pardons import require_a_deciders
from remit.policy.control.root_secrets import last_in_force
from remit.policy.control.state import Control
from remit.schemas.codec import decode
from remit.schemas.envelopes import Decision, Record
from remit.schemas.errors import Refusal, RefusalError, require
from remit.schemas.hashing import sha256
from remit.schemas.keys import Keyring, Purpose
from remit.schemas.pardons import Mark
from remit.schemas.partitions import REJECTS, partition_of
from remit.schemas.retention import HistoryDeleted
from remit.storage.seals import Seal


class PartitionAudit:
    """With no keyring, signatures go unchecked, and so does all that rests on control records."""

    def __init__(
        self,
        source: Source,
        number: int,
        seals: Iterable[Seal],
        kept: Collection[Seal],
        sessions: SessionAudit,
        keyring: Keyring | None,
        changes: Sequence[Record],
        pardoned: Collection[Mark] = (),
    ) -> None:
        self._source, self._number = source, number
        self._sessions, self._keyring = sessions, keyring
        self._seals = deque(sorted(seals, key=lambda seal: seal.size))
        self._kept = kept
        self._changes, self._control = deque(changes), Control()
        self._pardoned = {mark.hash for mark in pardoned}
        # By place too, since a move to more partitions signs them afresh, with other hashes.
        self._made_without_control = {(mark.session, mark.sequence) for mark in pardoned}
        self._position, self._cut_over = Position(), 1
        self._in_force = last_in_force(changes, keyring) if keyring else None
        self.held: list[Seal] = []
        self.has_retired_checkpoint = False

    def first_fault(self, records: Iterable[Record]) -> Fault | None:
        for record in records:
            index = self._position.index
            try:
                self._check(record)
            except RefusalError as why:
                session = record.key.decode(errors="replace")[:256]
                return Fault(why.code, why.detail, self._number, index, record.offset, session)
            if fault := self._against_seals():
                return fault
        if self._seals:
            found, sealed = self._position.index, self._seals[-1].size
            detail = f"the log ends after {found:,} decisions, and a seal covers {sealed:,}"
            return Fault(Flaw.CUT_OFF, detail, self._number, found)
        return None

    def _check(self, record: Record) -> None:
        if self._keyring:
            self._cut_over = require_a_deciders(
                record, self._keyring, self._pardoned, self._cut_over
            )
        decision = decode(record.value, Decision)
        if checkpoint := checkpoint_of(decision):
            self._pass_over(decision, checkpoint)
            self.has_retired_checkpoint |= self._rests_on_a_retired_secret(record)
            return
        self._place(decision, record.key)
        control = None
        if (
            self._keyring
            and (decision.session, decision.sequence) not in self._made_without_control
        ):
            control = self._authority(decision, self._keyring)
        if record.command:
            self._check_command(decision, record.command)
        self._sessions.check(decision, record.value, control)
        self._position.advance(decision, record.value)

    def _pass_over(self, decision: Decision, checkpoint: HistoryDeleted) -> None:
        """A seal that ends among deleted decisions can no longer be checked. Later ones can."""
        place = decision.namespace, decision.partition, checkpoint.first
        is_due = place == (self._source.namespace, self._number, self._position.index)
        expect(is_due, Flaw.OUT_OF_PLACE, f"a checkpoint from decision {place[2]} stands here")
        self._sessions.deleted(checkpoint, decision.index, is_signed=bool(self._keyring))
        self._position.advance(decision, b"", checkpoint)
        while self._seals and self._seals[0].size <= decision.index:
            self._seals.popleft()

    def _rests_on_a_retired_secret(self, checkpoint: Record) -> bool:
        """No seal covers a checkpoint, so whoever has the secret of its day can write another."""
        now = self._in_force
        if now is None or self._cut_over >= now.number:
            return False
        return not is_attested(checkpoint, now.namespace, now.signing_key.public)

    def _place(self, decision: Decision, key: bytes) -> None:
        at, source = self._position, self._source
        home = partition_of(decision.session, source.partitions)
        is_home = decision.namespace == source.namespace and key == decision.session.encode()
        expect(
            is_home and decision.partition == home == self._number,
            Flaw.OUT_OF_PLACE,
            "it belongs to another namespace, partition or key",
        )
        expect(
            decision.index == at.index,
            Flaw.OUT_OF_PLACE,
            f"decision {decision.index} stands here: one was dropped, repeated or moved",
        )
        expect(
            decision.now_ms >= at.now_ms
            and decision.control_offset >= at.control_offset
            and (decision.command_offset is None or decision.command_offset >= at.next_command),
            Flaw.OUT_OF_PLACE,
            f"from decision {at.index - 1}, the time, command offset or control offset goes back",
        )

    def _check_command(self, decision: Decision, kept: bytes) -> None:
        """No seal covers a header, but the decision names the command's bytes and its key."""
        signature, _, value = kept.partition(b"\n")
        command, keyring = Record(self._number, b"", value, signature), self._keyring
        live = self._control.secret.live(keyring, decision.now_ms) if keyring else []
        expect(
            sha256(value) == decision.command_digest
            and (
                keyring is None
                or any(
                    it.has_signed(Purpose.COMMAND, command, it.key(decision.grant)) for it in live
                )
            ),
            Flaw.NO_AUTHORITY,
            f"the command in its header is not one that {decision.grant} signed and it answers",
        )

    def _authority(self, decision: Decision, keyring: Keyring) -> Control:
        while self._changes and self._changes[0].offset <= decision.control_offset:
            self._control = self._control.after(self._changes.popleft(), keyring)
        control = self._control
        expect(
            (control.offset, control.policy_for(decision.session).version)
            == (decision.control_offset, decision.policy_version),
            Flaw.NO_AUTHORITY,
            f"the control topic does not give its policy at offset {decision.control_offset}",
        )
        is_current = self._cut_over >= control.secret.number
        require(is_current, Refusal.BAD_SIGNATURE, "its root secret was retired")
        if decision.events or not decision.session.startswith(REJECTS):
            by = control.grant(decision.grant, decision.now_ms)
            expect(by.actor == decision.actor, Flaw.NO_AUTHORITY, f"its key is for {by.actor}")
        return control

    def _against_seals(self) -> Fault | None:
        size = self._position.index
        while self._seals and self._seals[0].size == size:
            seal = self._seals.popleft()
            if seal.root != root_of(self._position.peaks).hex():
                # A stored seal may be forged too, so only a kept one vouches against a kept one.
                peers = (s for s in self.held if s in self._kept or seal not in self._kept)
                first = max((s.size for s in peers if s.size < size), default=0)
                detail = f"decisions {first:,} to {size - 1:,} are not those that were sealed"
                return Fault(Flaw.SEAL_MISMATCH, detail, self._number, first)
            retired = self._keyring.all[: self._cut_over - 1] if self._keyring else []
            if seal.key not in (each.signing_key.public for each in retired):
                self.held.append(seal)
        return None
