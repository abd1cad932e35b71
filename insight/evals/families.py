"""A task answers for what its children do, so an eval takes them as one run."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from remit.insight.history.store import Store
from remit.insight.runs import Run


def is_within(task: str, run: Run) -> bool:
    """Whether it is the run's own task or a descendant, whose name begins with its parent's."""
    return f"{task}/".startswith(f"{run.task}/")


def with_children(run: Run, of_its_session: Iterable[Run]) -> Run:
    """Their steps follow its own. Its outcome and its answer stay."""
    children = [it for it in of_its_session if _is_beneath(it, run)]
    if not children:
        return run
    family = [run, *sorted(children, key=lambda it: (it.time_ms, it.task))]
    steps = tuple(step for it in family for step in it.steps)
    return replace(run, steps=steps, cost=sum(it.cost or 0 for it in family))


def whole(store: Store, run: Run) -> Run:
    """With the children that the history has."""
    beneath = store.runs("WHERE name = ? AND instr(task, ?) = 1", [run.name, f"{run.task}/"])
    return with_children(run, beneath)


def topmost(runs: Sequence[Run]) -> list[Run]:
    """Less each one whose ancestor is among them."""
    by_session = defaultdict(list)
    for run in runs:
        by_session[run.name].append(run)
    return [
        run
        for run in runs
        if run.imported or not any(_is_beneath(run, it) for it in by_session[run.name])
    ]


def _is_beneath(child: Run, run: Run) -> bool:
    return not (child.imported or run.imported) and child.task.startswith(f"{run.task}/")
