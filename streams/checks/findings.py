"""What a check of the cluster found."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

Level = Literal["ok", "skip", "warn", "fail"]


class Finding(NamedTuple):
    """`mend` is advice in words, and `command` one to run as it stands."""

    check: str
    level: Level
    found: str
    mend: str = ""
    command: str = ""


def or_else(findings: Iterable[Finding], check: str, all_is_well: str) -> list[Finding]:
    return list(findings) or [Finding(check, "ok", all_is_well)]
