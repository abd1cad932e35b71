"""Every check of a deployment. It needs no key and, but for the probe, only reads."""

import asyncio
from collections.abc import Sequence
from typing import Any

from confluent_kafka import KafkaException
from redis import RedisError, ResponseError

from remit.infra.control_checks import check_control
from remit.infra.route_checks import check_routes
from remit.infra.startup_checks import prove
from remit.kernel.partition.ports import wall_clock
from remit.projections.engine.builds import open_builds
from remit.projections.inbox import Kind
from remit.projections.queries.status import ViewStatus
from remit.projections.queries.views import InboxItem, ViewBehind, Views
from remit.schemas.errors import RemitError
from remit.streams.checks import log_health, topic_settings
from remit.streams.checks.brokers import check_brokers
from remit.streams.checks.deciders import check_deciders
from remit.streams.checks.findings import Finding, or_else
from remit.streams.checks.probe import probe
from remit.streams.kafka.partition_count import Misshapen
from remit.streams.settings import Settings

_MINUTE_MS = 60_000
_LOOKED_AT = 200  # inbox items of each kind, oldest first
_NAMED = 3
# For each kind of inbox item: after how long it is stuck, what that is called, and what to do.
_STUCK: dict[Kind, tuple[int, str, str]] = {
    "ambiguous": (10 * _MINUTE_MS, "Of unknown fate", "Check the receiver, then: remit resolve"),
    "escalated": (0, "Given up on", "Start a worker, undo or dismiss. See which: remit inbox"),
    "duplicate": (0, "Landed twice", "Reverse the extra effect, then: remit resolve --dismiss"),
    "overdue": (0, "Accepted, and not confirmed", "Ask the receiver, then: remit resolve"),
    "bounced": (0, "Bounced after success", "Make it good, then: remit resolve --dismiss"),
    "pending": (1440 * _MINUTE_MS, "Unapproved for over a day", "Decide them: remit inbox"),
    "stopped": (1440 * _MINUTE_MS, "Stopped for over a day", "Extend or end them: remit resolve"),
}


async def examine(settings: Settings, *, probing: bool = False) -> list[Finding]:
    """A check that cannot be made is a finding too."""
    probed: list[Finding] = []  # first, since it needs no namespace
    try:
        probed = await asyncio.to_thread(probe, settings) if probing else []
        findings = await asyncio.to_thread(_kafka, settings, probed)
        findings += await check_routes(settings)
    except Misshapen as error:
        return [*probed, Finding("partitions", "fail", str(error))]
    except RemitError as error:
        return [*probed, Finding("kafka", "fail", str(error))]
    except KafkaException as error:
        what = f"Cannot read the events topic: {error.args[0].str()}"
        return [*probed, Finding("kafka", "fail", what, "Give this Kafka user an operator's ACLs.")]
    try:
        findings += await asyncio.to_thread(_redis, settings)
        findings += await asyncio.to_thread(_outlived, settings) or await _views(settings)
    except (RemitError, RedisError) as error:
        findings.append(Finding("redis", "fail", str(error)))
    return findings


def _kafka(settings: Settings, probed: list[Finding]) -> list[Finding]:
    survey = topic_settings.survey(settings)
    spans = log_health.spans(settings, survey.partitions)
    findings = topic_settings.judge(survey, settings)
    if lost := list(log_health.lost_beginnings(settings, spans)):
        findings = lost + [each for each in findings if each[:2] != ("retention", "ok")]
    if survey.transactions is None:
        what = f"{topic_settings.TRANSACTION_LOG} is yet to be made, or this user may not see it."
        findings.append(Finding("replication", "skip", what))
    findings += probed + check_brokers(settings, is_probed={it.level for it in probed} == {"ok"})
    shape = f"{survey.partitions} each for commands, events and outbox, as it began."
    findings.append(Finding("partitions", "ok", shape))
    findings += log_health.clocks(list(log_health.newest(settings, spans)), wall_clock())
    findings += check_deciders(settings, survey.partitions, wall_clock())
    return [*findings, *prove(settings), *check_control(settings)]


