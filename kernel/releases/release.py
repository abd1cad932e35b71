"""A changed app beside the one in force, and the risks that comparing them finds."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from remit.kernel.releases.census import Census
from remit.policy.control.state import Control
from remit.schemas.control import NOTIFY, Applied, Renamable, ToolSpec

Counts = Mapping[str, int]  # by what is counted, such as "pending operations"


class Risk(NamedTuple):
    """A change that loses something if the log holds anything of what `tally` counts."""

    name: str
    change: str
    remedy: str
    tally: Callable[[Census], Counts]


class Release:
    def __init__(self, control: Control, before: Applied, after: Applied, now_ms: int) -> None:
        self.control, self.before, self.after, self.now_ms = control, before, after, now_ms
        self.was, self.lineage = control.lineage, control.lineage.after(after)
        self.had = {tool.name: tool for tool in before.tools if tool.name != NOTIFY}
        self.has = {tool.name: tool for tool in after.tools if tool.name != NOTIFY}
        self.added = [name for name in self.has if not self.lineage.heir("tool", name, self.had)]
        self.removed = [name for name in self.had if not self.heir(name)]

    def heir(self, tool: str) -> ToolSpec | None:
        """The tool as the release has it, under its own name or the one that it was renamed to."""
        name = self.lineage.heir("tool", tool, self.has)
        return self.has[name] if name else None


def if_renamed(kind: Renamable, old: str, candidates: list[str]) -> str:
    new = candidates[0] if len(candidates) == 1 else "NEW"
    return f'If it was renamed, add: app.renamed("{kind}", "{old}", to="{new}")'
