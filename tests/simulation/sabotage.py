"""Ways to take one safeguard out of the production code, for a test's duration."""

from msgspec.structs import replace

from remit.kernel.drafting.draft import ANSWERS
from remit.kernel.rules import doubts
from remit.kernel.rules import leases as claims
from remit.outbox.lease_ids import Claims
from remit.schemas.errors import Refusal, require
from remit.schemas.intents import Report, ReportProbe


def the_claim_check(patch):
    """The decider grants a claim on an operation whose attempt is still running."""

    def lenient(condition, code, detail=""):
        running = detail in ("it is executing", "it is backing off")
        require(condition or (code == Refusal.NOT_CLAIMABLE and running), code, detail)

    patch.setattr(claims, "require", lenient)


def spending_the_claim_id(patch):
    patch.setattr(Claims, "spend", lambda self, claim: self._tickets.get(claim.partition(".")[0]))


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


SAFEGUARDS = (
    the_claim_check,
    spending_the_claim_id,
    the_settle_wait,
    the_attempt_number,
    the_key_window,
)
