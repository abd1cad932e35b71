"""An agent proposes. Remit decides, acts once, and keeps the receipts.

These are the public names. Each is imported when first used, so `import remit` costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from remit.apps.app import App as App
    from remit.apps.domains import Domain as Domain
    from remit.apps.operation import Notes as Notes
    from remit.apps.operation import Operation as Operation
    from remit.apps.operation import Retry as Retry
    from remit.apps.packs import Pack as Pack
    from remit.apps.tools import Tool as Tool
    from remit.apps.verifiers import Claim as Claim
    from remit.apps.verifiers import Receipt as Receipt
    from remit.apps.verifiers import Verdict as Verdict
    from remit.apps.views import View as View
    from remit.apps.views import ViewEvent as ViewEvent
    from remit.kernel.drafting.bodies import Forecast as Forecast
    from remit.kernel.tools import Refused as Refused
    from remit.outbox.environments.checkpoints import TaskWorkspace as TaskWorkspace
    from remit.outbox.environments.checkpoints import workspace as workspace
    from remit.projections.projection import ViewBehind as ViewBehind
    from remit.projections.queries import Views as Views
    from remit.schemas.budgets import Budget as Budget
    from remit.schemas.budgets import Spend as Spend
    from remit.schemas.control import Limit as Limit
    from remit.schemas.errors import RefusalError as RefusalError
    from remit.schemas.errors import RemitError as RemitError
    from remit.storage.blobs import BlobStoreUnavailable as BlobStoreUnavailable
    from remit.streams.blocking import BlockingClient as BlockingClient
    from remit.streams.blocking import BlockingRun as BlockingRun
    from remit.streams.blocking import connect_blocking as connect_blocking
    from remit.streams.client import Client as Client
    from remit.streams.client import connect as connect
    from remit.streams.link import Unanswered as Unanswered
    from remit.streams.outcomes import Ambiguous as Ambiguous
    from remit.streams.outcomes import Denied as Denied
    from remit.streams.outcomes import Done as Done
    from remit.streams.outcomes import Failed as Failed
    from remit.streams.outcomes import Pending as Pending
    from remit.streams.outcomes import UnreadableResult as UnreadableResult
    from remit.streams.rehearsal import Call as Call
    from remit.streams.run import Run as Run
    from remit.streams.run import Step as Step
    from remit.streams.stopped import Stopped as Stopped
    from remit.streams.subscriptions import Received as Received
    from remit.streams.subscriptions import Subscription as Subscription
    from remit.streams.supervisor import Supervisor as Supervisor
    from remit.streams.trail import Trail as Trail

_HOMES = {
    "Ambiguous": "streams.outcomes",
    "App": "kernel.app",
    "BlockingClient": "streams.blocking",
    "BlockingRun": "streams.blocking",
    "Budget": "schemas.budgets",
    "Call": "streams.rehearsal",
    "Claim": "kernel.verifiers",
    "Client": "streams.client",
    "Denied": "streams.outcomes",
    "Domain": "kernel.domains",
    "Done": "streams.outcomes",
    "Failed": "streams.outcomes",
    "Forecast": "kernel.bodies",
    "Limit": "schemas.control",
    "Notes": "kernel.operation",
    "Operation": "kernel.operation",
    "Pack": "kernel.packs",
    "Pending": "streams.outcomes",
    "Receipt": "kernel.verifiers",
    "Received": "streams.subscriptions",
    "RefusalError": "schemas.errors",
    "Refused": "kernel.operation",
    "RemitError": "schemas.errors",
    "Retry": "kernel.operation",
    "Run": "streams.run",
    "Spend": "schemas.budgets",
    "Step": "streams.run",
    "Stopped": "streams.stopped",
    "Subscription": "streams.subscriptions",
    "Supervisor": "streams.supervisor",
    "TaskWorkspace": "outbox.environments.checkpoints",
    "Tool": "kernel.tools",
    "Trail": "streams.trail",
    "BlobStoreUnavailable": "schemas.blobs",
    "Unanswered": "streams.link",
    "UnreadableResult": "streams.outcomes",
    "Verdict": "kernel.verifiers",
    "View": "kernel.views",
    "ViewBehind": "projections.projection",
    "ViewEvent": "kernel.views",
    "Views": "projections.queries",
    "connect": "streams.client",
    "connect_blocking": "streams.blocking",
    "workspace": "outbox.environments.checkpoints",
}

if not TYPE_CHECKING:  # hidden, so that a type checker still reports a misspelt name
    __all__ = list(_HOMES)

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'remit' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"remit.{_HOMES[name]}"), name)
        return value
