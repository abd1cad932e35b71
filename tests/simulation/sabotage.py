"""Ways to take one safeguard out of the production code, for a test's duration."""

import pytest
from msgspec.structs import replace

from remit.apps.signatures import Arguments
from remit.kernel.drafting.draft import ANSWERS
from remit.kernel.folds import proposals, status
from remit.kernel.partition import tail
from remit.kernel.partition.turns import Batch
from remit.kernel.releases import losses
from remit.kernel.rules.operations import (
    arguments,
    authority,
    doubts,
    leases,
    policy_requests,
    reservations,
    settlements,
)
from remit.kernel.rules.shared import dispatch
from remit.kernel.rules.system import past
from remit.kernel.rules.tasks import delegation
from remit.kernel.state.task_rows import task_of
from remit.outbox.lease_ids import LeaseIds
from remit.schemas.delegation import UserChecked
from remit.schemas.errors import Refusal, RefusalError, require
from remit.schemas.intents import Report, ReportProbe, Withdraw
from remit.schemas.keys import Purpose
from remit.storage.blobs import BlobStoreUnavailable
from remit.storage.vault import Vault
from remit.streams.decider import owner, takeover
from remit.streams.decider.audience import Audience
from remit.streams.decider.term import Term
from tests.simulation.run import Violation, simulate

_SEARCHED = 400


def the_claim_check(patch):
    """The decider grants a claim on an operation whose attempt is still running."""

    def lenient(condition, code, detail=""):
        running = detail in ("it is executing", "it is backing off")
        require(condition or (code == Refusal.NOT_CLAIMABLE and running), code, detail)

    patch.setattr(leases, "require", lenient)


def spending_the_claim_id(patch):
    patch.setattr(LeaseIds, "spend", lambda self, claim: self._unspent.get(claim.partition(".")[0]))


def the_settle_wait(patch):
    patch.setattr(doubts, "settled_at", lambda draft, op: op.deadline_ms)


def the_attempt_number(patch):
    """Every report is taken to be about the current attempt."""
    for kind in (Report, ReportProbe):

        def unnumbered(draft, report, rule=ANSWERS[kind]):
            op = draft.op(report.key)
            rule(draft, report if op.safety == "read" else replace(report, attempt=op.attempt))

        patch.setitem(ANSWERS, kind, unnumbered)


def the_key_window(patch):
    def may_resend(draft, op):
        return draft.tool(op).spec.receiver == "idempotent" and not op.escalated

    patch.setattr(doubts, "may_resend", may_resend)


def the_tools_own_reading(patch):
    """A worker runs the tool on what it reads, whatever was judged."""
    load = Arguments.load
    patch.setattr(Arguments, "load", lambda self, data, as_judged=False: load(self, data))


def one_value_for_each_call(patch):
    def as_spelt(draft, op, args):
        return draft.opened.fingerprint(args) in (op.fingerprint, op.first_fingerprint)

    patch.setattr(arguments, "is_same_call", as_spelt)


def the_approvers_key(patch):
    patch.setattr(authority, "drop_lapsed_approvals", lambda draft, op: op)


def the_proposers_key(patch):
    def lenient(op, control, barred=policy_requests.barred):
        verdict = barred(op, control)
        return None if verdict and verdict.rule == "key-revoked" else verdict

    patch.setattr(policy_requests, "barred", lenient)


def verifying_the_user(patch):
    def trusting(draft, op):
        if op.on_behalf_of and not draft.op(op.key).verified_by and draft.control.has_switched:
            draft.emit(UserChecked(op.key, op.grant))
        return draft.op(op.key)

    patch.setattr(delegation, "check_user", trusting)


def the_age_of_facts(patch):
    patch.setattr(dispatch, "needs_fresh_facts", lambda draft, op: False)


def the_fence_on_withdrawals(patch):
    def unfenced(draft, withdrawal, rule=ANSWERS[Withdraw]):
        op = draft.op(withdrawal.key)
        rule(draft, replace(withdrawal, run=task_of(draft.session, op.agent, op.task).run))

    patch.setitem(ANSWERS, Withdraw, unfenced)


def the_guard_on_releases(patch):
    patch.setattr(losses, "losses_of", lambda risks, census: [])


def carrying_a_limits_count(patch):
    """A release that declares its rename applies, and its limit then starts from nothing."""

    def afresh(draft, op, limit, shares_for=reservations.shares_for):
        stored = draft.control.lineage.stored("limit", limit.name)
        holds = shares_for(draft, op, limit)
        return [replace(it, session=it.session.replace(stored, limit.name)) for it in holds]

    patch.setattr(reservations, "shares_for", afresh)