def _redis(settings: Settings) -> list[Finding]:
    with open_builds(settings) as builds:
        try:
            info = builds.redis.info()  # hosted servers often forbid CONFIG
        except ResponseError:
            return [Finding("eviction", "skip", "This Redis user may not run INFO.")]
    if info.get("role") == "slave":
        what, mend = (
            "Redis is a replica, which no projector can write.",
            "Give projectors the primary.",
        )
        return [Finding("redis", "warn", what, mend), eviction(info)]
    return [eviction(info)]


def _outlived(settings: Settings) -> list[Finding]:
    """Views of a topic that was deleted look live until a projector drops them."""
    with open_builds(settings) as builds:
        logs = {build.log for slots in builds.all().values() for build in slots.values()}
        if logs <= {builds.log}:
            return []
    what = "Redis holds views of an earlier events topic."
    return [Finding("views", "fail", what, "Start a projector, or run: remit rebuild --app APP")]


def eviction(memory: dict[str, Any]) -> Finding:
    policy = memory.get("maxmemory_policy", "noeviction")
    if not policy.startswith("allkeys"):  # rows never expire, so volatile-* leaves them alone
        return Finding("eviction", "ok", f"Redis evicts no rows ({policy}).")
    return Finding(
        "eviction",
        "fail" if memory.get("maxmemory") else "warn",
        f"When it is full, Redis evicts any key ({policy}), and views lose rows unnoticed.",
        "Set noeviction, in redis.conf too. If it has ever been full, run: remit rebuild",
        "redis-cli config set maxmemory-policy noeviction",
    )


async def _views(settings: Settings) -> list[Finding]:
    async with Views(settings) as views:
        ailing = [each for view in await views.status() if (each := _ailment(view))]
        findings = or_else(_together(ailing), "views", "Every view is live.")
        try:
            pages = [await views.inbox(kind=kind, limit=_LOOKED_AT) for kind in _STUCK]
        except ViewBehind:
            return [*findings, Finding("operations", "skip", "The inbox view is not built.")]
    return findings + stuck([item for page in pages for item in page.items], wall_clock())


def _ailment(view: ViewStatus) -> Finding | None:
    if view.active and view.active.stops:
        what = f"The view {view.name} has stopped at {view.active.stops[0]}"
        return Finding("views", "fail", what, "Mend the fold, and restart the projectors.")
    if view.state == "live":
        return None
    mend = "Start a projector, or wait for it: remit serve APP --role projector"
    return Finding("views", "warn", f"{view.name} is {view.state}", mend)


def _together(ailing: list[Finding]) -> list[Finding]:
    """Views that are behind have one cause, so they get one finding."""
    late = [each for each in ailing if each.level == "warn"]
    what = f"Not live: {', '.join(each.found for each in late)}."
    stopped = [each for each in ailing if each.level == "fail"]
    return stopped + [each._replace(found=what) for each in late[:1]]


def stuck(items: Sequence[InboxItem], now_ms: int) -> list[Finding]:
    findings = []
    for kind, (after_ms, called, mend) in _STUCK.items():
        is_incident = kind not in ("pending", "stopped")
        late = [
            item
            for item in items
            if item.kind == kind
            and (now_ms - item.since_ms >= after_ms or (is_incident and item.cause))
        ]
        if late:
            named = ", ".join(f"{item.key[:8]} ({item.session})" for item in late[:_NAMED])
            at_least = "at least " * (len(late) == _LOOKED_AT)
            more = f", and {at_least}{len(late) - _NAMED} more" * (len(late) > _NAMED)
            what = f"{called}: {named}{more}."
            findings.append(Finding("operations", "fail" if is_incident else "warn", what, mend))
    return or_else(findings, "operations", "None is stuck.")
