"""The rules in force: a pure fold over the control topic."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from msgspec import structs

from remit.policy.cedar.policy import Policy, normalised
from remit.policy.contracts.contract import Contract
from remit.policy.contracts.manifest import Manifest
from remit.policy.control import grants, http_key
from remit.policy.control.absences import absences_after
from remit.policy.control.grants import Grant
from remit.policy.control.lineage import Lineage
from remit.policy.control.passkeys import passkeys_after
from remit.policy.control.pasts import Pasts
from remit.policy.control.rollout import Rollout
from remit.policy.control.root_secrets import InForce, following, rotation_in
from remit.policy.control.variants import Variants
from remit.policy.control.versions import Versions
from remit.schemas.catalogue import VERSIONS, schema_for
from remit.schemas.codec import decode, unpack
from remit.schemas.control import UNDO_SUFFIX, Applied, Granted, Halted, Rename, Resumed, Revoked
from remit.schemas.envelopes import ControlRecord, Record
from remit.schemas.errors import Refusal, RefusalError, require
from remit.schemas.formats import FORMAT, Switched
from remit.schemas.hashing import digest
from remit.schemas.keys import ROOT, Keyring, Purpose, actor_of, read_signature
from remit.schemas.model import Change, Model
from remit.schemas.passkeys import PasskeyEnrolled, PasskeyRemoved
from remit.schemas.past import Backfilled
from remit.schemas.rollout import (
    AgentShadowed,
    PolicyPromoted,
    PolicyRolledBack,
    PolicyStaged,
    VariantPromoted,
    VariantRolledBack,
    VariantStaged,
)
from remit.schemas.rotation import Rotated, Vouched, WindowClosed
from remit.schemas.routing import Away
from remit.schemas.visits import SignedOut

_VOIDS_KEPT = 256
_NO_TOOLS = Manifest()


class Signed(NamedTuple):
    """When a change was made, by the broker's clock, and by whom."""

    at_ms: int
    actor: str


