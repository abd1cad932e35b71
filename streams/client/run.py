"""One try at a task. Every step is named, so running the same code again repeats nothing."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from operator import attrgetter
from typing import Any, TypeVar, Unpack, overload

from msgspec.structs import replace

from remit.apps.signatures import jsonable
from remit.apps.tools import P, R, Tool
from remit.apps.verifiers import Verdict
from remit.kernel.drafting.bodies import Forecast
from remit.kernel.state.rows import FINAL
from remit.policy.budgets import DEFAULT
from remit.schemas.assignments import Suspend
from remit.schemas.budgets import Budget, Spend, checked
from remit.schemas.envelopes import Payload
from remit.schemas.hashing import operation_key
from remit.schemas.intents import Propose, Withdraw
from remit.schemas.keys import Key, name_of
from remit.schemas.model import Intent, checked_name
from remit.schemas.stops import AskHuman, HumanAnswered
from remit.schemas.tasks import Complete, RunStarted, StartRun
from remit.storage.vault import Vault
from remit.streams.client.arguments import wrapped_arguments
from remit.streams.client.completion import verdict_on
from remit.streams.client.dry_run import Call, rehearse
from remit.streams.client.journal import Terms, journalled
from remit.streams.client.operation_watch import Standing
from remit.streams.client.outcomes import Done, Outcome, Pending
from remit.streams.client.stopped import Waiting, as_stopped
from remit.streams.client.trail import Trail, references
from remit.streams.instrumentation import tracing
from remit.streams.link.requests import Decided, Link

T = TypeVar("T")

SUBMIT_WAIT_S = 10


class Run:
    """`state`, `state_version`, `budget` and `spent` are as they stood when the run began."""

    def __init__(self, link: Link, vault: Vault, key: Key, session: str, began: RunStarted) -> None:
        self._link, self._vault, self._key, self._began = link, vault, key, began
        self.session, self.task, self.number = session, began.task, began.run
        self.agent = name_of(key.actor)
        self.state: Any = None
        self.input: Any = None  # an assignment's
        self._top, self._is_handlers = self, False
        self._awaited: dict[str, None] = {}
        self.state_version = began.state_version
        self.budget, self.spent = began.budget or DEFAULT, began.spent or Spend()
        self._following: dict[str, list[Standing]] = {}
        self.trail = Trail(self.task, self.number, self._ask, self._wrap_redacted)

    def step(
        self, name: str, *, rests_on: Iterable[str] = (), confidence: float | None = None
    ) -> "Step":
        """The name is the operation's identity within the task: one name, one effect.

        A `confidence`, from 0 to 1, is recorded. Below the budget's, it stops the task.
        """
        return Step(self, checked_name(name, "step"), references(rests_on), confidence)

    async def dry_run(self, *plan: Call) -> list[Forecast]:
        """What each call would meet, were they made in order. Nothing is reserved or sent."""
        return await rehearse(self, plan)

    @overload
    async def record(
        self, name: str, make: Callable[[], Awaitable[T]], **terms: "Unpack[Terms[T]]"
    ) -> T: ...
    @overload
    async def record(self, name: str, make: Callable[[], T], **terms: "Unpack[Terms[T]]") -> T: ...
    async def record(
        self, name: str, make: Callable[[], Any], **terms: "Unpack[Terms[Any]]"
    ) -> Any:
        """Journal what cannot be made again, such as a model's reply. Later runs get it back.

        Every run gets the value as read from the journal: of the type that `make` is annotated
        to return, or else as plain JSON.
        """
        return await journalled(self, name, make, terms)

    async def complete(self, summary: object = None, *, state: object = None) -> Verdict:
        """Claim that the task is done, and wait for the verdict. Only a pass commits `state`.

        After a fail the task goes on. The claim is refused while an operation is open.
        """
        new_state = None if state is None else await self._wrap(jsonable(state))
        claim = Complete(self.task, self.number, await self._wrap(jsonable(summary)), new_state)
        return await verdict_on(self, claim)

    async def escalate(self, question: str) -> str:
        """Stop the task for a human. Once they extend it, the same question returns their note."""
        answer = await self._ask(AskHuman(self.task, self.number, await self._wrap(question)))
        return await self._vault.aopen(answer.get(HumanAnswered).note) or ""

    async def suspend(self) -> None:
        """Leave the task to the app's handler, which a worker runs when the task can go on."""
        top = self._top
        await top._ask(Suspend(top.task, top.number, tuple(top._awaited)[-64:]))

    @asynccontextmanager
    async def child(
        self, name: str, *, budget: Budget | None = None, labels: Mapping[str, str] | None = None
    ) -> AsyncIterator["Run"]:
        """Run a task of its own, under this one's key and out of this one's budget."""
        task = checked_name(f"{self.task}/{checked_name(name, 'task')}", "task")
        start = StartRun(task, None, budget, dict(labels or {}), self.task, self.number)
        human = self._began.on_behalf_of
        async with started(self._link, self._vault, self._key, self.session, start, human) as run:
            run._top = self._top
            yield run

    def _hear(self, decided: Decided) -> None:
        for event in decided.events:
            for standing in self._following.get(getattr(event, "key", ""), ()):
                standing.follow(event)

    @contextmanager
    def _follow(self, standing: Standing) -> Iterator[None]:
        followers = self._following.setdefault(standing.key, [])
        followers.append(standing)
        try:
            yield
        finally:
            followers.remove(standing)
            if not followers:
                del self._following[standing.key]

    async def _ask(self, intent: Intent, correlation: str | None = None) -> Decided:
        human = self._began.on_behalf_of
        with as_stopped():
            return await self._link.ask(
                self._key, self.session, intent, on_behalf_of=human, correlation=correlation
            )

    async def _wrap_redacted(self, value: object) -> Payload:
        """Not by name: a journalled reply may hold a call that has to be made as it was written."""
        return await self._vault.awrap_redacted(value, self._began.key_id, by_name=False)

    async def _wrap(self, value: object) -> Payload:
        return await self._vault.awrap(value, self._began.key_id)


