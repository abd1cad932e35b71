"""A session's decisions as runs, with how each write was ruled on.

A task's tries make one run, since a resumed try goes on where the last one stopped.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from remit.insight.history.replaying import Controls, Moment, Reopened, moments
from remit.insight.runs import Outcome, Run, Status, Step, digest
from remit.insight.suggest.rulings import Ruling
from remit.kernel.rules.operations import policy_requests
from remit.kernel.state.rows import Op
from remit.kernel.state.session import Session
from remit.policy.contracts.cedar_types import Misfit
from remit.schemas import operations as e
from remit.schemas.edits import EditRefused
from remit.schemas.envelopes import Decision, Payload
from remit.schemas.errors import RefusalError
from remit.schemas.provenance import ArtifactRecorded, Cited, OutcomeAttached
from remit.schemas.rollout import IMPORT, ROLLOUT_LABEL, SHADOW, VARIANT_LABEL, RunImported
from remit.schemas.stops import TaskEnded
from remit.schemas.tasks import Journalled, RunStarted, TaskCompleted
from remit.schemas.verdicts import BUILT_IN, VerdictGiven
from remit.schemas.waits import Deferred

_LONGEST_RESULT_BYTES = 8 * 1024
_SETBACKS = ("incident", "rollback")
_OF_A_ROLLOUT = (VARIANT_LABEL, ROLLOUT_LABEL)


@dataclass(slots=True)
class Folded:
    run: Run
    key_id: str | None = None
    keys: list[str] = field(default_factory=list)  # of the steps' operations
    rulings: list[Ruling] = field(default_factory=list)
    """A call that still waits for a human is among them, as `pending`."""
    verified: bool | None = None
    attached: Outcome | None = None


def fold(
    name: str, decisions: Iterable[Decision], controls: Controls, opened: Reopened
) -> list[Folded]:
    folding = _Folding(Session(name), opened)
    for moment in moments(folding.session, decisions, controls):
        folding.see_task(moment)
        if op := folding.session.find(Op, getattr(moment.event, "key", "")):
            folding.see_operation(op, moment)
    return folding.imported + [folding.finished(it) for it in folding.tasks.values()]


class _Folding:
    def __init__(self, session: Session, opened: Reopened) -> None:
        self.session, self._opened = session, opened
        self.tasks: dict[tuple[str, str], Folded] = {}
        self.imported: list[Folded] = []
        self._steps: dict[str, dict[str, Any]] = {}  # what an operation's row does not keep
        self._rulings: dict[str, Ruling] = {}
        self._before_edit: dict[str, Ruling] = {}
        self._setbacks: dict[str, Outcome] = {}
        self._derived: dict[str, tuple[str, ...]] = {}

    def see_task(self, moment: Moment) -> None:
        event = moment.event
        if isinstance(event, RunImported):
            with suppress(RefusalError, msgspec.DecodeError):
                run = msgspec.json.decode(self._opened.plain(event.run), type=Run)
                run_id, key_id = self.session.name.removeprefix(IMPORT), event.run.key_id
                run = replace(run, id=run_id, imported=True, personal=key_id is not None)
                self.imported.append(Folded(run, key_id))
        elif isinstance(event, RunStarted):
            self._start(event, moment.decision)
        elif task := self.tasks.get((getattr(event, "agent", ""), getattr(event, "task", ""))):
            task.run = replace(task.run, **self._news(task, moment))

    def _start(self, event: RunStarted, decision: Decision) -> None:
        run = Run(
            id=digest([self.session.name, event.agent, event.task]),
            name=self.session.name,
            agent=event.agent,
            task=event.task,
            time_ms=decision.now_ms,
            goal=self._text(event.input) or "",
            finished=False,
            personal=event.key_id is not None,
        )
        task = self.tasks.setdefault((event.agent, event.task), Folded(run, event.key_id))
        # A task counts for the variant that it began as, so a rollback hides none of its failures.
        first = (task.run.labels if event.run > 1 else event.labels).items()
        kept = {name: value for name, value in first if name in _OF_A_ROLLOUT}
        news = {name: value for name, value in event.labels.items() if name not in _OF_A_ROLLOUT}
        policy = {"policy": task.run.labels.get("policy", decision.policy_version)}
        task.run = replace(task.run, labels=task.run.labels | news | kept | policy)

    def _news(self, task: Folded, moment: Moment) -> dict[str, Any]:
        run = task.run
        match event := moment.event:
            case e.Proposed(undoes=None, run=number) if number:
                task.keys.append(event.key)
                self._steps[event.key] = {"confidence": event.confidence}
                return {"labels": run.labels | {"policy": moment.decision.policy_version}}
            case Journalled(used=used) if used:
                cost, tokens = (run.cost or 0) + used.money, (run.tokens or 0) + used.tokens
                return {"labels": event.labels | run.labels, "cost": cost, "tokens": tokens}
            case Journalled(name="route") if "route" in event.labels:  # the built-in loop's first
                return {"labels": event.labels | run.labels, "goal": self._goal(event) or run.goal}
            case ArtifactRecorded(kind="derived"):
                self._derived[event.id] = tuple(self._evidence(event.inputs))
            case Journalled():
                return {"labels": event.labels | run.labels}
            # Remit's own check is only that nothing is left open, which is no word on success.
            case VerdictGiven() if event.verifier != BUILT_IN:
                task.verified = event.passed
                return {"outcome": "success" if event.passed else "failure", "finished": True}
            case TaskCompleted():
                return {"answer": self._text(event.summary), "finished": True}
            case TaskEnded():
                return {"outcome": "failure", "finished": True}
            case OutcomeAttached():
                if event.outcome in _SETBACKS:
                    for key in [event.operation] if event.operation else task.keys:
                        self._set_back(key, event.outcome)
                task.attached = event.outcome
        return {}

    def see_operation(self, op: Op, moment: Moment) -> None:
        key, ruling = op.key, self._rulings.get(op.key)
        match event := moment.event:
            case e.Executed() if op.undoes:
                self._set_back(op.undoes, "rollback")
            case _ if key not in self._steps:
                pass
            case Cited():
                self._steps[key]["evidence"] = tuple(self._evidence(event.rests_on))
            case e.DuplicateDetected():
                self._set_back(key, "incident")
            case e.Held() if not ruling or ruling.verdict == "unattended":
                self._rule(op, moment, verdict="pending", rule=event.rule, roles=event.roles)
            case e.Held() if ruling and ruling.verdict in ("pending", "approved"):
                # The facts may have changed, and the answer will be about the new ones.
                self._rule(op, moment, verdict="pending", rule=ruling.rule, roles=ruling.roles)
            case e.Authorised() if not ruling and op.safety != "read":
                self._rule(op, moment, verdict="unattended", rule=event.rule)
            case e.Authorised() | Deferred() if (
                ruling and ruling.verdict == "pending" and op.approvals
            ):
                self._rulings[key] = replace(ruling, verdict="approved")
            case e.Denied() if ruling and ruling.verdict == "unattended" and not op.attempt:
                del self._rulings[key]  # a limit stopped it, or policy did on looking again
            case e.Edited() if ruling and event.is_by_a_human:
                self._before_edit[key] = ruling
                args = self._context(msgspec.structs.replace(op, args=event.args), moment).get(
                    "args"
                )
                self._rulings[key] = replace(ruling, verdict="edited", edited_to=args)
            case EditRefused() if key in self._before_edit:
                self._rulings[key] = self._before_edit[key]
            case e.Rejected() if ruling:
                self._rulings[key] = replace(ruling, verdict="rejected")

    def _context(self, op: Op, moment: Moment) -> dict[str, Any]:
        with suppress(Misfit, RefusalError):
            return policy_requests.question(self.session, op, moment.control, self._opened).context
        return {}

    def _rule(self, op: Op, moment: Moment, **how: Any) -> None:
        context = self._context(op, moment)
        self._rulings[op.key] = Ruling(
            run=self.tasks[op.agent, op.task].run.id,
            key=op.key,
            session=self.session.name,
            time_ms=moment.decision.now_ms,
            tool=op.tool,
            agent=op.agent,
            context=context,
            org=context.get("org") or None,
            user=context.get("user") or None,
            **how,
        )

    def _set_back(self, key: str, how: Outcome) -> None:
        if self._setbacks.get(key) != "incident":
            self._setbacks[key] = how

    def _evidence(self, references: Iterable[str]) -> list[str]:
        """What was decided is no evidence, so a derived artifact stands for its inputs."""
        found = (self._derived.get(it, (self._cited(it),)) for it in references)
        return sorted({it for inputs in found for it in inputs})

    def _goal(self, route: Journalled) -> str | None:
        with suppress(RefusalError, LookupError, TypeError):
            return str(self._opened.value(route.value)["goal"])
        return None

    def _cited(self, reference: str) -> str:
        """An operation's key differs in every session, so it is named by what it returned."""
        if op := self.session.find(Op, reference):
            return f"{op.tool}#{op.result.digest[:4].hex() if op.result else op.status}"
        return reference

    def finished(self, task: Folded) -> Folded:
        ops, run = [self.session.get(Op, key) for key in task.keys], task.run
        steps = tuple(map(self._step, ops))
        # A verifier looks for effects that a shadow was not allowed to have.
        if task.verified is False and any(step.status == "withheld" for step in steps):
            task.verified, run = None, replace(run, outcome="unknown")
        setbacks = {self._setbacks.get(key) for key in task.keys}
        worst: Outcome | None = "incident" if "incident" in setbacks else None
        outcome = worst or task.attached or ("rollback" if "rollback" in setbacks else run.outcome)
        cost = (run.cost or 0) + sum(op.cost for op in ops)
        task.run = replace(run, steps=steps, cost=cost, outcome=outcome)
        has_failed = task.verified is False or task.attached == "failure"
        for key in task.keys:
            if ruling := self._rulings.get(key):
                aftermath: Any = self._setbacks.get(key) or ("failure" if has_failed else None)
                task.rulings.append(replace(ruling, aftermath=aftermath))
        return task

    def _step(self, op: Op) -> Step:
        said = op.result or (op.reason if op.status in ("failed", "bounced") else None)
        is_long = said is not None and said.size > _LONGEST_RESULT_BYTES
        arguments = {}
        with suppress(RefusalError):
            arguments = self._opened.value(op.args)
        return Step(
            op.tool,
            arguments,
            result=None if is_long else self._text(said),
            result_digest=said.digest[:16].hex() if said and is_long else None,
            status=_status_of(op),
            writes=op.safety != "read",
            redactions=op.args.redactions + (said.redactions if said else ()),
            **self._steps[op.key],
        )

    def _text(self, payload: Payload | None) -> str | None:
        with suppress(RefusalError):
            if payload and (value := self._opened.value(payload)) is not None:
                return value if isinstance(value, str) else msgspec.json.encode(value).decode()
        return None


def _status_of(op: Op) -> Status:
    if op.status in ("executed", "failed", "bounced"):
        return "ok" if op.status == "executed" else "refused"
    if not op.is_final:
        return "unanswered"
    return "withheld" if op.rule == SHADOW else "denied"
