"""What the two ends of the log show: decisions that were deleted, and clocks that disagree."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress

from remit.kernel.timing import CLOCK_SKEW_MS
from remit.schemas.codec import decode
from remit.schemas.envelopes import Decision
from remit.schemas.errors import RefusalError
from remit.schemas.keys import DECIDER
from remit.storage.archive import ArchiveDamaged
from remit.storage.blobs import BlobStoreUnavailable
from remit.streams import log
from remit.streams.checks.findings import Finding, or_else
from remit.streams.kafka import clients
from remit.streams.settings import Settings

SAMPLE_OFFSETS = 500  # from each partition
RECENT_MS = 600_000
_ENOUGH_COMMANDS = 3  # one slow command is no sign of a slow clock
_SYNC = f"Run NTP on every machine. Deadlines allow for {CLOCK_SKEW_MS:,} ms between any two."

Spans = dict[int, tuple[int, int]]


def spans(settings: Settings, partitions: int) -> Spans:
    """Where each partition of the events topic begins and ends."""
    topic = settings.topic("events")
    with closing(clients.consumer(settings)) as consumer:
        return {number: log.span_of(consumer, topic, number) for number in range(partitions)}


def newest(settings: Settings, whole: Spans) -> Iterator[Decision]:
    starts = {number: max(start, end - SAMPLE_OFFSETS) for number, (start, end) in whole.items()}
    stops = {number: end for number, (_, end) in whole.items()}
    for records in log.read(settings, "events", starts, stops):
        for record in records:
            with suppress(RefusalError):  # not a decision; `remit verify` says so
                yield decode(record.value, Decision)


def lost_beginnings(settings: Settings, whole: Spans) -> Iterator[Finding]:
    """What Kafka lacks must be in the archive. Only `remit verify` reads all of its files."""
    archive, cut = log.Archive(settings), []
    for number, (start, _) in whole.items():
        try:
            if start and not (segments := archive.of("events", number)).starts():
                cut.append(str(number))
            elif start:
                segments.holding(start - 1)
        except ArchiveDamaged as damage:
            yield Finding("retention", "fail", str(damage))
        except BlobStoreUnavailable:
            cut.append(str(number))
    if cut:
        what = f"The first decisions of partition {', '.join(cut)} have been deleted."
        what += " No archive in REMIT_BLOBS holds them."
        mend = "Keep the deciders' files, which may be all that is left. Restore an export."
        yield Finding("retention", "fail", what, mend)


def clocks(decisions: Iterable[Decision], now_ms: int) -> list[Finding]:
    """A decision has its sender's time and its decider's, so the log compares every machine."""
    gaps: dict[tuple[str, int], list[int]] = defaultdict(list)
    latest_ms = 0
    for each in decisions:
        if max(each.now_ms, each.source_ms) > now_ms - RECENT_MS:
            latest_ms = max(latest_ms, each.now_ms)
            is_its_own = each.actor == DECIDER and each.command_offset is None  # such as a timer
            if each.actor and not is_its_own:
                gaps[each.actor, each.partition].append(each.now_ms - each.source_ms)
    if not latest_ms:
        return [Finding("clocks", "skip", "There are no recent decisions to compare clocks by.")]
    findings = list(_senders(gaps))
    if (ahead_ms := latest_ms - now_ms) > CLOCK_SKEW_MS:
        what = f"A decider's clock is {ahead_ms:,} ms or more ahead of this machine's."
        findings.append(Finding("clocks", "fail", what, _SYNC))
    agree = f"Recent senders are within {CLOCK_SKEW_MS:,} ms of their deciders."
    return or_else(findings, "clocks", agree)


def _senders(gaps: dict[tuple[str, int], list[int]]) -> Iterator[Finding]:
    """Take a sender's shortest delay as its clock skew. Only Remit's own clocks affect safety."""
    worst: dict[str, int] = {}
    for (actor, _), trips in gaps.items():
        gap_ms = min(trips)
        is_telling = gap_ms < 0 or len(trips) >= _ENOUGH_COMMANDS
        if is_telling and abs(gap_ms) > max(CLOCK_SKEW_MS, abs(worst.get(actor, 0))):
            worst[actor] = gap_ms
    for actor, gap_ms in sorted(worst.items()):
        if gap_ms < 0:
            what = f"The clock of {actor} is {-gap_ms:,} ms or more ahead of a decider's."
            yield Finding("clocks", "fail" if actor.startswith("system:") else "warn", what, _SYNC)
        else:
            what = (
                f"No command of {actor} was decided in under {gap_ms:,} ms: "
                "its clock is behind, or a decider is."
            )
            yield Finding("clocks", "warn", what, _SYNC)
