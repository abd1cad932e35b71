"""Forecasts: the one that policy reads, and the one that a human had when they answered."""

import msgspec

from remit.kernel.drafting.bodies import Derived
from remit.kernel.drafting.draft import Draft
from remit.kernel.folds.provenance import Artifact
from remit.kernel.state.rows import Op
from remit.kernel.state.task_rows import task_of
from remit.schemas.forecasts import CallForecast, ForecastShown
from remit.schemas.provenance import ArtifactRecorded, artifact_id


def is_wanted(draft: Draft, op: Op) -> bool:
    """An approval is of the forecast that held the call, so only an edit calls for another."""
    is_read = any(op.tool in policy.tools_forecast for policy in draft.control.policies)
    return is_read and bool(op.before_edit or not op.approvals)


def record_shown(draft: Draft, op: Op, forecast: CallForecast | None) -> None:
    """It is the human's word, so no rule ever reads it."""
    if forecast is None:
        return
    derived = Derived(decided=forecast, model=forecast.algorithm)
    body = draft.opened.wrap(msgspec.to_builtins(derived), None)
    address = artifact_id("derived", body, ())
    if not draft.session.find(Artifact, address):
        run = task_of(draft.session, op.agent, op.task).run
        draft.emit(
            ArtifactRecorded(
                id=address,
                agent=op.agent,
                task=op.task,
                run=run,
                kind="derived",
                body=body,
                inputs=(),
            )
        )
    draft.emit(ForecastShown(op.key, address, draft.by.actor))
