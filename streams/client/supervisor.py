"""What a human does: answer operations, apply apps, halt and resume."""

import asyncio
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from remit.apps.signatures import jsonable
from remit.schemas import intents
from remit.schemas.assignments import Assign, Assigned, Unassign
from remit.schemas.budgets import Budget, Spend, checked
from remit.schemas.closing import CloseSession
from remit.schemas.control import Halted, Resumed, Revoked, Scope
from remit.schemas.delegation import Delegate, Undelegate
from remit.schemas.edits import EditRehearsed, RehearseEdit
from remit.schemas.envelopes import Payload
from remit.schemas.errors import Refusal, RemitError, require
from remit.schemas.forecasts import CallForecast
from remit.schemas.keys import Key
from remit.schemas.model import Change, Intent
from remit.schemas.operations import UndoRequested
from remit.schemas.partitions import Describe, Described
from remit.schemas.passkeys import Assertion, PasskeyEnrolled, PasskeyRemoved
from remit.schemas.provenance import AttachOutcome, RunOutcome
from remit.schemas.rollout import (
    AgentShadowed,
    PolicyPromoted,
    PolicyRolledBack,
    PolicyStaged,
    VariantPromoted,
    VariantRolledBack,
    VariantStaged,
)
from remit.schemas.routing import Away
from remit.schemas.settlements import Settle
from remit.schemas.stops import EndTask, ExtendTask, WorkDeferred
from remit.storage.vault import Vault
from remit.streams.client.blocking_proxy import twinned
from remit.streams.client.control_client import ControlClient
from remit.streams.client.identity import Identity
from remit.streams.client.subjects import subject_key_id
from remit.streams.link.personal import Answering, answering
from remit.streams.link.remote_vault import within
from remit.streams.link.requests import Decided, Link
from remit.streams.link.routed_bus import require_kafka

if TYPE_CHECKING:
    from remit.apps.app import App


