"""A session as it once stood."""

from collections.abc import Iterable
from typing import Any

from remit.apps.views import S, View
from remit.projections.advance import FoldFailed
from remit.projections.custom import Custom
from remit.projections.known import OPERATIONS, SESSIONS
from remit.projections.opening import readable
from remit.projections.operations import OperationRecord
from remit.projections.projection import Projection, steps_of
from remit.projections.sessions import SessionRecord
from remit.schemas.envelopes import Record
from remit.schemas.errors import RemitError
from remit.storage.vault import Vault


class Snapshot:
    """`session` is None if it had not begun."""

    def __init__(
        self, name: str, records: Iterable[Record], at_ms: int | None, vault: Vault
    ) -> None:
        steps, _ = steps_of(records, SESSIONS.wants | OPERATIONS.wants | Custom.wants)
        self._steps = [step for step in steps if at_ms is None or step.decision.now_ms <= at_ms]
        self._name, self._vault = name, vault
        self.session: SessionRecord | None = self._rows(SESSIONS).get(name)
        self.operations: list[OperationRecord] = list(self._rows(OPERATIONS).values())

    def view(self, view: View[S]) -> S | None:
        """The session's state then, in any version of one of the app's views."""
        row = self._rows(Custom(view, self._vault)).get(self._name)
        state: S | None = row and row.state and view.load(readable(row.state, self._vault))
        return state

    def _rows(self, view: Projection[Any]) -> dict[str, Any]:
        rows: dict[str, Any] = {}
        for step in self._steps:
            try:
                view.fold(rows, step)
            except FoldFailed as why:
                place = f"decision {step.decision.sequence} of {self._name}"
                raise RemitError(f"The view {view.name} stops at {place}: {why}") from why.__cause__
        return rows
