"""What a held call asks of humans."""

from remit.kernel.drafting.draft import Draft
from remit.kernel.state.rows import Op
from remit.policy.control.seats import Vacancy
from remit.schemas.routing import Approvers

_ROLES_ALONE = Approvers()


def declared_for(draft: Draft, op: Op) -> Approvers:
    return draft.tool(op).spec.approvers or _ROLES_ALONE


def vacancy_of(draft: Draft, op: Op) -> Vacancy:
    deputies = op.routing.deputies if op.routing else ()
    return Vacancy(draft.session.name, op.roles, deputies, declared_for(draft, op).stand_ins)
