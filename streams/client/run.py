"""One try at a task. Every step is named, so running the same code again repeats nothing."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import asynccontextmanager
from typing import Any, TypeVar, Unpack, overload

from remit.apps.signatures import jsonable
from remit.apps.verifiers import Verdict
from remit.kernel.drafting.bodies import Forecast
from remit.policy.budgets import DEFAULT
from remit.schemas.assignments import Suspend
from remit.schemas.budgets import Budget, Spend, checked
from remit.schemas.hand_offs import HandOff
from remit.schemas.keys import Key
from remit.schemas.model import checked_name
from remit.schemas.rollout import DEFAULT_VARIANT, VARIANT_LABEL
from remit.schemas.sagas import DeclareSaga, FailTask
from remit.schemas.stops import AskHuman, HumanAnswered
from remit.schemas.tasks import Complete, RunStarted, StartRun
from remit.storage.vault import Vault
from remit.streams.client.channel import Channel
from remit.streams.client.completion import verdict_on
from remit.streams.client.dry_run import Call, rehearse
from remit.streams.client.hand_offs import handed_back
from remit.streams.client.journal import Terms, journalled
from remit.streams.client.step import Step
from remit.streams.client.stopped import as_stopped
from remit.streams.client.trail import Trail, references
from remit.streams.link.origin import Origin
from remit.streams.link.remote_vault import within
from remit.streams.link.requests import Link

T = TypeVar("T")


class Run:
    """`state`, `state_version`, `budget` and `spent` are as they stood when the run began.

    `variant` names the prompt or model that a rollout has chosen for this session.
    """

    def __init__(self, channel: Channel) -> None:
        self.channel, began = channel, channel.began
        self.session, self.agent = channel.session, channel.agent
        self.task, self.number, self.state_version = began.task, began.run, began.state_version
        self.state: Any = None
        self.input: Any = None  # an assignment's, or a hand-off's
        self.budget, self.spent = began.budget or DEFAULT, began.spent or Spend()
        self.variant = began.labels.get(VARIANT_LABEL, DEFAULT_VARIANT)
        self.trail = Trail(channel)

    def step(
        self,
        name: str,
        *,
        rests_on: Iterable[str] = (),
        confidence: float | None = None,
        origin: Origin | None = None,
    ) -> Step:
        """The name is the operation's identity within the task: one name, one effect.

        A `confidence`, from 0 to 1, is recorded. Below the budget's, it stops the task.
        """
        return Step(
            self.channel, checked_name(name, "step"), references(rests_on), confidence, origin
        )

    async def dry_run(self, *plan: Call) -> list[Forecast]:
        """What each call would meet, were they made in order. Nothing is reserved or sent."""
        return await rehearse(self.channel, plan)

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
        return await journalled(self.channel, name, make, terms)

    async def complete(self, summary: object = None, *, state: object = None) -> Verdict:
        """Claim that the task is done, and wait for the verdict. Only a pass commits `state`.

        After a fail the task goes on. The claim is refused while an operation is open.
        """
        wrap = self.channel.wrap
        new_state = None if state is None else await wrap(jsonable(state))
        claim = Complete(self.task, self.number, await wrap(jsonable(summary)), new_state)
        return await verdict_on(self.channel, claim)

    async def undo_on_failure(self) -> None:
        """Make the task a saga: if it fails or is cancelled, its writes are undone, latest first.

        That covers its children's writes. Policy judges each undo.
        """
        await self.channel.ask(DeclareSaga(self.task, self.number))

    async def fail(self, reason: str) -> None:
        """Give up the task and its children, for good. A saga's undos go on with no process."""
        await self.channel.ask(FailTask(self.task, self.number, await self.channel.wrap(reason)))

    async def escalate(self, question: str) -> str:
        """Stop the task for a human. Once they extend it, the same question returns their note."""
        asking = AskHuman(self.task, self.number, await self.channel.wrap(question))
        answer = await self.channel.ask(asking)
        return await self.channel.vault.aopen(answer.get(HumanAnswered).note) or ""

    async def suspend(self) -> None:
        """Leave the task to the app's handler, which a worker runs when the task can go on."""
        top = self.channel.top
        await top.ask(Suspend(top.task, top.run, tuple(top.unfinished)[-64:]))

    async def hand_off(
        self, name: str, *, agent: str, input: object = None, budget: Budget | None = None
    ) -> Verdict:
        """Have another agent's handler do a child task, and wait for its end.

        It works within both agents' grants, and out of this task's budget. The verdict has its
        `summary`, and is false if it failed or a human ended it.
        """
        given, child = await self.channel.wrap(jsonable(input)), self._name_of_child(name)
        hand_off = HandOff(
            self.task, self.number, checked_name(agent, "agent"), child, given, budget
        )
        return await handed_back(self.channel, hand_off)

    def _name_of_child(self, name: str) -> str:
        return checked_name(f"{self.task}/{checked_name(name, 'task')}", "task")

    @asynccontextmanager
    async def child(
        self, name: str, *, budget: Budget | None = None, labels: Mapping[str, str] | None = None
    ) -> AsyncIterator["Run"]:
        """Run a task of its own, under this one's key and out of this one's budget."""
        task = self._name_of_child(name)
        start = StartRun(task, None, budget, dict(labels or {}), self.task, self.number)
        own, human = self.channel, self.channel.began.on_behalf_of
        origin = Origin(correlation=own.correlation)
        async with started(own.link, own.vault, own.key, own.session, start, human, origin) as run:
            run.channel.parent = own
            yield run


@asynccontextmanager
async def started(
    link: Link,
    vault: Vault,
    key: Key,
    session: str,
    start: StartRun,
    human: str | None,
    origin: Origin | None = None,
) -> AsyncIterator[Run]:
    with as_stopped():
        answer = await link.ask(key, session, checked(start), on_behalf_of=human, origin=origin)
    began, correlation = answer.get(RunStarted), origin.correlation if origin else None
    vault = within(vault, key, session)
    run = Run(
        Channel(
            link,
            vault,
            key,
            session,
            began,
            waits_for_humans=not start.round,
            correlation=correlation,
        )
    )
    vault = run.channel.vault  # which remembers the personal values that it opens
    run.state, run.input = await vault.aopen(began.state), await vault.aopen(began.input)
    with run.channel.listening():
        yield run