def absent_is_not_erased(patch):
    def hasty(vault, key_id, key=Vault.key):
        try:
            return key(vault, key_id)
        except BlobStoreUnavailable:
            raise RefusalError(Refusal.PAYLOAD_ERASED) from None

    patch.setattr(Vault, "key", hasty)


def the_roll_forward(patch):
    patch.setattr(takeover, "tail_of", lambda *_: [])


def waiting_for_the_append(patch):
    """Each lease leaves as soon as it is decided."""

    def hasty(term, shared, *rest, init=Term.__init__):
        init(term, shared, *rest)

        def turn_and_send(*args, turn=term._partition.turn, **kwargs):
            batch = turn(*args, **kwargs)
            for order, record in zip(batch.ordered, batch.orders, strict=True):
                if order.kind == "grant":
                    shared.hub.send(Batch(ordered=[order], orders=[record]))
            return batch

        term._partition.turn = turn_and_send

    patch.setattr(Term, "__init__", hasty)


def the_place_header(patch):
    """Every aborted decision counts, wherever it lies."""

    def is_signed(record, keyring):
        return keyring.has_signed(Purpose.DECISION, record, keyring.decider)

    patch.setattr(tail, "counts", is_signed)


def catching_up(patch):
    """A caller that comes back hears only what is decided from then on."""

    def afresh(audience, peer, asked, attach=Audience.attach):
        attach(audience, peer, replace(asked, since=None))

    patch.setattr(Audience, "attach", afresh)


def doubting_a_short_log(patch):
    patch.setattr(owner, "SHORT_LOGS_DOUBTED", 0)


def a_bounce_after_success(patch):
    def too_late(draft, op, *why, bounce=settlements._bounce):
        if op.status != "executed":
            bounce(draft, op, *why)

    patch.setattr(settlements, "_bounce", too_late)


def the_clock_before_a_lease(patch):
    """A call that was permitted once never waits again."""

    def hasty(draft, op, lease_id, judgement, stop=leases._stop):
        if judgement.wait and not draft.tool(op).spec.past:
            dispatch.give_lease(draft, op, lease_id, draft.by.actor)
        else:
            stop(draft, op, lease_id, judgement)

    patch.setattr(leases, "_stop", hasty)


def counting_calls_in_flight(patch):
    """A past shows only the calls that are known to have happened."""

    def ended_only(book, others, *rest, figures=past._figures):
        return figures(book, [], *rest)

    patch.setattr(past, "_figures", ended_only)


def waiting_for_open_writes(patch):
    """A saga begins its undos while a write may still land."""

    def never_open(session, op, change, count_open=status.count_open):
        count_open(session, op, change)
        if op.is_the_agents:
            session.update(task_of(session, op.agent, op.task), open_writes=0)

    patch.setattr(proposals, "count_open", never_open)
    patch.setattr(status, "count_open", never_open)


# Each, with a seed that has caught it and the words of the invariant that must then fail.
# If the search for one grows slow, find new seeds with: python -m tests.simulation --sabotage
SAFEGUARDS = {
    the_claim_check: (10, "duplicate effect"),
    spending_the_claim_id: (1, "duplicate effect"),
    the_settle_wait: (258, "duplicate effect"),
    the_attempt_number: (27, "duplicate effect"),
    the_key_window: (95, "duplicate effect"),
    the_tools_own_reading: (0, "policy forbids it"),
    one_value_for_each_call: (0, "another spelling was a conflict"),
    the_approvers_key: (63, "a revoked approver's word"),
    the_proposers_key: (4, "a revoked agent's word"),
    verifying_the_user: (7, "policy forbids it with no approval"),
    the_age_of_facts: (2, "stale facts"),
    the_fence_on_withdrawals: (2, "withdrawn by a fenced run"),
    the_guard_on_releases: (197, "an order was paid twice"),
    carrying_a_limits_count: (110, "an order was paid twice"),
    absent_is_not_erased: (27, "ended for no cause"),
    the_roll_forward: (0, "an answer left, and is not in the committed log"),
    waiting_for_the_append: (73, "a lease left, and is not in the committed log"),
    the_place_header: (24, "two different decisions"),
    catching_up: (0, "a watcher"),
    doubting_a_short_log: (3, "is shorter than"),
    a_bounce_after_success: (25, "the bank said"),
    the_clock_before_a_lease: (0, "leased in the forbidden time"),
    waiting_for_open_writes: (26, "while another was open"),
    counting_calls_in_flight: (163, "too soon after a change of bank"),
}


def seed_that_catches(remove):
    """A change to Remit changes what a seed does, so this searches on from the known one."""
    known, words = SAFEGUARDS[remove]
    with pytest.MonkeyPatch.context() as patch:
        remove(patch)
        for seed in range(known, known + _SEARCHED):
            try:
                simulate(seed)
            except Violation as violation:
                if words in str(violation):
                    return seed
    return None
