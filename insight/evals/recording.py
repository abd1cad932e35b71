"""Rules that every good recorded run of a task kept."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

from msgspec import structs

from remit.insight.evals.cases import Case, Expected, denied, made, trait
from remit.insight.evals.given import Given, given_in_trace, joined, public
from remit.insight.runs import Run, digest
from remit.schemas.errors import RemitError

_MOST_WORDS = 5
_MOST_GIVEN = 10  # runs whose results a case keeps


def cases_from(
    runs: Sequence[Run],
    by: Sequence[str] = (),
    writes: Sequence[str] = (),
    given: Callable[[Run], Given] = given_in_trace,
) -> list[Case]:
    """Runs alike in `by` make one case: by default in their task, or with none, in their goal.

    `writes` are patterns for the tools that write, which imported traces do not say. `given` finds
    what a run was given.
    """
    steps = [step for run in runs for step in run.steps]
    writers = {step.tool for step in steps if step.writes}
    for pattern in writes:
        if not (named := {step.tool for step in steps if fnmatchcase(step.tool, pattern)}):
            raise RemitError(f"No recorded call is of a tool like {pattern!r}.")
        writers |= named
    tasks = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.id):
        match = tuple((name, trait(run, name)) for name in by or ["task" if run.task else "goal"])
        if missing := [name for name, value in match if not value]:
            raise RemitError(
                f"Run {run.name or run.id} has no {missing[0]}, so no later run can be matched to "
                f"it. Group by a label instead: --by {'|'.join(run.labels) or 'LABEL'}"
            )
        tasks[match].append(run)
    return [_case(dict(match), alike, writers, given) for match, alike in sorted(tasks.items())]


def _case(
    match: dict[str, str], runs: list[Run], writers: set[str], given: Callable[[Run], Given]
) -> Case:
    good = [run for run in runs if run.outcome == "success"]
    good = good or [run for run in runs if run.outcome == "unknown"]
    rest = [run for run in runs if run not in good]
    case = Case(
        match,
        outcome="success",
        runs=tuple(run.id for run in runs),
        given=joined([given(run) for run in [*good, *rest][:_MOST_GIVEN]]),
    )
    if good:
        is_known = good[0].outcome == "success"
        case = structs.replace(
            case,
            outcome="success" if is_known else None,
            completed=not is_known and all(run.finished and not run.imported for run in good),
            calls=_shared_calls(good, writers, or_tools=not (is_known or writers)),
            at_most={
                tool: max(sum(step.tool == tool for step in made(run)) for run in good)
                for tool in sorted(writers)
            },
            max_denied=max(map(denied, good)),
            reference=good[0].answer,
        )
    return structs.replace(case, baseline=sum(not any(case.faults(r)) for r in runs) / len(runs))


def _shared_calls(good: list[Run], writers: set[str], *, or_tools: bool) -> tuple[Expected, ...]:
    """Each write with the arguments on which all agree. Reads are free: many ways lead there.

    With `or_tools` nothing else is known of the runs, so each tool that all used is expected.
    """
    shared = {}
    for step in made(good[0]):
        rivals = [[it.arguments for it in made(run) if it.tool == step.tool] for run in good]
        if all(rivals) and (step.tool in writers or or_tools):
            agreed = {} if or_tools else public(step.arguments)
            if len(good) == 1:
                agreed = {name: value for name, value in agreed.items() if not _is_prose(value)}
            for calls in rivals:
                agreed = max(
                    ({k: v for k, v in agreed.items() if k in it and it[k] == v} for it in calls),
                    key=len,
                )
            call = Expected(step.tool, agreed)
            shared[digest(call)] = call
    return tuple(shared.values())


def _is_prose(value: object) -> bool:
    """One run is no sign that a message must be worded just so."""
    return isinstance(value, str) and len(value.split()) > _MOST_WORDS
