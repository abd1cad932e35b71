"""Commands to a partition itself, and questions that change nothing."""

from remit.kernel.drafting.draft import Draft, answers
from remit.kernel.folds.breakers import breakers
from remit.kernel.rules.shared.access import (
    require_agent,
    require_decider,
    require_human,
    require_worker,
)
from remit.schemas import partitions as m
from remit.schemas.errors import Refusal, require
from remit.schemas.formats import FollowSwitch, PartitionSwitched

MAX_DETAIL_CHARS = 10_000
MAX_TRIPPED = 256  # a trip is only news, so any more go unrecorded


def require_partition(draft: Draft) -> None:
    require(draft.session.name.startswith(m.PARTITION), Refusal.MALFORMED_COMMAND, "wrong session")


@answers(m.Sync)
def sync(draft: Draft, command: m.Sync) -> None:
    require_partition(draft)
    offset = command.control_offset
    require(offset <= draft.control.offset, Refusal.STALE_CONTROL, "no such record has been read")
    void = draft.control.voids.get(offset)
    detail = void.detail[:MAX_DETAIL_CHARS] if void else None
    draft.emit(m.Synced(offset, void.code if void else None, detail))


@answers(m.Greet)
def greet(draft: Draft, _: m.Greet) -> None:
    require_worker(draft)
    require_partition(draft)
    for tool, circuit in breakers(draft.session).tripped:  # they were the last worker's
        draft.emit(m.BreakerMoved(tool, circuit, tripped=False))


@answers(m.ReportBreaker)
def report_breaker(draft: Draft, report: m.ReportBreaker) -> None:
    require_worker(draft)
    require_partition(draft)
    tripped = breakers(draft.session).tripped
    is_news = report.tripped != ((report.tool, report.circuit) in tripped)
    if is_news and not (report.tripped and len(tripped) >= MAX_TRIPPED):
        draft.emit(m.BreakerMoved(report.tool, report.circuit, report.tripped))


@answers(m.Offer)
def offer(draft: Draft, command: m.Offer) -> None:
    require_worker(draft)
    require_partition(draft)
    if not command.count:
        draft.decline(command.claims)


@answers(m.Describe)
def describe(draft: Draft, _: m.Describe) -> None:
    if draft.by.is_agent:
        require_agent(draft)
    elif draft.by.is_human:
        require_human(draft)
    has_personal = any(spec.has_personal for spec in draft.control.versions.specs)
    draft.emit(m.Described(draft.session.head.key_id, has_personal))


@answers(FollowSwitch)
def follow_switch(draft: Draft, _: FollowSwitch) -> None:
    """Each partition records the switch, so that no older decider takes it over afterwards."""
    require_decider(draft)
    draft.emit(PartitionSwitched(draft.control.format))
