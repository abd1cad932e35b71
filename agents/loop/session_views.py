"""An app's view, as something that the loop reads."""

import asyncio
from typing import Any

from remit.agents.calls import as_text
from remit.agents.loop.vectors import Found
from remit.apps.views import View
from remit.projections.queries.views import Views
from remit.schemas.hashing import parse
from remit.streams.client.run import Run
from remit.streams.settings import Settings


class SessionView:
    """The state of the task's own session in a view, once that has caught up with the log."""

    def __init__(self, view: View[Any], *, settings: Settings | None = None) -> None:
        self._view, self._settings = view, settings
        self.source = f"view:{view.name}"

    async def read(self, run: Run, query: str) -> Found:
        view = self._view
        async with await asyncio.to_thread(Views, self._settings) as views:
            ends = await views.catch_up(view)
            state = await views.get(view, run.session)
        text = "" if state is None else as_text(parse(view.dump(state)))
        read = [{"id": view.name, "text": text, "untrusted": False}] if text else []
        return Found(read, [], str(view.version), ends)
