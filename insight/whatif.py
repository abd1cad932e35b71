"""Whole sessions again, under a candidate policy, with the kernel's own fold and questions.

The agents' calls stay as recorded. What differs is the session that each call meets: a call that
the candidate denies leaves no notes and spends nothing, and one that it frees spends its cost.
"""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from remit.insight.history.replaying import Controls, Moment, Reopened, moments
from remit.insight.runs import EVIDENCE_NOT_CAUSE
from remit.kernel.rules.operations import notes, policy_requests
from remit.kernel.state.rows import Op, Task, row_key
from remit.kernel.state.session import Session
from remit.policy.cedar.policy import Judgement, Policy
from remit.policy.contracts.manifest import Manifest
from remit.schemas import operations as e
from remit.schemas import payloads
from remit.schemas.envelopes import Decision
from remit.schemas.errors import RefusalError
from remit.schemas.hashing import Json, canonical
from remit.schemas.rollout import Effect
from remit.storage.vault import Vault

ALGORITHM = "whatif/1"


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


@dataclass(frozen=True, slots=True)
class RuleChange:
    """The calls that one rule of the candidate takes from `before` to `after`."""

    rule: str
    before: Effect
    after: Effect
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
    """Calls that a policy other than today's judged, which may differ for that reason alone."""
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
    firsts: list[tuple[Effect, Effect, str]] = []
    changed: list[ChangedCall] = []
    replayed = unreadable = 0
    known = manifest.tools.keys() | controls[-1].manifest.tools.keys()
    for name, decisions in sessions:
        opened, is_whole = Reopened(vault), False
        replay = _Replay(Session(name), policy, manifest, opened)
        with suppress(RefusalError):  # erased, or a blob is missing
            for moment in moments(replay.session, decisions, controls):
                op = replay.session.find(Op, getattr(moment.event, "key", ""))
                if op and not op.is_notice and op.tool in known:
                    replay.see(op, moment)
                elif getattr(moment.event, "untrusted", False):
                    replay.untrusted = True
            is_whole = not opened.has_missed  # policy takes missing facts as a reason to deny
        if not is_whole:
            unreadable += 1
            continue
        replayed += 1
        firsts += replay.firsts.values()
        changed += replay.changed.values()
    return WhatIf(
        policy.version,
        replayed,
        len(firsts),
        len(changed),
        sum(before == "hold" for before, _, _ in firsts),
        sum(after == "hold" for _, after, _ in firsts),
        _by_rule(changed),
        _first_of_each_run(changed),
        sum(version != controls[-1].policy.version for _, _, version in firsts),
        unreadable,
        older_sessions,
    )


def _first_of_each_run(calls: list[ChangedCall]) -> tuple[ChangedCall, ...]:
    firsts: dict[tuple[str, str, str], ChangedCall] = {}
    for call in calls:
        firsts.setdefault((call.session, call.agent, call.task), call)
    return tuple(firsts.values())


def _by_rule(changed: list[ChangedCall]) -> tuple[RuleChange, ...]:
    groups = defaultdict(list)
    for call in changed:
        groups[call.after_rule, call.before, call.after].append(call)
    return tuple(
        RuleChange(*change, len(_first_of_each_run(calls)), tuple(calls))
        for change, calls in sorted(groups.items(), key=lambda group: (-len(group[1]), group[0]))
    )


class _Replay:
    def __init__(self, session: Session, policy: Policy, tools: Manifest, opened: Reopened) -> None:
        self.session, self._policy, self._manifest, self._opened = session, policy, tools, opened
        self.firsts: dict[str, tuple[Effect, Effect, str]] = {}
        self.changed: dict[str, ChangedCall] = {}
        self._costs: dict[str, int] = {}  # of the calls that the candidate denies or frees
        self._notes: dict[str, Json] = {}
        self.untrusted = False

    def see(self, op: Op, moment: Moment) -> None:
        change = self.changed.get(op.key)
        match event := moment.event:
            case e.Executed() if not (change and change.after == "deny"):
                self.untrusted |= event.untrusted
                if event.notes:
                    lineage = moment.control.lineage
                    told = lineage.notes_as_stored(self._opened.value(event.notes))
                    self._notes = notes.merged(lineage.notes_gathered(self._notes), told)
            case e.Failed() | e.Withdrawn():
                self._costs.pop(op.key, None)
            case _ if change:
                pass
            case e.Authorised():
                self._judge(op, moment, Judgement("go", event.rule))
            case e.Held():
                self._judge(op, moment, Judgement("hold", event.rule, roles=event.roles))
            case e.Denied() if not event.rule.startswith(("limit:", "invalid-amount")):
                self._judge(op, moment, Judgement("deny", event.rule))

    def _judge(self, op: Op, moment: Moment, was: Judgement) -> None:
        args, tool = self._opened.value(op.args), moment.control.versions[op.tool_version]
        now = was  # one that was barred before its facts were fetched never reached policy
        if op.facts or not tool.spec.facts_schema:
            control = replace(
                moment.control, policy=self._policy, manifest=self._manifest, rollout=None
            )
            now = policy_requests.judgement_on(self._as_it_would_be(), op, control, self._opened)
        cost = policy_requests.cost_of(tool, op, self._opened) if now.effect == "go" else 0
        if cost > op.cost and op.is_the_agents and not self._affords(op, cost):
            now = Judgement("hold", "budget:money", "It costs more than its task has left.")
        self.firsts.setdefault(op.key, (was.effect, now.effect, moment.decision.policy_version))
        if (was.effect, was.roles) == (now.effect, now.roles):
            return
        where = (self.session.name, op.agent, op.task, op.name, op.key, op.tool)
        self.changed[op.key] = ChangedCall(
            *where, args, was.effect, was.rule, now.effect, now.rule, now.reason, now.roles
        )
        if now.effect != "hold":  # a call that is now held is taken to end as it did
            self._costs[op.key] = cost

    def _overspent(self, task: Task | None = None) -> int:
        ops = ((self.session.get(Op, key), cost) for key, cost in self._costs.items())
        return sum(
            cost - op.cost
            for op, cost in ops
            if task is None or (op.agent, op.task) == (task.agent, task.name)
        )

    def _affords(self, op: Op, cost: int) -> bool:
        task = self.session.get(Task, row_key(op.agent, op.task))
        spent = task.spent.money + self._overspent(task)
        return task.budget.money is None or spent + cost - op.cost <= task.budget.money

    def _as_it_would_be(self) -> Session:
        if not self.changed:
            return self.session
        session = self.session.fork()
        session.update(
            session.head,
            notes=payloads.wrap(canonical(self._notes)),
            spent=session.head.spent + self._overspent(),
            untrusted=self.untrusted,
        )
        return session
