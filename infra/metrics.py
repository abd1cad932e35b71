"""Prometheus metrics. Gauges are read when they are scraped, so they cost writes nothing."""

import asyncio
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client import generate_latest as exposed
from prometheus_client.core import GaugeMetricFamily, Metric

from remit.kernel.partition.ports import wall_clock
from remit.projections.inbox import Kind
from remit.projections.queries.views import Views
from remit.schemas.errors import RemitError
from remit.streams import log
from remit.streams.decider.service import Decider
from remit.streams.settings import Settings

_BUCKETS_S = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)


class Timings:
    """The write path's meter."""

    def __init__(self) -> None:
        self._registry = own = CollectorRegistry()
        ProcessCollector(registry=own)

        def histogram(name: str, meaning: str, *labels: str) -> Histogram:
            return Histogram(name, meaning, labels, buckets=_BUCKETS_S, registry=own)

        self._decisions = Counter("remit_decisions", "Decisions made.", registry=own)
        self._restarts = Counter("remit_takeovers_retried", "Owners' fresh starts.", registry=own)
        self._commits = histogram("remit_commit_seconds", "Commits to Kafka.")
        self._waits = histogram("remit_decision_seconds", "From a command to its append.")
        self._attempts = histogram("remit_attempt_seconds", "Calls of tools.", "tool", "outcome")

    def committed(self, took_s: float) -> None:
        self._commits.observe(took_s)

    def decided(self, decisions: int, longest_wait_s: float | None) -> None:
        self._decisions.inc(decisions)
        if longest_wait_s is not None:
            self._waits.observe(max(longest_wait_s, 0))

    def started_over(self) -> None:
        self._restarts.inc()

    def attempted(self, tool: str, outcome: str, took_s: float) -> None:
        self._attempts.labels(tool, outcome).observe(took_s)

    def page(self, gauges: list[Metric]) -> bytes:
        return exposed(self._registry) + exposed(_Read(gauges))


class _Read:
    def __init__(self, gauges: list[Metric]) -> None:
        self._gauges = gauges

    def collect(self) -> Iterable[Metric]:
        return self._gauges


def gauge(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(name, meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], float(value))
    return family


def blob_store_gauge(*, is_up: bool) -> Metric:
    return GaugeMetricFamily("remit_blob_store_up", "1 if its mark can be read.", float(is_up))


def partition_gauges(decider: Decider) -> list[Metric]:
    owners = {str(number): owner for number, owner in decider.owners.copy().items()}
    serving = {number: owner.term is not None for number, owner in owners.items()}
    stopped = {number: owner.failure is not None for number, owner in owners.items()}
    return [
        GaugeMetricFamily("remit_partitions", "How many the namespace has.", decider.partitions),
        gauge("remit_partition_serving", "1 while it is decided here.", "partition", serving),
        gauge("remit_partition_stopped", "1 if its ledger is broken.", "partition", stopped),
    ]


def disk_gauges(decider: Decider) -> list[Metric]:
    if (free_bytes := decider.free_bytes) is None:
        return []
    return [GaugeMetricFamily("remit_disk_free_bytes", "Room in REMIT_HOME.", free_bytes)]


async def lag_gauges(decider: Decider, settings: Settings) -> list[Metric]:
    owners = decider.owners.copy()
    ends = await asyncio.to_thread(log.ends, settings, "commands", list(owners))
    lags = {
        str(number): lag
        for number, owner in owners.items()
        if (lag := owner.lag(ends[number])) is not None
    }
    return [gauge("remit_command_lag", "Commands not yet decided.", "partition", lags)]


async def view_gauges(views: Views) -> list[Metric]:
    statuses = await views.status()
    lags = {view.name: view.active.lag for view in statuses if view.active}
    live = {view.name: view.state == "live" for view in statuses}
    gauges = [
        gauge("remit_view_lag", "Offsets not yet folded.", "view", lags),
        gauge("remit_view_live", "0 if it is stopped, unfed or being built.", "view", live),
    ]
    with suppress(RemitError):  # while the inbox is being built, a zero would be a lie
        pages = {kind: await views.inbox(kind=kind, limit=1) for kind in get_args(Kind)}
        now_ms = wall_clock()
        counts = {kind: page.total for kind, page in pages.items()}
        ages = {
            kind: max(now_ms - page.items[0].since_ms, 0) / 1000 if page.items else 0
            for kind, page in pages.items()
        }
        gauges += [
            gauge("remit_inbox_items", "What waits for a human or a probe.", "kind", counts),
            gauge("remit_inbox_oldest_seconds", "How long the oldest has waited.", "kind", ages),
        ]
    return gauges
