"""Giving identity to calls that come with none.

A client's retry has a new request id, so a write is named by what it says and by a turn number.
The turn moves on only when the task's journal shows that the last one was answered a while ago.
The gateway itself remembers nothing, so it can be restarted, or run twice.
"""

import dataclasses
import secrets
from contextlib import suppress
from typing import Any, NamedTuple

from remit.policy.contracts.contract import Contract
from remit.schemas.errors import RefusalError
from remit.schemas.hashing import Json, canonical, digest
from remit.schemas.tasks import Journal, Recalled
from remit.streams.client.arguments import plain_arguments
from remit.streams.client.journal import look_up
from remit.streams.client.operation_watch import OperationWatch
from remit.streams.client.outcomes import Ambiguous, Denied, Done, Failed, Outcome, Pending
from remit.streams.client.run import Run
from remit.streams.client.stopped import Stopped
from remit.text.display import roles_needed

ID_CHARS = 16  # of an operation's key, which are enough to find it


class Call(NamedTuple):
    tool: str
    args: Json
    stem: str
    turn: int = 0

    @property
    def step(self) -> str:
        return f"{self.stem} #{self.turn}"

    def at(self, turn: int) -> "Call":
        return self._replace(turn=turn)


@dataclasses.dataclass(eq=False)
class Request:
    """A client's request, while it is being answered."""

    id: object = None
    call: Call | None = None
    watch: OperationWatch | None = None

    @property
    def progress(self) -> str:
        if self.watch and self.watch.status == "pending" and self.watch.roles:
            return (
                f"It waits for approval by: {roles_needed(self.watch.roles, self.watch.role_sets)}."
            )
        return f"It is {self.watch.status if self.watch else 'proposed'}."


class Calls:
    def __init__(self, run: Run, wait_s: float, window_s: float) -> None:
        self.run, self._wait_s, self._window_ms = run, wait_s, round(window_s * 1000)
        self._channel = run.channel

    async def named(self, contract: Contract, args: Json) -> Call:
        tool = contract.spec.name
        args = await plain_arguments(self._channel, tool, args)
        if contract.spec.safety == "read":
            return Call(tool, args, f"{tool} {secrets.token_hex(8)}")
        call = Call(tool, args, f"{tool} {await self._first_spelling(contract, args)}")
        turn, stands_until_ms = await self._last_answered(call)
        return call.at(turn if self._channel.link.clock() < stands_until_ms else turn + 1)

    async def find(self, operation: str) -> Call | None:
        found = await self._recall(f"call {operation[:ID_CHARS]}")
        return found and Call(*found)

    async def has_ended(self, call: Call) -> bool:
        return await self._recall(f"answered {call.step}") is not None

    async def outcome(self, call: Call, request: Request, *, is_read: bool) -> Outcome[Any]:
        """Propose it, which does nothing if it has been proposed, and wait a while for its end."""

        def has_ended(watch: OperationWatch) -> bool:
            request.watch = watch
            return watch.has_ended

        # A fresh channel, since a long-lived one would remember every unfinished call.
        with dataclasses.replace(self._channel).listening() as channel:
            step = Run(channel).step(call.step)
            outcome = await step.propose(call.tool, (), call.args, has_ended, self._wait_s)
        is_open = isinstance(outcome, Pending | Ambiguous)
        if isinstance(outcome, Failed | Ambiguous):  # the reason may quote the upstream server
            await self._keep("upstream error", None, untrusted=True)
        with suppress(Stopped):  # then its turn just lasts longer
            if is_open or not is_read:
                await self._keep(f"call {outcome.key[:ID_CHARS]}", list(call))
            if not (is_open or is_read):
                await self._keep(f"answered {call.step}", self._stands_until_ms(outcome))
        return outcome

    async def withdraw(self, call: Call) -> None:
        """It is refused if the call has been sent. Otherwise the same call may be made afresh."""
        await self.run.step(call.step).withdraw()
        await self._keep(f"answered {call.step}", 0)

    async def _first_spelling(self, contract: Contract, args: Json) -> str:
        """Its hash. A retry may spell out a default that the first try left out."""
        own = _hash(args)
        try:
            contract.check(args)
        except RefusalError:  # the decider will refuse it too, and say why
            return own
        name = f"spelling {_hash([contract.spec.version, contract.normal(args)])}"
        with suppress(Stopped):
            return str(await self._recall(name) or await self._keep(name, own) or own)
        return own

    def _stands_until_ms(self, outcome: Outcome[Any]) -> int:
        """What did not happen may be tried again at once, unless a human has just said no."""
        is_rejected = isinstance(outcome, Denied) and outcome.status == "rejected"
        stands = is_rejected or isinstance(outcome, Done)
        return self._channel.link.clock() + self._window_ms if stands else 0

    async def _last_answered(self, call: Call) -> tuple[int, int]:
        """Turns are answered in order, so the last is found by doubling and then halving."""
        low, until_ms, high = -1, 0, None
        while high is None or high - low > 1:
            turn = 2 * low + 2 if high is None else (low + high) // 2
            if (found := await self._recall(f"answered {call.at(turn).step}")) is None:
                high = turn
            else:
                low, until_ms = turn, found
        return low, until_ms

    # Not `run.record`, which cannot look without writing, and redacts what it keeps.

    async def _recall(self, name: str) -> Json:
        found = await look_up(self._channel, name)
        return await self._channel.vault.aopen(found.value) if found else None

    async def _keep(self, name: str, value: Json, *, untrusted: bool = False) -> Json:
        """What the name already held, if another call got there first."""
        channel, wrapped = self._channel, await self._channel.wrap(value)
        entry = Journal(channel.task, channel.run, name, wrapped, untrusted=untrusted)
        found = (await channel.ask(entry)).find(Recalled)
        return await channel.vault.aopen(found.value) if found else None


def _hash(value: Json) -> str:
    return digest("remit.mcp-call", canonical(value))[:16].hex()
