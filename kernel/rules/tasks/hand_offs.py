"""Handing a child task to another agent, whose handler runs it.

It draws on its ancestors' budgets as any child does. Its calls must be within the grant of each
key that it was handed down by, as well as its own agent's.
"""

from remit.kernel.drafting.draft import Draft, answers
from remit.kernel.rules.shared.access import running_task
from remit.kernel.rules.tasks import handlers, runs, stops
from remit.kernel.state.rows import Task, row_key
from remit.kernel.state.task_rows import extensions_above
from remit.policy import budgets
from remit.schemas import hand_offs as m
from remit.schemas.assignments import TaskSuspended
from remit.schemas.errors import Refusal, require


@answers(m.HandOff)
def hand_off(draft: Draft, command: m.HandOff) -> None:
    parent = running_task(draft, command.task, command.run)
    fingerprint = draft.opened.fingerprint(command.input)
    if child := draft.session.find(Task, row_key(command.agent, command.child)):
        first = child.handed_off
        require(
            first and child.parent == parent.key and first.fingerprint == fingerprint,
            Refusal.KEY_CONFLICT,
            f"{child.agent} already has a task {child.name}, with another input or parent",
        )
        _repeat(draft, parent, child)
        return
    handlers.require_handler(draft, command.agent, accepting=parent.agent)
    runs.require_room_for_child(draft, parent)
    own = budgets.budget_of(draft.control.applied, command.agent)
    allowed = budgets.tightened(own, budgets.inherited(parent.budget))
    draft.emit(
        m.HandedOff(
            agent=command.agent,
            task=command.child,
            parent_agent=parent.agent,
            parent=parent.name,
            parent_run=parent.run,
            grant=draft.by.key_id,
            input=command.input,
            fingerprint=fingerprint,
            budget=budgets.tightened(allowed, command.budget),
        )
    )


def _repeat(draft: Draft, parent: Task, child: Task) -> None:
    if child.is_finished:
        draft.emit(
            m.HandedBack(
                agent=child.agent,
                task=child.name,
                fate=child.ended,
                summary=child.summary or child.last_words,
                verifier=child.verifier,
                evidence=child.evidence,
            )
        )
        return
    stops.require_going(draft, parent)
    # A stop above it may be what it waited for. An extension reaches it by way of its parent.
    is_extended = child.extensions_seen != extensions_above(draft.session, child)
    if is_extended and child.handling == "suspended" and child.is_going:
        draft.emit(TaskSuspended(child.agent, child.name, at_once=True))
