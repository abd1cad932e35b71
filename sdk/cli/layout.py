"""Plain, aligned text. Whatever passes through here is inert, whoever wrote it."""

import shutil
from collections.abc import Iterable, Sequence
from datetime import datetime

import click
from rich.cells import cell_len, chop_cells

from remit.cli.common import print_json
from remit.text.display import literal as literal
from remit.text.display import pairs as pairs
from remit.text.display import printable

_GAP = "  "
_LEAST_WIDTH = 24


def say(text: str, *, lead: str = "", err: bool = False) -> None:
    """A paragraph that hangs from `lead`, so that no part of it can pass for a line of its own."""
    lead = printable(lead)
    width = max(shutil.get_terminal_size().columns - cell_len(lead), _LEAST_WIDTH)
    for line in _wrapped(printable(text), width):
        click.echo((lead + line).rstrip(), err=err)
        lead = " " * cell_len(lead)


def _wrapped(text: str, width: int) -> list[str]:
    lines: list[str] = []
    for word in text.split(" "):
        if lines and cell_len(lines[-1]) + 1 + cell_len(word) <= width:
            lines[-1] += " " + word
        else:
            lines += chop_cells(word, width) or [""]
    return lines


def table(rows: Iterable[Sequence[str]], *, indent: int = 0) -> None:
    """Columns are as wide as their widest cell, and the last one wraps."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for *first, last in cells:
        padded = (c + " " * (w - cell_len(c)) + _GAP for c, w in zip(first, widths, strict=False))
        say(last, lead=" " * indent + "".join(padded))


def conclude(as_json: bool, result: object, sentence: str) -> None:
    print_json(result) if as_json else say(sentence)


def moment(time_ms: int, form: str = "%Y-%m-%d %H:%M") -> str:
    """In local time."""
    return datetime.fromtimestamp(time_ms / 1000).strftime(form)
