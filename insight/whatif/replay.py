"""Whole sessions again, under a candidate policy, with the kernel's own fold and questions.

The agents' calls stay as recorded. What differs is the session that each call meets: a call that
the candidate denies leaves no notes and spends nothing, and one that it frees spends its cost.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from remit.insight.history.replaying import Controls, Moment, Reopened, moments
from remit.kernel.rules.operations import amounts, notes, policy_requests
from remit.kernel.state.rows import Op, Task, row_key
from remit.kernel.state.session import Session
from remit.policy.cedar.answers import WAITED_TOO_LONG
from remit.policy.cedar.policy import Judgement, Policy
from remit.policy.contracts.manifest import Manifest
from remit.schemas import operations as e
from remit.schemas import payloads
from remit.schemas.envelopes import Decision
from remit.schemas.hashing import Json, canonical
from remit.schemas.waits import Deferred

_PAST_POLICY = ("limit:", "invalid-amount")  # what may deny a call that policy has let through


@dataclass(frozen=True, slots=True)
class Replayed:
    """One call. `was` and `now` are its first judgements that differ, or else its very first."""

    op: Op
    args: dict[str, Any]
    policy_version: str
    was: Judgement
    now: Judgement
    was_held: bool
    is_held: bool

    @property
    def has_changed(self) -> bool:
        return differ(self.was, self.now)


def differ(a: Judgement, b: Judgement) -> bool:
    # A hold that was recorded in format 1 names its roles, but not which are needed together.
    needs_others = a.role_sets and b.role_sets and a.role_sets != b.role_sets
    return (a.effect, a.roles) != (b.effect, b.roles) or bool(needs_others)


def replay(
    name: str,
    decisions: Iterable[Decision],
    policy: Policy,
    tools: Manifest,
    controls: Controls,
    opened: Reopened,
) -> dict[str, Replayed]:
    """Each call by its key. It is refused if the session is erased."""
    known = tools.tools.keys() | controls[-1].manifest.tools.keys()
    it = _Replay(Session(name), policy, tools, opened)
    for moment in moments(it.session, decisions, controls):
        op = it.session.find(Op, getattr(moment.event, "key", ""))
        if op and not op.is_notice and op.tool in known:
            it.see(op, moment)
        elif getattr(moment.event, "untrusted", False):
            it.untrusted = True
    return it.calls


class _Replay:
    def __init__(self, session: Session, policy: Policy, tools: Manifest, opened: Reopened) -> None:
        self.session, self._policy, self._manifest, self._opened = session, policy, tools, opened
        self.calls: dict[str, Replayed] = {}
        self._has_diverged = False
        self._costs: dict[str, int] = {}  # of the calls that the candidate denies or frees
        self._notes: dict[str, Json] = {}
        self.untrusted = False

    def see(self, op: Op, moment: Moment) -> None:
        call = self.calls.get(op.key)
        change = call if call and call.has_changed else None
        match event := moment.event:
            case e.Executed() if not (change and change.now.effect == "deny"):
                self.untrusted |= event.untrusted
                if event.notes:
                    lineage = moment.control.lineage
                    told = lineage.notes_as_stored(self._opened.value(event.notes))
                    self._notes = notes.merged(lineage.notes_gathered(self._notes), told)
            case e.Failed() | e.Withdrawn():
                self._costs.pop(op.key, None)
            case e.Denied() if call and event.rule.startswith(_PAST_POLICY):
                self._deny_too(call, Judgement("deny", event.rule))
            case _ if change:
                pass
            case e.Authorised():
                self._judge(op, moment, Judgement("go", event.rule))
            case e.Held():
                self._judge(
                    op,
                    moment,
                    Judgement("hold", event.rule, roles=event.roles, role_sets=event.role_sets),
                )
            case Deferred():
                self._judge(op, moment, Judgement("hold", event.rule))
            case e.Denied() if event.rule == WAITED_TOO_LONG:
                pass
            case e.Denied() if not event.rule.startswith(_PAST_POLICY):
                self._judge(op, moment, Judgement("deny", event.rule))

    def _deny_too(self, call: Replayed, denial: Judgement) -> None:
        """Limits span sessions and are not replayed, so one that denied is taken to deny again."""
        was, now = (denial if it.effect == "go" else it for it in (call.was, call.now))
        self.calls[call.op.key] = replace(call, was=was, now=now)
        self._costs.pop(call.op.key, None)

    def _judge(self, op: Op, moment: Moment, was: Judgement) -> None:
        args, tool = self._opened.value(op.args), moment.control.versions[op.tool_version]
        now = was  # one that was barred before its facts were fetched never reached policy
        if op.facts or not tool.spec.facts_schema:
            control = replace(
                moment.control, policy=self._policy, manifest=self._manifest, rollout=None
            )
            now = policy_requests.judgement_on(self._as_it_would_be(), op, control, self._opened)
        cost = amounts.cost_of(tool, op, self._opened) if now.effect == "go" else 0
        if cost > op.cost and op.is_the_agents and not self._affords(op, cost):
            now = Judgement("hold", "budget:money", "It costs more than its task has left.")
        held = bool(was.roles), now.effect == "hold" and not now.wait
        call = Replayed(op, args, moment.decision.policy_version, was, now, *held)
        first = self.calls.setdefault(op.key, call)
        if not call.has_changed:
            return
        self.calls[op.key], self._has_diverged = replace(first, args=args, was=was, now=now), True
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
        if not self._has_diverged:
            return self.session
        session = self.session.fork()
        session.update(
            session.head,
            notes=payloads.wrap(canonical(self._notes)),
            spent=session.head.spent + self._overspent(),
            untrusted=self.untrusted,
        )
        return session
