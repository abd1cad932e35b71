"""The folds that a process has the code for."""

from typing import Any

from remit.apps.app import App
from remit.projections.custom import Custom
from remit.projections.gauges import Gauges
from remit.projections.inbox import Inbox
from remit.projections.keyed import require_field
from remit.projections.operations import Operations
from remit.projections.projection import Projection
from remit.projections.sessions import Sessions
from remit.storage.vault import Vault

Known = dict[tuple[str, int], Projection[Any]]

SESSIONS, OPERATIONS, INBOX, GAUGES = Sessions(), Operations(), Inbox(), Gauges()


def known(app: App | None, vault: Vault) -> Known:
    """Operations come before the inbox, so that an item never names one that is not there."""
    views: list[Projection[Any]] = [OPERATIONS, SESSIONS, INBOX, GAUGES]
    for view in app.views.values() if app else ():
        assert app
        require_field(app, view)
        views.append(Custom(view, vault))
    return {(view.name, view.version): view for view in views}


def latest(views: Known) -> dict[str, int]:
    return {name: max(v for n, v in views if n == name) for name, _ in views}
