"""Whether the deciders are serving, and have room on their disks, by their own reports."""

from collections.abc import Iterator, Mapping

from remit.schemas.errors import RemitError
from remit.streams.checks.findings import Finding, or_else
from remit.streams.kafka import decider_group
from remit.streams.kafka.decider_reports import Report, reports
from remit.streams.settings import Settings

FULL_BYTES, LOW_BYTES = 32 << 20, 256 << 20  # one flush of a decider's file can take 8 MiB, twice
SILENT_MS = 60_000
_READ_ITS_LOG = "Read that decider's log."


def check_deciders(settings: Settings, partitions: int, now_ms: int) -> list[Finding]:
    if not decider_group.has_deciders(settings):
        mend = "Start one: remit serve APP --role decider"
        return [Finding("deciders", "warn", "No decider is running.", mend)]
    try:
        return judge(reports(settings), partitions, now_ms)
    except RemitError as error:
        mend = "Allow this Kafka user Describe on the deciders' group."
        return [Finding("deciders", "warn", str(error), mend)]


def judge(reported: Mapping[int, Report], partitions: int, now_ms: int) -> list[Finding]:
    troubles = list(dict.fromkeys(_troubles(reported, partitions, now_ms)))
    findings = or_else(troubles, "deciders", "Every partition is being served.")
    free = {it.member: it for it in reported.values() if it.free_bytes is not None}
    short = [finding for report in free.values() if (finding := _short_of_disk(report))]
    return findings + (or_else(short, "disk", "Every decider has room.") if free else [])


def _troubles(reported: Mapping[int, Report], partitions: int, now_ms: int) -> Iterator[Finding]:
    if unknown := [str(number) for number in range(partitions) if number not in reported]:
        what = f"No running decider has reported on partition {', '.join(unknown)}."
        yield Finding("deciders", "warn", what, "It may be changing owner, or its owner be 0.1.0.")
    for _, report in sorted(reported.items()):
        who = f"The decider on {report.host}"
        if (silent_ms := now_ms - report.at_ms) > SILENT_MS:
            what = f"{who} has not reported for {silent_ms // 60_000} min."
            yield Finding("deciders", "fail", what, "Read its log, and check its clock.")
        elif report.trouble and report.is_passing:
            yield Finding("deciders", "warn", f"{who} says: {report.trouble}.")
        elif report.trouble:
            yield Finding("deciders", "fail", f"{who} says: {report.trouble}.", _READ_ITS_LOG)


def _short_of_disk(report: Report) -> Finding | None:
    if report.free_bytes is None or report.free_bytes >= LOW_BYTES:
        return None
    what = f"The decider on {report.host} has {report.free_bytes >> 20} MiB free in REMIT_HOME."
    mend = "Free some space, or enlarge the disk. The decider then goes on by itself."
    return Finding("disk", "fail" if report.free_bytes < FULL_BYTES else "warn", what, mend)
