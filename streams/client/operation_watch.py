"""Following one operation through its session's events."""

import asyncio
from collections.abc import Callable
from typing import Any

import pydantic

from remit.apps.tools import Tool
from remit.kernel.state.lifecycle import status_after
from remit.kernel.state.rows import FINAL
from remit.schemas import operations as e
from remit.schemas.edits import EditRefused
from remit.schemas.envelopes import Payload
from remit.schemas.model import Event
from remit.schemas.routing import Routed, Routing
from remit.schemas.settlements import Restated
from remit.schemas.stops import Parked
from remit.schemas.waits import Deferred
from remit.storage.vault import Vault
from remit.streams.client import outcomes
from remit.streams.client.outcomes import Outcome
from remit.streams.client.stopped import Stopped
from remit.text.display import who_is_needed


class OperationWatch:
    def __init__(self, key: str, call: str) -> None:
        self.key, self._call = key, call
        self.status: e.Status = "proposed"
        self.rule = self.binding = ""
        self.roles: tuple[str, ...] = ()
        self.role_sets: tuple[tuple[str, ...], ...] = ()
        self.routing: Routing | None = None
        self.result: Payload | None = None
        self.reason: Payload | None = None
        self.edited: Payload | None = None
        self.attempt, self.stop = 0, ""
        self.is_escalated = self.is_halted = self.was_done = False
        self.changed = asyncio.Event()

    @property
    def has_ended(self) -> bool:
        """Or has come as far as it can without a human who knows the receiver."""
        is_stuck = self.status == "ambiguous" and self.is_escalated
        return self.status in FINAL or is_stuck or bool(self.stop)

    @property
    def needs_no_process(self) -> bool:
        """It has ended, or will go on only with a human, the receiver or the end of a wait."""
        return self.has_ended or self.status in ("pending", "waiting", "accepted") or self.is_halted

    async def until(self, condition: Callable[["OperationWatch"], bool]) -> None:
        while not condition(self):
            self.changed.clear()
            await self.changed.wait()

    def follow(self, event: Event) -> None:
        self.status = status_after(self.status, event)
        match event:
            case e.Executed():
                self.result = event.result
            case e.AttemptGranted():
                self.is_halted = self.is_escalated = False
                return
            case e.Dispatched():
                self.is_halted = event.halted
            case e.Authorised() | e.AttemptFailed() | e.Approved():
                self.roles, self.is_escalated = (), False
                return
            case e.Held():
                self.rule, self.reason = event.rule, event.reason
                self.roles, self.role_sets = event.roles, event.role_sets
                self.binding = event.binding
            case Routed():
                self.routing = event.routing
                return
            case Deferred():
                self.rule, self.reason, self.roles = event.rule, event.reason, ()
            case e.Edited() if event.is_by_a_human:
                self.edited = event.args
            case EditRefused():
                self.edited = event.args if event.is_edited else None
            case e.BecameAmbiguous():
                self.attempt, self.reason = event.attempt, event.reason
            case e.Escalated():
                self.is_escalated, self.reason = True, event.reason
            case e.Denied():
                self.rule, self.reason = event.rule, event.reason
            case e.Failed() | e.Rejected():
                self.reason = event.reason
            case e.Expired() | e.Withdrawn():
                self.reason = None
            case Parked():
                self.stop = event.reason
            case e.Skipped():
                self._catch_up(event)
            case Restated():
                self.status = event.status
        self.changed.set()

    def _catch_up(self, event: e.Skipped) -> None:
        self.status, self.rule, self.roles = event.status, event.rule, event.roles
        self.binding, self.result, self.reason = event.binding, event.result, event.reason
        self.edited, self.is_escalated = event.edited_args, event.escalated
        self.attempt, self.was_done = event.attempt, event.status == "executed"
        self.role_sets, self.routing = event.role_sets, event.routing

    async def outcome(self, vault: Vault, tool: Tool[..., Any] | None) -> Outcome[Any]:
        key, call, status = self.key, self._call, self.status
        if self.stop:
            raise Stopped(self.stop)
        if status == "executed":
            result, edited = await self._result(vault, tool), await vault.aopen(self.edited)
            return outcomes.Done(result, key, edited, self.was_done)
        reason = str(await vault.aopen(self.reason) or "")
        if status == "accepted":
            return outcomes.Accepted(key)
        if status == "bounced":
            return outcomes.Bounced(key, call, reason)
        if status == "failed":
            return outcomes.Failed(key, call, reason)
        if status in FINAL:
            return outcomes.Denied(key, call, status, self.rule, reason)
        if status == "ambiguous" and not self.is_escalated:
            settling = f"Remit is finding out whether attempt {self.attempt} happened."
            return outcomes.Pending(key, reason=settling)
        if status == "ambiguous":
            return outcomes.Ambiguous(key, call, self.attempt, reason)
        if status in ("pending", "waiting"):
            roles = self.roles
            sets, routing = (self.role_sets, self.routing) if roles else ((), None)
            excluded = await vault.aopen(routing.excluded if routing else None) or ()
            needs = who_is_needed(roles, sets, routing.deputies if routing else (), excluded)
            return outcomes.Pending(key, self.rule, roles, reason, self.binding, sets, needs)
        return outcomes.Pending(key, reason="It is halted." if self.is_halted else "")

    async def _result(self, vault: Vault, tool: Tool[..., Any] | None) -> Any:
        assert self.result
        if tool is None:
            return await vault.aopen(self.result)
        if tool.run.returns is type(None):
            return None
        try:
            return tool.read_result(await vault.aopen_bytes(self.result))
        except pydantic.ValidationError:
            recorded = await vault.aopen(self.result)
            raise outcomes.UnreadableResult(self.key, self._call, recorded) from None
