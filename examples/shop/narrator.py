"""The demo's voice: who did what, one line at a time."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

_COLOURS = {
    "allowed": "green",
    "approved": "green",
    "executed": "green",
    "skipped": "green",
    "same": "green",
    "held": "yellow",
    "ambiguous": "yellow",
    "denied": "red",
    "kill -9": "red",
}


class Narrator:
    def __init__(self) -> None:
        self.console = Console(highlight=False, markup=False)
        self._scenes = 0

    def scene(self, title: str) -> None:
        self._scenes += 1
        self.console.print(f"\n{self._scenes}. {title}", style="bold")

    def line(self, who: str, text: str, *, stamp: str = "") -> None:
        words = Text(text)
        if stamp:
            words = Text.assemble((stamp.upper(), f"bold {_COLOURS[stamp]}"), " ", words)
        row = Table.grid(padding=(0, 1))
        row.add_column(width=13, style="dim")
        row.add_row(f"   {who}", words)
        for line in self.console.render_lines(row, pad=False):
            text_of_line = Text.assemble(*((part.text, part.style or "") for part in line))
            text_of_line.rstrip()
            self.console.print(text_of_line)