class Supervisor:
    """Each method is one signed command under the human's name, and raises if it is refused."""

    def __init__(
        self,
        link: Link,
        vault: Vault,
        governor: ControlClient,
        identity: Identity,
        name: str | None,
    ) -> None:
        self._link, self._vault, self._governor = link, vault, governor
        self._identity, self._name = identity, name

    @twinned
    async def approve(
        self,
        session: str,
        key: str,
        binding: str,
        *,
        role: str | None = None,
        args: Mapping[str, object] | None = None,
        forecast: CallForecast | None = None,
        assertion: Assertion | None = None,
        salt: str = "",
    ) -> None:
        """`binding` comes with the pending operation. `args` replaces all its arguments.

        The `forecast` that the human had is recorded with their answer. An `assertion` is a
        passkey's signature, over a digest of the arguments with this `salt`.
        """
        edited = None if args is None else await self.wrap_edit(session, key, args)
        salted = await self._wrap(session, salt) if assertion else None
        approval = intents.Approve(key, binding, role, edited, forecast, assertion, salted)
        await self._ask(session, approval)

    @twinned
    async def rehearse_edit(
        self,
        session: str,
        key: str,
        binding: str,
        args: Mapping[str, object],
        *,
        role: str | None = None,
    ) -> EditRehearsed:
        """What `approve` with these `args` would do. It raises if that would, and does nothing."""
        rehearsal = RehearseEdit(key, binding, role, await self.wrap_edit(session, key, args))
        return (await self._ask(session, rehearsal)).get(EditRehearsed)

    @twinned
    async def reject(
        self, session: str, key: str, reason: str, *, forecast: CallForecast | None = None
    ) -> None:
        why = await self._wrap(session, reason, key)
        await self._ask(session, intents.Reject(key, why, forecast))

    @twinned
    async def away(
        self,
        stand_in: str,
        *,
        until: datetime,
        start: datetime | None = None,
        key_id: str | None = None,
    ) -> None:
        """Let another human approve in your roles for a time. An admin may name another's key."""
        if any(it and it.tzinfo is None for it in (start, until)):
            raise RemitError("Give the times of an absence a time zone.")
        now_ms, until_ms = self._link.clock(), round(until.timestamp() * 1000)
        require(until_ms > now_ms, Refusal.INVALID_GRANT, "that absence is already over")
        from_ms = max(now_ms, round(start.timestamp() * 1000)) if start else now_ms
        actor = stand_in if ":" in stand_in else f"human:{stand_in}"
        await self._change(
            checked(Away(key_id or (await self._key()).id, actor, from_ms, until_ms))
        )

    @twinned
    async def back(self, *, key_id: str | None = None) -> None:
        """End an absence. What the stand-in has approved stands."""
        await self._change(checked(Away(key_id or (await self._key()).id, None)))

    @twinned
    async def enrol_passkey(self, human: str, public_key: str) -> None:
        """As an admin, vouch that the passkey which the console gave this text for is theirs."""
        from remit.policy.control.passkeys import from_text

        actor = human if ":" in human else f"human:{human}"
        await self._change(checked(PasskeyEnrolled(actor, from_text(public_key))))

    @twinned
    async def remove_passkey(self, id: str) -> None:
        await self._change(checked(PasskeyRemoved(id)))

    @twinned
    async def withdraw(self, session: str, key: str) -> None:
        await self._ask(session, intents.Withdraw(key))

    @twinned
    async def resolve(
        self,
        session: str,
        key: str,
        attempt: int,
        *,
        happened: bool,
        result: object = None,
        retry: bool = True,
    ) -> None:
        """Settle an ambiguous attempt. If it did not happen it is tried again, unless told not."""
        wrapped = None if result is None else await self._result(session, key, result)
        await self._ask(session, intents.Resolve(key, attempt, happened, retry, wrapped))

    @twinned
    async def confirm(self, session: str, key: str, *, result: object = None) -> None:
        """Say that the receiver has finished an accepted write. A `result` replaces the tool's."""
        wrapped = None if result is None else await self._result(session, key, result)
        await self._ask(session, Settle(key, "confirmed", wrapped))

    @twinned
    async def bounce(
        self, session: str, key: str, *, reason: str = "", after_success: bool = False
    ) -> None:
        """Say that an accepted write has come back. That frees its limits, and is final."""
        wrapped = await self._note(session, reason, key)
        await self._ask(session, Settle(key, "bounced", wrapped, after_success))

    @twinned
    async def undo(self, session: str, key: str, *, whole_task: bool = False) -> str:
        """Start to reverse an operation, or its whole task. Return the first undo's key."""
        heard = asyncio.Queue[Decided]()
        with self._link.watch(session, heard.put_nowait):
            decided = await self._ask(session, intents.Undo(key, whole_task))
            while not (requested := decided.find(UndoRequested)):  # a long task takes some steps
                decided = await _next_step(decided, heard)
        return requested.undo_key

    @twinned
    async def dismiss(self, session: str, key: str, *, note: str = "") -> None:
        """Take a duplicate, a late bounce or a standing write out of the inbox, once dealt with."""
        await self._ask(session, intents.Dismiss(key, await self._note(session, note, key)))

    @twinned
    async def close_session(self, session: str) -> None:
        """For good: no task runs in it again, and none of its writes can be undone."""
        await self._ask(session, CloseSession())

    @twinned
    async def attach_outcome(
        self,
        session: str,
        outcome: RunOutcome,
        *,
        agent: str,
        task: str | None = None,
        key: str | None = None,
        note: str = "",
    ) -> None:
        """Say how a task, or its operation `key`, turned out. A worker's key may do this too."""
        wrapped = await self._wrap(session, note, key)
        await self._ask(session, AttachOutcome(agent, task or session, outcome, wrapped, key))

    @twinned
    async def extend(
        self,
        session: str,
        task: str,
        *,
        agent: str,
        steps: int = 0,
        money: int = 0,
        tokens: int = 0,
        seconds: int = 0,
        note: str = "",
        stop: str | None = None,
    ) -> None:
        """Let a stopped task go on, with this much more. With `stop`, answer only that stop."""
        more, said = Spend(steps=steps, money=money, tokens=tokens), await self._note(session, note)
        await self._ask(session, checked(ExtendTask(agent, task, more, seconds, said, stop)))

    @twinned
    async def take_over(
        self, session: str, task: str, *, agent: str, note: str = "", stop: str | None = None
    ) -> None:
        """Take a task from its agent for good, to finish it by hand."""
        said = await self._note(session, note)
        await self._ask(session, checked(EndTask(agent, task, "taken_over", said, stop)))

    @twinned
    async def cancel(
        self, session: str, task: str, *, agent: str, note: str = "", stop: str | None = None
    ) -> None:
        """End a task and its children. Unsent calls are never sent. Only a saga is undone."""
        said = await self._note(session, note)
        await self._ask(session, checked(EndTask(agent, task, "cancelled", said, stop)))

    @twinned
    async def assign(
        self,
        name: str,
        *,
        agent: str,
        session: str | None = None,
        schedule: str | None = None,
        at: datetime | None = None,
        input: object = None,
        budget: Budget | None = None,
        subject: str | None = None,
        time_zone: str | None = None,
    ) -> datetime:
        """Have the agent's handler run: now or `at` a time, or from then on a cron `schedule`.

        The schedule is in `time_zone`, or else the app's. Return when it is first due.
        """
        session = session or name
        if subject is None:
            key_id = await self._key_id(session)
        else:
            by = await self._key()
            key_id = await subject_key_id(self._link, self._vault, subject, by, session)
        vault = within(self._vault, await self._key(), session)
        assign = Assign(
            agent=agent,
            name=name,
            schedule=schedule,
            start_ms=round(at.timestamp() * 1000) if at else None,
            input=None if input is None else await vault.awrap(jsonable(input), key_id),
            budget=budget,
            key_id=key_id,
            time_zone=time_zone,
        )
        assigned = (await self._ask(session, checked(assign))).get(Assigned)
        return datetime.fromtimestamp(assigned.due_ms / 1000, UTC)

    @twinned
    async def unassign(self, name: str, *, agent: str, session: str | None = None) -> None:
        await self._ask(session or name, checked(Unassign(agent, name)))

    @twinned
    async def delegate(self, task: str, *, agent: str, session: str | None = None) -> None:
        """Let the agent act for you in this task and its children, while your key is live."""
        await self._ask(session or task, checked(Delegate(agent.removeprefix("agent:"), task)))

    @twinned
    async def undelegate(self, task: str, *, agent: str, session: str | None = None) -> None:
        """Take a delegation back. The task goes on under the same name, which is unverified."""
        await self._ask(session or task, checked(Undelegate(agent.removeprefix("agent:"), task)))

    @twinned
    async def apply(
        self, app: "App", *, wait: bool = True, accept_losses: Sequence[str] = ()
    ) -> None:
        """Put an app's tools and policy in force, unless they already are.

        A change that would forget or strand something, such as a limit's count, is refused unless
        `accept_losses` names each loss as `remit plan` does. `*` in a name matches any text.
        """
        require_kafka(self._link.bus, "Applying an app")
        from remit.streams.client.releases import require_no_loss

        manifest, governor = app.manifest(), self._governor
        await require_no_loss(manifest, accept_losses, governor, self._link, self._vault)
        # With no keyring, what looks applied may be a record that the deciders found void.
        if not governor.keyring or (await governor.control()).applied != manifest:
            await self._change(manifest, wait=wait)

    @twinned
    async def backfill(self) -> dict[str, int]:
        """Give each past that is unknown the calls from before its declaration, and count them."""
        require_kafka(self._link.bus, "A backfill")
        from remit.streams.client.backfill import backfill

        return await backfill(self._governor, self._link, await self._key())

    @twinned
    async def stage(
        self, policy: str, *, agent: str | None = None, percent: int = 0, wait: bool = True
    ) -> None:
        """Have this Cedar text govern a stable share of sessions, and run in shadow on the rest.

        With an `agent`, give the name of one of its variants in place of the text.
        """
        change = VariantStaged(agent, policy, percent) if agent else PolicyStaged(policy, percent)
        await self._change(checked(change), wait=wait)

    @twinned
    async def promote(self, version: str, *, agent: str | None = None, wait: bool = True) -> None:
        """Put the staged policy, or the `agent`'s staged variant, in force everywhere."""
        change = VariantPromoted(agent, version) if agent else PolicyPromoted(version)
        await self._change(checked(change), wait=wait)

    @twinned
    async def roll_back(self, *, agent: str | None = None, wait: bool = True) -> None:
        """Drop the staged policy or variant, or if there is none, undo the last promotion."""
        change = checked(VariantRolledBack(agent)) if agent else PolicyRolledBack()
        await self._change(change, wait=wait)

    @twinned
    async def shadow(self, agent: str, *, on: bool = True, wait: bool = True) -> None:
        """Have the agent's external writes recorded and never sent."""
        await self._change(checked(AgentShadowed(agent.removeprefix("agent:"), on)), wait=wait)

    @twinned
    async def halt(
        self,
        *,
        agent: str | None = None,
        tool: str | None = None,
        reason: str = "",
        locked: bool = False,
        wait: bool = True,
    ) -> None:
        """Return when no partition will grant another attempt. Granted ones may still land.

        Only an admin can make a `locked` halt, or lift one.
        """
        await self._change(Halted(*_scope(agent, tool), reason, locked), wait=wait)

    @twinned
    async def resume(
        self, *, agent: str | None = None, tool: str | None = None, wait: bool = True
    ) -> None:
        await self._change(Resumed(*_scope(agent, tool)), wait=wait)

    @twinned
    async def revoke(self, key_id: str, *, wait: bool = True) -> None:
        await self._change(Revoked(key_id), wait=wait)

    async def _key(self) -> Key:
        return await self._identity.key("human", self._name)

    async def _ask(self, session: str, intent: Intent) -> Decided:
        return await self._link.ask(await self._key(), session, intent)

    async def _change(self, change: Change, *, wait: bool = True) -> None:
        await self._governor.change(change, await self._key(), wait=wait)

    async def _note(self, session: str, note: str, key: str | None = None) -> Payload | None:
        return await self._wrap(session, note, key) if note else None

    async def _wrap(self, session: str, value: object, key: str | None = None) -> Payload:
        about = await self._answering(session, key)
        return await about.vault.awrap(jsonable(value), about.key_id)

    @twinned
    async def wrap_edit(self, session: str, key: str, args: Mapping[str, object]) -> Payload:
        """Edited arguments as the log would hold them, which is how a passkey signs them."""
        about = await self._answering(session, key)
        await about.note_args(plain := jsonable(dict(args)))
        return await about.vault.awrap(plain, about.key_id)

    async def _result(self, session: str, key: str, result: object) -> Payload:
        about = await self._answering(session, key)
        await about.note_result(plain := jsonable(result))
        return await about.vault.awrap(plain, about.key_id)

    async def _answering(self, session: str, key: str | None) -> Answering:
        return await answering(self._link, self._vault, await self._key(), session, key)

    _seal = _wrap  # the name by which tests/compatibility calls it

    async def _key_id(self, session: str) -> str | None:
        return (await self._ask(session, Describe())).get(Described).key_id


def _scope(agent: str | None, tool: str | None) -> tuple[Scope, str]:
    if agent is not None and tool is not None:
        raise RemitError("Name an agent or a tool, not both.")
    if agent is not None:
        return "agent", agent.removeprefix("agent:")
    return ("all", "") if tool is None else ("tool", tool)


async def _next_step(last: Decided, heard: "asyncio.Queue[Decided]") -> Decided:
    """The decision that goes on with the search for a write to undo."""
    search = last.get(WorkDeferred)
    require(search.due_ms, Refusal.NOT_UNDOABLE, "no write of the task is left that has an undo")
    which = search.agent, search.task, search.work
    while True:
        decided = await heard.get()
        step = decided.find(WorkDeferred)
        is_same = step and (step.agent, step.task, step.work) == which
        if is_same and decided.decision.sequence > last.decision.sequence:
            return decided
