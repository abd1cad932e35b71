"""A bar for long work, shown only in a terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import rich.console
import rich.progress


@contextmanager
def progress_bar(
    what: str, *, keep: bool = False, hide: bool = False
) -> Iterator[Callable[[int, int], None]]:
    """It gives a function to call with what is done, and the total."""
    console = rich.console.Console(stderr=True)
    hide = hide or not console.is_terminal
    with rich.progress.Progress(console=console, transient=not keep, disable=hide) as bar:
        task = bar.add_task(what, total=None)
        yield lambda done, total: bar.update(task, completed=done or not total, total=total or 1)
