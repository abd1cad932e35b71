"""A candidate policy's effect, set apart from what earlier releases have already changed.

Each session is replayed under the candidate. One that another policy judged is replayed under the
policy in force too, and the candidate is compared with that.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from remit.insight.history.replaying import Controls, Reopened
from remit.insight.runs import EVIDENCE_NOT_CAUSE
from remit.insight.whatif.replay import Replayed, differ, replay
from remit.policy.cedar.policy import Judgement, Policy
from remit.policy.contracts.manifest import Manifest
from remit.schemas.envelopes import Decision
from remit.schemas.errors import RefusalError
from remit.schemas.rollout import Effect
from remit.storage.vault import Vault
from remit.text.display import roles_needed

ALGORITHM = "whatif/2"


@dataclass(frozen=True, slots=True)
class ChangedCall:
    session: str
    agent: str
    task: str
    step: str
    key: str
    tool: str
    args: dict[str, Any]
    before: Effect
    before_rule: str
    after: Effect
    after_rule: str
    reason: str
    roles: tuple[str, ...]
    before_needs: str
    needs: str
    """Who must approve it, in words, if it is held."""


@dataclass(frozen=True, slots=True)
class RuleChange:
    """The calls that one rule of the candidate takes from `before` to `after`."""

    rule: str
    before: Effect
    after: Effect
    before_needs: str
    needs: str
    runs: int
    calls: tuple[ChangedCall, ...]


@dataclass(frozen=True, slots=True)
class WhatIf:
    policy_version: str
    sessions: int
    calls: int
    changed_calls: int
    approvals_before: int
    approvals_after: int
    changes: tuple[RuleChange, ...]
    divergences: tuple[ChangedCall, ...]
    """The first changed call of each run. After it, the agent might have done otherwise."""
    under_other_policies: int
    """Calls that another policy judged. For those, `before` is what today's would say."""
    earlier_changes: tuple[RuleChange, ...]
    """What today's policy already changes in those calls, whatever the candidate says."""
    unreadable_sessions: int
    older_sessions: int
    """Left out, since they are past the limit."""
    imported_runs: int = 0
    """Left out, since no policy judged them and they have no facts."""
    algorithm: str = ALGORITHM
    caveat: str = EVIDENCE_NOT_CAUSE


def what_if(
    policy: Policy,
    manifest: Manifest,
    sessions: Iterable[tuple[str, Iterable[Decision]]],
    controls: Controls,
    vault: Vault,
    older_sessions: int = 0,
) -> WhatIf:
    in_force = controls[-1]
    pairs: list[tuple[Replayed, Replayed | None]] = []
    changed: list[ChangedCall] = []
    earlier: list[ChangedCall] = []
    replayed = unreadable = 0
    for name, stored in sessions:
        opened, decisions = Reopened(vault, reveals=True), list(stored)
        today: dict[str, Replayed] = {}
        try:
            calls = replay(name, decisions, policy, manifest, controls, opened)
            if any(it.policy_version != in_force.policy.version for it in calls.values()):
                rules = in_force.policy, in_force.manifest
                today = replay(name, decisions, *rules, controls, opened)
        except RefusalError:  # erased
            unreadable += 1
            continue
        if opened.has_missed:  # policy would take missing facts as a reason to deny
            unreadable += 1
            continue
        replayed += 1
        for key, call in calls.items():
            pairs.append((call, old := today.get(key)))
            if old and old.has_changed:
                earlier.append(_changed(name, old, old.was))
            before = old.now if old and old.has_changed else call.was
            if differ(before, call.now):
                changed.append(_changed(name, call, before))
    return WhatIf(
        policy_version=policy.version,
        sessions=replayed,
        calls=len(pairs),
        changed_calls=len(changed),
        approvals_before=sum(old.is_held if old else call.was_held for call, old in pairs),
        approvals_after=sum(call.is_held for call, _ in pairs),
        changes=_by_rule(changed),
        divergences=_first_of_each_run(changed),
        under_other_policies=sum(it.policy_version != in_force.policy.version for it, _ in pairs),
        earlier_changes=_by_rule(earlier),
        unreadable_sessions=unreadable,
        older_sessions=older_sessions,
    )


def _changed(session: str, call: Replayed, was: Judgement) -> ChangedCall:
    op, now = call.op, call.now
    where = session, op.agent, op.task, op.name, op.key, op.tool, call.args
    needs = (roles_needed(it.roles, it.role_sets) for it in (was, now))
    return ChangedCall(
        *where, was.effect, was.rule, now.effect, now.rule, now.reason, now.roles, *needs
    )


def _first_of_each_run(calls: list[ChangedCall]) -> tuple[ChangedCall, ...]:
    firsts: dict[tuple[str, str, str], ChangedCall] = {}
    for call in calls:
        firsts.setdefault((call.session, call.agent, call.task), call)
    return tuple(firsts.values())


def _by_rule(changed: list[ChangedCall]) -> tuple[RuleChange, ...]:
    groups = defaultdict(list)
    for call in changed:
        groups[call.after_rule, call.before, call.after, call.before_needs, call.needs].append(call)
    return tuple(
        RuleChange(*change, len(_first_of_each_run(calls)), tuple(calls))
        for change, calls in sorted(groups.items(), key=lambda group: (-len(group[1]), group[0]))
    )
