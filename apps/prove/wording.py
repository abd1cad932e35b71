"""Findings in plain words, for the command line, the console and errors. They are not escaped."""

from datetime import UTC, datetime

from remit.apps.prove.changes import Loosening
from remit.apps.prove.exposure import Amount, Exposure
from remit.apps.prove.promises import Proof
from remit.apps.prove.replay import Example
from remit.apps.prove.totals import Bound
from remit.policy.cedar.forecasts import in_cedar
from remit.schemas.hashing import Json
from remit.text.display import literal

ASSUMED = (
    "An agent may hold any key, choose any arguments, split a payment and open any number of "
    "sessions. Facts, notes and the past may be anything that their declared types allow."
)
NO_LOOSER = "Proved: it lets no call go that the policy in force would hold or deny."

_FATES = {"hold": "held", "deny": "denied"}


def call_of(it: Example) -> str:
    """Circumstances that are the same in a new session are left out."""
    approvals = " and ".join(it.approvals)
    moment = it.now_ms is not None and datetime.fromtimestamp(it.now_ms // 1000, UTC)
    circumstances = [
        it.actor.partition(":")[2] != "any" and f"by {it.actor}",
        it.session != "any" and f"in session {literal(it.session)}",
        approvals and f"approved by {approvals}",
        it.approved_without_passkey and "with no passkey",
        it.edited and "edited by a human",
        it.facts and f"with facts {_pairs(it.facts)}",
        it.notes and f"with notes {_pairs(it.notes)}",
        *(f"with {past.count:,} in the past {name}" for name, past in it.past.items()),
        *(f"while the past {name} is unknown" for name in it.unknown_pasts),
        it.forecast and f"with the forecast {_pairs(in_cedar(it.forecast))}",
        it.untrusted and "after untrusted content",
        it.spent and f"after spending {it.spent:,}",
        it.repeats and f"after {it.repeats:,} like it",
        it.org and f"in organisation {literal(it.org)}",
        it.user and f"for {'verified' if it.user_verified else 'unverified'} {literal(it.user)}",
        moment and f"on {moment:%a %Y-%m-%d %H:%M} UTC",
    ]
    return ", ".join([f"{it.tool}({_pairs(it.args)})", *(str(c) for c in circumstances if c)])


def _pairs(values: dict[str, Json]) -> str:
    return ", ".join(f"{name}={literal(value)}" for name, value in values.items())


def told_in_full(found: list[Exposure]) -> list[Exposure]:
    """All but the reads that any agent can make, which have no amounts. The safest come last."""
    named = {it.tool for it in found if it.agent}
    told = (it for it in found if it.amounts or it.alone != "yes" or it.tool in named)
    return sorted(told, key=lambda it: it.alone == "never")


def reads_in(found: list[Exposure]) -> str:
    told = {it.tool for it in told_in_full(found)}
    reads = ", ".join(it.tool for it in found if it.tool not in told)
    return reads and f"These reads can go with no human: {reads}."


def heading_of(it: Exposure, among: list[Exposure]) -> str:
    is_rest = any(other.tool == it.tool and other.agent for other in among)
    who = f"agent {it.agent}" if it.agent else "any other agent" if is_rest else "any agent"
    return f"{it.tool}, by {who}"


def fate_of(it: Exposure) -> str:
    if it.alone == "yes":
        return (
            f"Can go with no human, by {'rules' if it.rules[1:] else 'rule'} {', '.join(it.rules)}."
        )
    return "Proved: never goes with no human." if it.alone == "never" else f"Not proved: {it.why}."


def bounds_of(it: Amount) -> list[tuple[str, str, Bound]]:
    """Each span, and the most in it."""
    spans = {"a call": it.call, "a task": it.task, "a day": it.day}
    shown = ((span, bound) for span, bound in spans.items() if it.field or bound is not it.call)
    return [(f"in {span}", _most(it, bound), bound) for span, bound in shown]


def _most(amount: Amount, it: Bound) -> str:
    if it.most is None:
        return it.finding
    part = amount.unit.part.removesuffix("s" * (it.most == 1)) if amount.field else ""
    return f"at most {amount.unit.show(it.most)} {part}".rstrip()


def proof_of(it: Proof) -> str:
    if it.example:
        return f"Rule {it.example.rule} lets this go: {call_of(it.example)}"
    return it.why


def loosening_of(it: Loosening) -> str:
    if not it.example:
        return f"Not proved for {it.tool}: {it.why}."
    was = f"is {_FATES[it.was[0]]} by {it.was[1]} today" if it.was else "is of a new tool"
    return f"Rule {it.example.rule} would let this go, which {was}: {call_of(it.example)}"
