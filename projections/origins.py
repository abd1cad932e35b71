"""What a command's sender said of where it came from, in words."""

import re
from datetime import UTC, datetime

_TRANSIT_MS = 5_000  # a command that is no older than this was simply on its way
_LAST_MS = 253_402_300_800_000  # the year 10000
_TRACE = re.compile(r"00-[0-9a-f]{32}-")


def origin_of(
    source_ms: int, now_ms: int, cause: str | None, correlation: str | None
) -> dict[str, str]:
    """A trace's id is left to the tracer."""
    said = {"cause": cause} if cause else {}
    if abs(now_ms - source_ms) > _TRANSIT_MS and 0 <= source_ms < _LAST_MS:
        said["at"] = f"{datetime.fromtimestamp(source_ms // 1000, UTC):%Y-%m-%d %H:%M:%S} UTC"
    if correlation and not _TRACE.match(correlation):
        said["correlation"] = correlation
    return said
