"""A child task that is another agent's."""

from remit.kernel.evolve import folds
from remit.kernel.folds.handler_runs import schedule_handler
from remit.kernel.folds.tasks import adopt
from remit.kernel.state.rows import Task, row_key
from remit.kernel.state.session import Session
from remit.kernel.state.task_rows import task_of
from remit.schemas.hand_offs import HandedOff


@folds(HandedOff)
def _handed_off(session: Session, event: HandedOff) -> None:
    parent = task_of(session, event.parent_agent, event.parent)
    child = Task(
        key=row_key(event.agent, event.task),
        agent=event.agent,
        name=event.task,
        on_behalf_of=parent.on_behalf_of,
        budget=event.budget,
        handed_off=event,
    )
    child = adopt(session, parent, child)
    schedule_handler(session, session.update(child, givers=(*parent.givers, event.grant)))
