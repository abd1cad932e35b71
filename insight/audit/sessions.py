"""What a session's decisions prove by themselves: their chain, payloads, artifacts and effects."""

from collections.abc import Callable

import msgspec

from remit.insight.audit import invariants
from remit.insight.audit.faults import Flaw, Report, expect
from remit.insight.audit.invariants import Life
from remit.insight.audit.scratch import Scratch
from remit.policy.control.state import Control
from remit.schemas import payloads
from remit.schemas.codec import events_of, is_known
from remit.schemas.envelopes import Decision, Payload
from remit.schemas.hashing import sha256
from remit.schemas.operations import Executed, Proposed
from remit.schemas.provenance import ArtifactRecorded, Cited, Remarked, artifact_id
from remit.schemas.retention import HistoryDeleted


class Tip(msgspec.Struct, array_like=True):
    sequence: int = 0
    hash: bytes = bytes(32)
    index: int = -1


class Artifact(msgspec.Struct, array_like=True):
    pass


class SessionAudit:
    """Give it each decision in order. It raises a refusal at the first that is wrong."""

    def __init__(
        self, report: Report, scratch: Scratch, blob: Callable[[Payload], bytes] | None
    ) -> None:
        self._report, self._scratch, self._blob = report, scratch, blob

    def check(self, decision: Decision, stored: bytes, control: Control | None = None) -> None:
        self._link(decision, stored)
        if not all(is_known(each) for each in decision.events if each.type.startswith("remit.")):
            self._report.cannot("Events of a later release: their meaning. Upgrade Remit.")
        for event in events_of(decision):
            for payload in payloads.payloads_in(event):
                self._payload(payload)
            if isinstance(event, Proposed):
                is_new = self._scratch.get(Life, decision.session, event.key) is None
                expect(is_new, Flaw.SECOND_COMMIT, f"{event.key} was proposed a second time")
                self._scratch.put(invariants.born(event), decision.session, event.key)
            elif isinstance(event, invariants.JUDGED):
                life = self._scratch.get(Life, decision.session, event.key)
                expect(life, Flaw.NO_AUTHORITY, f"{event.key} was never proposed")
                assert life
                invariants.follow(life, event, decision, control)
                self._scratch.put(life, decision.session, event.key)
                self._report.effects += isinstance(event, Executed) and not life.is_read
            elif isinstance(event, ArtifactRecorded):
                self._artifact(decision.session, event)
            elif isinstance(event, Cited | Remarked):
                self._references(decision.session, event.rests_on)
        self._report.decisions += 1

    def deleted(self, checkpoint: HistoryDeleted, last: int, *, is_signed: bool) -> None:
        for each in checkpoint.remnants:
            self._scratch.put(Tip(each.sequence, each.hash, last), each.session)
        self._report.decisions += last + 1 - checkpoint.first
        self._report.deleted += last + 1 - checkpoint.first
        if not is_signed:
            self._report.cannot("Who deleted decisions: only a checkpoint's signature shows that.")

    def _link(self, decision: Decision, stored: bytes) -> None:
        tip = self._scratch.get(Tip, decision.session) or Tip()
        expect(
            decision.sequence == tip.sequence + 1 and decision.index > tip.index,
            Flaw.BROKEN_CHAIN,
            f"it is number {decision.sequence} of its session, where {tip.sequence + 1} belongs",
        )
        before = f"decision {tip.index}" if tip.sequence else "the session's start"
        expect(
            decision.previous_hash == tip.hash,
            Flaw.BROKEN_CHAIN,
            f"it does not hold the hash of {before}, so one of the two was changed",
        )
        self._report.sessions += not tip.sequence
        self._scratch.put(Tip(decision.sequence, sha256(stored), decision.index), decision.session)

    def _payload(self, payload: Payload) -> None:
        if payload.inline is not None:
            payloads.check(payload, payload.inline)
        elif self._blob:
            payloads.check(payload, self._blob(payload))
        else:
            self._report.cannot("Large payloads: they are in the blob store. Set REMIT_BLOBS.")

    def _artifact(self, session: str, event: ArtifactRecorded) -> None:
        is_its_own = event.id == artifact_id(event.kind, event.body, event.inputs)
        expect(is_its_own, Flaw.BAD_ARTIFACT, f"{event.id} is not the hash of its content")
        self._references(session, event.inputs)
        self._scratch.put(Artifact(), session, event.id)
        self._report.artifacts += 1

    def _references(self, session: str, names: tuple[str, ...]) -> None:
        for name in names:
            exists = any(self._scratch.get(kind, session, name) for kind in (Artifact, Life))
            expect(exists, Flaw.BAD_ARTIFACT, f"it rests on {name}, which the session lacks")
