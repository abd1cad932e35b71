"""What policy is shown of the past, and what becomes of a call while some of that is unknown."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from remit.kernel.folds.past import EXACT
from remit.kernel.rules.operations import stakes
from remit.kernel.state.past_rows import Consultation
from remit.kernel.state.rows import Op
from remit.kernel.state.session import Session
from remit.policy.cedar.policy import SUPERVISOR, Judgement, Policy
from remit.policy.contracts.past import sums_decimals
from remit.policy.control.state import Control
from remit.schemas.hashing import Json
from remit.schemas.past import Figures, Stake

PAST_UNKNOWN = "past-unknown"

_EPOCH = datetime.fromtimestamp(0, UTC)


def in_cedar(session: Session, op: Op, control: Control) -> Json:
    shown = past_of(session, op, control)
    return shown and control.manifest.past[op.tool].convert(shown)


def past_of(session: Session, op: Op, control: Control) -> dict[str, Json]:
    """As JSON. One that was not read, as when a release came in between, is unknown."""
    if not (declared := stakes.read_by(control, op)):
        return {}
    readings = row.readings if (row := session.find(Consultation, op.key)) else ()
    read, shown = {stake.name: (stake, figures) for stake, figures in readings}, {}
    for past in declared:
        stake, figures = read.get(past.name, (Stake(session=""), Figures()))
        kept, last_ms = control.pasts.kept.get(past.name), figures.last_ms
        is_read = kept and stake.session.startswith(kept.prefix)
        is_whole = kept and kept.is_known(past.within_ms, session.stamp.now_ms)
        number = str if sums_decimals(past, control.manifest.tools) else _whole
        shown[past.name] = {
            "known": bool(is_read and is_whole and stake.within_ms == past.within_ms),
            "count": figures.count,
            "in_flight": figures.in_flight,
            "last": last_ms and (_EPOCH + timedelta(milliseconds=last_ms)).isoformat(),
            "sum": number(figures.sum),
            "sum_with_this": number(f"{EXACT.add(Decimal(figures.sum), Decimal(stake.amount)):f}"),
        }
    return shown


def _whole(amount: str) -> int:
    """Rounded up, since the field may once have been a decimal."""
    return int(Decimal(amount).to_integral_value("ROUND_CEILING"))


def unless_unknown(
    judgement: Judgement, policy: Policy, session: Session, op: Op, control: Control
) -> Judgement:
    """A policy that never asks whether a past is `known` would take an unknown one for empty."""
    unknown = [
        name
        for name, it in past_of(session, op, control).items()
        if not (it["known"] or ("past", name, "known") in policy.paths)
    ]
    if not unknown or any(approval.role == SUPERVISOR for approval in op.approvals):
        return judgement
    reason = (
        f"Remit does not know all of the past {unknown[0]}, so check it yourself. "
        "An admin can fill it in: remit backfill"
    )
    if judgement.effect == "go":
        return Judgement("hold", PAST_UNKNOWN, reason, (SUPERVISOR,), judgement.work)
    if judgement.effect == "hold":
        return replace(judgement, reason=f"{judgement.reason} {reason}".strip())
    return judgement
