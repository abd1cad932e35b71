"""A task's user: the human on whose behalf its agent acts, and whether that is verified.

An agent can say any name. It is verified only while a key vouches for it: that of a human who
delegated to the task, or the agent's own, if its grant lists the name.
"""

import re
from collections.abc import Iterator

from remit.kernel.drafting.draft import Draft, answers
from remit.kernel.folds.delegation import Delegation
from remit.kernel.rules.shared.access import require_human, require_operator
from remit.kernel.state.rows import Op, Task, row_key
from remit.kernel.state.session import Session
from remit.kernel.state.task_rows import lineage, task_of
from remit.schemas import delegation as m
from remit.schemas.errors import Refusal, RefusalError, require
from remit.schemas.keys import ACTOR, is_same_actor
from remit.schemas.partitions import RESERVED


@answers(m.Delegate)
def delegate(draft: Draft, command: m.Delegate) -> None:
    require_human(draft)
    session, human, agent = draft.session, draft.by.actor, command.agent
    require(not session.name.startswith(RESERVED), Refusal.RESERVED_SESSION)
    require(re.fullmatch(ACTOR, f"agent:{agent}"), Refusal.MALFORMED_COMMAND, "no agent's name")
    task = session.find(Task, key := row_key(agent, command.task))
    if task and task.run:  # or a bystander could make someone else's work their own
        _require_same(task.name, task.on_behalf_of, human)
    elif (earlier := session.find(Delegation, key)) and _stands(draft, earlier):
        _require_same(command.task, earlier.human, human)
    draft.emit(m.Delegated(agent, command.task, human, draft.by.key_id))


@answers(m.Undelegate)
def undelegate(draft: Draft, command: m.Undelegate) -> None:
    require_human(draft)
    agent, task = command.agent, command.task
    delegation = draft.session.find(Delegation, row_key(agent, task))
    if delegation is None:
        raise RefusalError(Refusal.NOT_DELEGATED, f"nobody has delegated to {agent}'s task {task}")
    if delegation.human != draft.by.actor:
        require_operator(draft)
    draft.emit(m.Undelegated(agent, task, draft.by.actor))


def user_of_run(draft: Draft, task: Task) -> str | None:
    """The first name stays, so no run can shed the human whose approval would not count."""
    by, said = draft.by, draft.command.on_behalf_of
    require(
        said is None or (said.startswith("human:") and re.fullmatch(ACTOR, said)),
        Refusal.MALFORMED_COMMAND,
        "on_behalf_of is human:NAME",
    )
    delegator = next((each.human for each in _delegations(draft.session, task)), None)
    user = task.on_behalf_of or delegator or said
    if user and said and (delegator or by.terms.acts_for):  # a wrong name must not pass in silence
        _require_same(task.name, user, said)
    user = user and by.spelling_of(user)
    require(
        by.may_act_for(user),
        Refusal.USER_NOT_GRANTED,
        f"the grant of {by.key_id} does not let it act for {user}",
    )
    return user


def check_user(draft: Draft, op: Op) -> Op:
    """Comes before each question to policy. Returns the operation as it then stands."""
    verified_by = _vouching_key(draft, op, op.on_behalf_of) if op.on_behalf_of else None
    if verified_by != draft.op(op.key).verified_by:
        draft.emit(m.UserChecked(op.key, verified_by))
    return draft.op(op.key)


def _vouching_key(draft: Draft, op: Op, user: str) -> str | None:
    for each in _delegations(draft.session, task_of(draft.session, op.agent, op.task)):
        if is_same_actor(each.human, user) and _stands(draft, each):
            return each.grant
    control = draft.control
    if not all(control.grants[key_id].terms.acts_for for key_id in op.givers):
        return None  # or an agent could have any name verified, by handing its task on
    keys = [] if op.grant in control.revoked else [control.grants[op.grant]]
    if keys and keys[0].has_expired(draft.now_ms):  # an approval may outlast one key
        own = (each for each in control.live_grants(draft.now_ms) if each.actor == op.proposer)
        keys = [it for it in own if not it.is_confined or it.names_session(draft.session.name)]
    listing = (each for each in keys if each.terms.acts_for and each.may_act_for(user))
    return next((each.key_id for each in listing), None)


def _delegations(session: Session, task: Task) -> Iterator[Delegation]:
    """To the task, to its ancestors, and to the assignment that opened one of them."""
    for each in lineage(session, task):
        for name in (each.name, *([each.assigned.name] if each.assigned else [])):
            if delegation := session.find(Delegation, row_key(each.agent, name)):
                yield delegation


def _stands(draft: Draft, delegation: Delegation) -> bool:
    """Whether the same key could delegate now."""
    try:
        return draft.control.grant(delegation.grant, draft.now_ms).supervises(draft.session.name)
    except RefusalError:
        return False


def _require_same(task: str, user: str | None, named: str) -> None:
    require(
        is_same_actor(user, named),
        Refusal.ACTS_FOR_ANOTHER,
        f"task {task} acts for {user or 'nobody'}; {named} needs a task with a new name",
    )