@asynccontextmanager
async def started(
    link: Link, vault: Vault, key: Key, session: str, start: StartRun, human: str | None
) -> AsyncIterator[Run]:
    with as_stopped():
        began = (await link.ask(key, session, checked(start), on_behalf_of=human)).get(RunStarted)
    run = Run(link, vault, key, session, began)
    run.state, run.input = await vault.aopen(began.state), await vault.aopen(began.input)
    run._is_handlers = bool(start.round)
    with link.watch(session, run._hear):
        yield run


class Step:
    def __init__(
        self, run: Run, name: str, rests_on: tuple[str, ...], confidence: float | None
    ) -> None:
        self._confidence = confidence
        self._run, self.name, self._rests_on = run, name, rests_on
        self.key = operation_key(run._link.bus.namespace, run.session, run.agent, run.task, name)

    @overload
    async def call(self, tool: Tool[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R: ...
    @overload
    async def call(self, tool: str, /, **kwargs: Any) -> Any: ...
    async def call(self, tool: Tool[..., Any] | str, /, *args: Any, **kwargs: Any) -> Any:
        """Wait for the result, for days if a human takes days. Raise if there will be none.

        A handler does not wait for a human: it ends here, and is run again after the answer.
        """
        return (await self._done(tool, args, kwargs)).result

    async def _done(
        self, tool: Tool[..., Any] | str, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Done[Any]:
        is_enough = attrgetter("needs_no_process" if self._run._top._is_handlers else "has_ended")
        outcome = await self._propose(tool, args, kwargs, is_enough, None)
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
        return await self._propose(tool, args, kwargs, lambda it: it.is_at_rest, SUBMIT_WAIT_S)

    async def withdraw(self) -> None:
        await self._run._ask(Withdraw(self.key, self._run.number))

    async def _propose(
        self,
        tool: Tool[..., Any] | str,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        is_enough: Callable[[Standing], bool],
        wait_s: float | None,
    ) -> Outcome[Any]:
        run = self._run
        typed, name = (tool, tool.name) if isinstance(tool, Tool) else (None, tool)
        sealed = await wrapped_arguments(run, tool, args, kwargs)
        proposal = Propose(run.task, run.number, self.name, name, sealed, rests_on=self._rests_on)
        if self._confidence is not None:
            proposal = checked(replace(proposal, confidence=self._confidence))
        standing = Standing(self.key, f"{name} ({run.session})")
        traced = tracing.span("propose", name, "PRODUCER", operation=self.key)
        with run._follow(standing), traced as conclude:
            await run._ask(proposal, tracing.traceparent())
            with suppress(TimeoutError):
                async with asyncio.timeout(wait_s):
                    await standing.until(is_enough)
            conclude(standing.status, standing.status in ("failed", "ambiguous"))
        if standing.status in FINAL:
            run._top._awaited.pop(self.key, None)
        else:
            run._top._awaited[self.key] = None
        return await standing.outcome(run._vault, typed)
