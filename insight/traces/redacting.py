"""Other people's traces hold whatever their tools were shown, credentials included."""

from dataclasses import replace

from remit.insight.runs import Run, Step
from remit.text.redaction import redact


def redacted(run: Run) -> Run:
    """Each step says what was taken out of it, and the label `redacted` what of the rest."""
    (goal, answer), kinds = redact([run.goal, run.answer])
    labels = run.labels | {"redacted": ", ".join(kinds)} if kinds else run.labels
    return replace(run, goal=goal, answer=answer, labels=labels, steps=tuple(map(_step, run.steps)))


def _step(step: Step) -> Step:
    (arguments, result), kinds = redact([step.arguments, step.result])
    if not kinds:
        return step
    return replace(step, arguments=arguments, result=result, redactions=step.redactions + kinds)
