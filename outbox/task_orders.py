"""Orders about a task, not an operation: run its verifier, or its handler."""

from remit.apps.app import App
from remit.outbox.handlers import Handlers
from remit.outbox.verifiers import Verifiers
from remit.schemas.assignments import HandlerCall
from remit.schemas.codec import is_known, unpack
from remit.schemas.model import Intent, Model
from remit.schemas.orders import TaskOrder, task_function_name
from remit.schemas.verdicts import Dossier
from remit.storage.vault import Vault


class TaskOrders:
    def __init__(self, app: App, vault: Vault) -> None:
        self._app, self._verifiers = app, Verifiers(vault)
        self.handlers: Handlers | None = None  # they need a client, which only wiring can give
        self.names = [
            task_function_name(agent, declared.name)
            for by_agent in (app.verifiers, app.task_handlers)
            for agent, declared in by_agent.items()
        ]

    async def serve(self, order: TaskOrder) -> Intent | None:
        """The report, or None if the order is for a worker of another release."""
        match unpack(order.brief, Model) if is_known(order.brief) else None:
            case Dossier() as dossier:
                declared = self._app.verifiers.get(order.agent) or self._app.verifiers.get(None)
                if declared and declared.name == dossier.verifier:
                    return await self._verifiers.serve(declared, order, dossier)
            case HandlerCall() as call if self.handlers:
                handlers = self._app.task_handlers
                declared = handlers.get(order.agent) or handlers.get(None)
                if declared and declared.name == call.handler:
                    return await self.handlers.serve(declared, order, call)
        return None