@dataclass(frozen=True, slots=True)
class Control:
    offset: int = -1  # the last record read
    changed_at: int = -1  # the last that took effect
    resumed_at: int = -1  # the last that lifted a halt
    format: int = 1
    secret: InForce = field(default_factory=InForce)
    chain: bytes = b""  # a hash of every signed record so far, for seals
    applied: Applied | None = None
    manifest: Manifest = _NO_TOOLS
    policy: Policy = field(default_factory=lambda: Policy("", _NO_TOOLS))
    rollout: Rollout | None = None
    replaced: str | None = None  # the policy before a promotion, for a rollback
    shadowed: frozenset[str] = frozenset()  # agents
    variants: Mapping[str, Variants] = field(default_factory=dict)  # by agent
    versions: Versions = field(default_factory=Versions)
    lineage: Lineage = field(default_factory=Lineage)
    pasts: Pasts = field(default_factory=Pasts)
    grants: Mapping[str, Grant] = field(default_factory=lambda: grants.BUILT_IN)
    revoked: frozenset[str] = frozenset()
    sign_outs: Mapping[str, int] = field(default_factory=dict)  # how many, by key
    absences: Mapping[str, Away] = field(default_factory=dict)  # by the human who is away
    passkeys: Mapping[str, PasskeyEnrolled] = field(default_factory=dict)  # by their ids
    halts: Mapping[tuple[str, str], Halted] = field(default_factory=dict)
    # The last halt or resume that changed each scope.
    halt_changes: Mapping[tuple[str, str], Signed] = field(default_factory=dict)
    voids: Mapping[int, RefusalError] = field(default_factory=dict)  # only the latest
    void_runs: tuple[tuple[int, int], ...] = ()  # all of them, by first and last offset

    @property
    def has_switched(self) -> bool:
        return self.format > 1

    def require_readable(self, record: Model) -> None:
        """Until the switch, write nothing that a decider of the last release could not read."""
        if self.format < FORMAT and type(record) in VERSIONS:
            require(
                schema_for(record).format <= self.format,
                Refusal.NOT_UPGRADED,
                "this needs the newer format; once every role is new, run: remit upgrade",
            )

    @property
    def policies(self) -> list[Policy]:
        return [self.policy, *([self.rollout.candidate] if self.rollout else [])]

    def compiled(self, source: str, manifest: Manifest) -> Policy:
        """A policy from before the switch is read as it was meant, until its text is changed."""
        if not self.has_switched:
            return Policy(source, manifest, is_inherited=True)
        if any(it.is_inherited and it.source == normalised(source) for it in self.policies):
            with suppress(RefusalError):  # the tools have changed, and it may fit their new types
                return Policy(source, manifest, is_inherited=True)
        return Policy(source, manifest)

    def policy_for(self, session: str) -> Policy:
        rollout = self.rollout
        return rollout.candidate if rollout and rollout.governs(session) else self.policy

    def grant(self, key_id: str, now_ms: int) -> Grant:
        grant = self.grants.get(key_id)
        if grant is None:
            raise RefusalError(
                Refusal.UNKNOWN_KEY, f"{key_id} has no grant; make one with: remit key"
            )
        require(key_id not in self.revoked, Refusal.KEY_REVOKED, key_id)
        require(not grant.has_expired(now_ms), Refusal.GRANT_EXPIRED, key_id)
        return grant

    def live_grants(self, now_ms: int) -> list[Grant]:
        unrevoked = (grant for grant in self.grants.values() if grant.key_id not in self.revoked)
        return [grant for grant in unrevoked if not grant.has_expired(now_ms)]

    def is_halted(self, agent: str | None, tool: str) -> bool:
        """A halt on a tool holds under each name that the tool has had."""
        return any(
            self.lineage.are_same("tool", name, tool)
            if scope == "tool"
            else (scope, name) in (("all", ""), ("agent", agent))
            for scope, name in self.halts
        )

    def undo_of(self, tool: str) -> Contract | None:
        """The undo in force for a write, even if its tool has since been renamed."""
        name = self.lineage.heir("tool", tool + UNDO_SUFFIX, self.manifest.tools)
        return self.manifest.tools[name] if name else None

    def after(self, record: Record, keyring: Keyring | None) -> "Control":
        """Fold in one record. With no keyring, signatures go unchecked: fit only for display."""
        try:
            if keyring:
                key_id, number = self.secret.signer(
                    keyring, Purpose.CONTROL, record, record.appended_ms
                )
            else:
                key_id, number = read_signature(record.signature)[0], self.secret.number
            envelope = decode(record.value, ControlRecord)
            # The broker's time, because an author could backdate past a grant's expiry.
            by = self.grant(key_id, record.appended_ms)
            require(by.actor == envelope.actor, Refusal.WRONG_ACTOR)
            require(
                self.changed_at <= envelope.previous < record.offset,
                Refusal.STALE_CONTROL,
                "another change came first",
            )
            # The window is for keys that have yet to move. The root's has moved.
            is_current = number == self.secret.number or key_id not in grants.BUILT_IN
            require(is_current, Refusal.GRANT_EXPIRED, "that root secret has been replaced")
            changed = self.changed(change := unpack(envelope.message, Change), by)
            if isinstance(change, Granted) and http_key.is_http(by):
                http_key.require_brief(change, record.appended_ms)
            if isinstance(change, Rotated) and keyring:
                is_placed = rotation_in(record, keyring.namespace)
                require(is_placed, Refusal.STALE_CONTROL, "it is not at its offset")
                following(change, keyring)
            elif isinstance(change, Rotated):
                require(change.offset == record.offset, Refusal.STALE_CONTROL)
        except RefusalError as refusal:
            return self.voided(record, refusal)
        if isinstance(change, Halted | Resumed) and changed.halts != self.halts:
            scope, signed = (change.scope, change.name), Signed(record.appended_ms, by.actor)
            changed = replace(changed, halt_changes={**self.halt_changes, scope: signed})
        if isinstance(change, Applied):
            changed = replace(changed, pasts=changed.pasts.dated(record.appended_ms))
        if changed.halts.keys() < self.halts.keys():
            changed = replace(changed, resumed_at=record.offset)
        chain = chained(self.chain, record)
        return replace(changed, offset=record.offset, changed_at=record.offset, chain=chain)

    def voided(self, record: Record, why: RefusalError) -> "Control":
        runs, first = self.void_runs, record.offset
        if runs and runs[-1][1] == self.offset:
            runs, first = runs[:-1], runs[-1][0]
        return replace(
            self,
            offset=record.offset,
            chain=chained(self.chain, record),
            voids=dict(list(self.voids.items())[1 - _VOIDS_KEPT :]) | {record.offset: why},
            void_runs=(*runs, (first, record.offset)),
        )

    def changed(self, change: Change, by: Grant) -> "Control":
        if isinstance(change, Switched):
            if by.actor != ROOT:
                _require_role(by, grants.ADMIN)
                grants.require_unconfined(by)
            require(change.format <= FORMAT, Refusal.UNKNOWN_COMMAND, "that format is newer")
            return replace(self, format=max(self.format, change.format))
        self.require_readable(change)
        if isinstance(change, Away):  # it lends no more than the key has, so any human may
            return replace(self, absences=absences_after(self.absences, change, by, self.grants))
        if isinstance(change, PasskeyEnrolled | PasskeyRemoved):
            return replace(self, passkeys=passkeys_after(self.passkeys, change, by))
        if by.is_human and by.is_confined and self.has_switched:  # an older halt must not vanish
            self._require_within_sessions(change, by)
        match change:
            case Applied():
                _require_role(by, grants.ADMIN)
                return self._applied(change)
            case PolicyStaged() | PolicyPromoted() | PolicyRolledBack():
                _require_role(by, grants.ADMIN)
                return self._rolled(change)
            case VariantStaged() | VariantPromoted() | VariantRolledBack():
                _require_role(by, grants.ADMIN)
                variants = self.variants.get(change.agent, Variants()).after(change)
                return replace(self, variants={**self.variants, change.agent: variants})
            case Backfilled():
                _require_role(by, grants.ADMIN)
                return replace(self, pasts=self.pasts.backfilled(change.prefix, change.since_ms))
            case AgentShadowed(agent=agent):
                _require_role(by, grants.ADMIN)
                others_in = self.shadowed - {agent}
                return replace(self, shadowed=others_in | {agent} if change.shadowed else others_in)
            case Rotated() | WindowClosed() | Vouched() if by.actor != ROOT:
                raise RefusalError(Refusal.ROLE_NOT_GRANTED, "it takes the root secret")
            case Rotated():
                return replace(self, secret=self.secret.after(change))
            case WindowClosed():
                return replace(self, secret=InForce(self.secret.number))
            case Vouched():  # it is for readers, and changes no rule
                return self
            case Granted(key_id=key_id) if http_key.is_http(by):
                http_key.require_visit(change, by, self.grants)
                return replace(self, grants={**self.grants, key_id: grants.checked(change)})
            case Granted() | Revoked() if by.actor != ROOT and not by.has_role(grants.ADMIN):
                raise RefusalError(Refusal.ROLE_NOT_GRANTED, "only a human admin changes grants")
            case Granted(key_id=key_id):
                require(key_id not in self.revoked, Refusal.KEY_REVOKED, key_id)
                return replace(self, grants={**self.grants, key_id: grants.checked(change)})
            case Revoked(key_id=key_id):
                grants.check_key_id(key_id)
                require(key_id in self.grants, Refusal.UNKNOWN_KEY, key_id)
                return replace(self, revoked=self.revoked | {key_id})
            case SignedOut(key_id=key_id):
                is_console = by.actor == ROOT or http_key.is_http(by)
                require(is_console, Refusal.ROLE_NOT_GRANTED, "only the console ends visits")
                count = self.sign_outs.get(key_id, 0) + 1
                return replace(self, sign_outs={**self.sign_outs, key_id: count})
            case Halted(scope=scope, name=name):
                _require_role(by, grants.OPERATOR)
                if change.locked:
                    _require_role(by, grants.ADMIN)
                elif self._is_locked(scope, name):  # halting never fails, and never unlocks
                    return self
                return replace(self, halts={**self.halts, (scope, name): change})
            case Resumed(scope=scope, name=name):
                _require_role(by, grants.OPERATOR)
                require(
                    by.has_role(grants.ADMIN) or not self._is_locked(scope, name),
                    Refusal.ROLE_NOT_GRANTED,
                    "the halt is locked, so only an admin can lift it",
                )
                others = {k: halt for k, halt in self.halts.items() if k != (scope, name)}
                return replace(self, halts=others)
        raise RefusalError(Refusal.UNKNOWN_COMMAND, type(change).__name__)

    def _is_locked(self, scope: str, name: str) -> bool:
        return (scope, name) in self.halts and self.halts[scope, name].locked

    def _require_within_sessions(self, change: Change, by: Grant) -> None:
        """A key that names only some sessions may change the keys of actors who act only there.

        An actor's keys bear on each other, as when a newer one stands in for one that expired.
        """
        if isinstance(change, Granted | Revoked):
            actor = actor_of(change.key_id)
            touched = [grant for grant in self.grants.values() if grant.actor == actor]
            touched += [Grant(change)] if isinstance(change, Granted) else []
            require(
                all(map(by.encloses, touched)),
                Refusal.SESSION_NOT_GRANTED,
                f"{actor} would reach sessions that {by.key_id} does not name",
            )
        else:
            grants.require_unconfined(by)

    def _rolled(self, change: PolicyStaged | PolicyPromoted | PolicyRolledBack) -> "Control":
        applied, rollout = self.applied, self.rollout
        if applied is None:
            raise RefusalError(Refusal.NO_ROLLOUT, "no app is in force; see: remit apply")
        match change:
            case PolicyStaged():
                candidate = self.compiled(change.policy, self.manifest)
                is_new = candidate.version != self.policy.version
                require(is_new, Refusal.INVALID_POLICY, "that policy is already in force")
                return replace(self, rollout=Rollout(candidate, change.percent))
            case PolicyPromoted() if rollout and rollout.candidate.version == change.version:
                promoted = self._applied(structs.replace(applied, policy=rollout.candidate.source))
                return replace(promoted, replaced=applied.policy)
            case PolicyRolledBack() if rollout:
                return replace(self, rollout=None)
            case PolicyRolledBack() if self.replaced is not None:
                return self._applied(structs.replace(applied, policy=self.replaced))
        raise RefusalError(Refusal.NO_ROLLOUT, "there is no such candidate; see: remit rollout")

    def _rollout_under(self, policy: Policy, manifest: Manifest) -> Rollout | None:
        """A rollout outlives an apply, unless that puts its candidate in force."""
        if self.rollout is None or self.rollout.candidate.version == policy.version:
            return None
        try:
            candidate = self.compiled(self.rollout.candidate.source, manifest)
            return replace(self.rollout, candidate=candidate)
        except RefusalError as why:
            advice = "the candidate does not fit these tools; first: remit rollout back"
            raise RefusalError(Refusal.INVALID_POLICY, f"{advice} ({why.detail})") from None

    def _applied(self, change: Applied) -> "Control":
        try:
            manifest = Manifest.of(change, self.manifest)
            policy = self.compiled(change.policy, manifest)
        except (ValueError, TypeError, AttributeError, LookupError, RecursionError) as error:
            raise RefusalError(Refusal.INVALID_POLICY, f"the tools are invalid: {error}") from None
        lineage = self.lineage.after(change)
        return replace(
            self,
            applied=change,
            manifest=manifest,
            policy=policy,
            rollout=self._rollout_under(policy, manifest),
            replaced=self.replaced if policy.version == self.policy.version else None,
            versions=Versions(self.versions.specs, manifest.tools.values()),
            lineage=lineage,
            pasts=self.pasts.after(change, self.lineage, lineage),
            grants=self._grants_after(lineage.followed - self.lineage.followed),
        )

    def _grants_after(self, renames: frozenset[Rename]) -> Mapping[str, Grant]:
        """A key that could call a tool can call it by its new name."""
        tools = sorted((it.new, it.old) for it in renames if it.kind == "tool")

        def widened(grant: Grant) -> Grant:
            more = [new for new, old in tools if grant.may_call(old) and not grant.may_call(new)]
            return Grant(structs.replace(grant.terms, tools=(*grant.terms.tools, *more)))

        return {id: widened(grant) for id, grant in self.grants.items()} if tools else self.grants


def chained(chain: bytes, record: Record) -> bytes:
    """An unsigned record is left out: it is void, and a restore fills gaps with such records."""
    if not record.signature:
        return chain
    place = f"{record.offset} {record.appended_ms}"
    return digest("remit.control-chain", chain, place, record.signature, record.value)


def _require_role(by: Grant, role: str) -> None:
    require(by.is_human, Refusal.ONLY_HUMANS_SUPERVISE)
    require(by.has_role(role), Refusal.ROLE_NOT_GRANTED, f"{by.actor} is not an {role}")
