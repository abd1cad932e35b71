"""A named step of a task: proposing its call, and waiting for the outcome."""

import asyncio
from collections.abc import Callable, Hashable
from contextlib import suppress
from operator import attrgetter
from typing import Any, overload

from msgspec.structs import replace

from remit.apps.tools import P, R, Tool
from remit.kernel.state.rows import FINAL
from remit.schemas.budgets import checked
from remit.schemas.hashing import operation_key
from remit.schemas.intents import Propose, Withdraw
from remit.streams.client import repeats
from remit.streams.client.arguments import wrapped_arguments
from remit.streams.client.channel import Channel
from remit.streams.client.operation_watch import OperationWatch
from remit.streams.client.outcomes import Done, Outcome, Pending
from remit.streams.client.stopped import Waiting
from remit.streams.instrumentation import tracing
from remit.streams.link.origin import Origin

SUBMIT_WAIT_S = 10


class Step:
    def __init__(
        self,
        channel: Channel,
        name: str,
        rests_on: tuple[str, ...],
        confidence: float | None,
        origin: Origin | None = None,
    ) -> None:
        self._origin = origin
        self._channel, self._rests_on, self._confidence = channel, rests_on, confidence
        self.name, namespace = name, channel.link.bus.namespace
        self.key = operation_key(namespace, channel.session, channel.agent, channel.task, name)

    @overload
    async def call(self, tool: Tool[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R: ...
    @overload
    async def call(self, tool: str, /, **kwargs: Any) -> Any: ...
    async def call(self, tool: Tool[..., Any] | str, /, *args: Any, **kwargs: Any) -> Any:
        """Wait for the result, for days if a human takes days. Raise if there will be none.

        A handler waits for no human and no confirmation: it ends here, and is run again later.
        """
        return (await self.until_done(tool, args, kwargs)).result

    async def until_done(
        self, tool: Tool[..., Any] | str, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Done[Any]:
        until = "has_ended" if self._channel.top.waits_for_humans else "needs_no_process"
        outcome = await self.propose(tool, args, kwargs, attrgetter(until), None)
        if isinstance(outcome, Done):
            return outcome
        raise Waiting if isinstance(outcome, Pending) else outcome

    @overload
    async def submit(
        self, tool: Tool[P, R], /, *args: P.args, **kwargs: P.kwargs
    ) -> Outcome[R]: ...
    @overload
    async def submit(self, tool: str, /, **kwargs: Any) -> Outcome[Any]: ...
    async def submit(self, tool: Tool[..., Any] | str, /, *args: Any, **kwargs: Any) -> Any:
        """Say how it stands, waiting for no human, and for a worker only briefly."""
        return await self.propose(tool, args, kwargs, attrgetter("needs_no_process"), SUBMIT_WAIT_S)

    async def withdraw(self) -> None:
        await self._channel.ask(Withdraw(self.key, self._channel.run))

    async def propose(
        self,
        tool: Tool[..., Any] | str,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        is_enough: Callable[[OperationWatch], bool],
        wait_s: float | None,
    ) -> Outcome[Any]:
        channel = self._channel
        typed, name = (tool, tool.name) if isinstance(tool, Tool) else (None, tool)
        wrapped = await wrapped_arguments(channel, tool, args, kwargs)
        proposal = Propose(
            channel.task, channel.run, self.name, name, wrapped, rests_on=self._rests_on
        )
        if self._confidence is not None:
            proposal = checked(replace(proposal, confidence=self._confidence))
        asked = channel.key.id, channel.session, proposal
        watch = await repeats.recalled(channel.link, asked, is_enough)
        watch = watch or await self._ask(proposal, asked, is_enough, wait_s)
        if watch.status in FINAL:
            channel.top.unfinished.pop(self.key, None)
        else:
            channel.top.unfinished[self.key] = None
        return await watch.outcome(channel.vault, typed)

    async def _ask(
        self,
        proposal: Propose,
        asked: Hashable,
        is_enough: Callable[[OperationWatch], bool],
        wait_s: float | None,
    ) -> OperationWatch:
        channel = self._channel
        watch = OperationWatch(self.key, f"{proposal.tool} ({channel.session})")
        traced = tracing.span("propose", proposal.tool, "PRODUCER", operation=self.key)
        news = channel.news
        with channel.updating(watch), traced as conclude:
            await channel.ask(proposal, tracing.traceparent(), self._origin)
            with suppress(TimeoutError):
                async with asyncio.timeout(wait_s):
                    await watch.until(is_enough)
            conclude(watch.status, watch.status in ("failed", "bounced", "ambiguous"))
        if watch.status not in FINAL and is_enough(watch) and channel.news == news:
            repeats.remember(channel.link, channel.session, asked, watch)
        return watch
