"""Workflow first: a task goes to plain code where some fits, and to the model only otherwise."""

import itertools
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from remit.agents.granted import granted_tools
from remit.agents.loop.completion import Result, claim
from remit.agents.loop.options import LoopOptions
from remit.agents.loop.plan_and_act import LOOP, Work
from remit.agents.loop.window import check_goal
from remit.apps.verifiers import Verdict
from remit.schemas.errors import RemitError
from remit.streams.client.journal import recalled
from remit.streams.client.run import Run

Workflow = Callable[[Run, str], Awaitable[Any]]
W = TypeVar("W", bound=Workflow)


@dataclass
class Loop(LoopOptions):
    """An agent's way of working. It holds nothing of any task, so one serves many at once."""

    _workflows: dict[str, tuple[Callable[[str], object], Workflow]] = field(
        default_factory=dict, init=False, repr=False
    )

    def workflow(self, *, when: Callable[[str], object]) -> Callable[[W], W]:
        """Register `async def (run, goal)`, which returns the answer. The first that fits wins."""

        def register(function: W) -> W:
            if (name := function.__name__) in (LOOP, *self._workflows):
                raise RemitError(f"A route is already called {name}. Rename the workflow.")
            self._workflows[name] = when, function
            return function

        return register

    async def work(self, run: Run, goal: str, *, untrusted: bool = False) -> Result:
        """Do the task, or resume it. `untrusted` says that the goal holds a stranger's words."""
        options = self.as_variant(run.variant)
        if options.undo_on_failure:
            await run.undo_on_failure()
        began = await recalled(run.channel, "route")
        began = began or await self._route(run, options, goal, untrusted)
        route, goal = began["route"], began["goal"]
        if route == LOOP:
            return await Work(run, options, goal, began["tools"]).finish(began["state"])
        if route not in self._workflows:
            raise RemitError(f"{run.task} began in the workflow {route}. Put it back to finish.")
        answer = await self._workflows[route][1](run, goal)
        for attempt in itertools.count(1):
            ruling = await claim(run, options, f"verdict-{attempt}", goal, answer)
            if isinstance(ruling, Verdict):
                return Result(answer, ruling, route)
            await run.escalate(f"Claim {attempt} of the workflow {route} failed: {ruling}")
        raise AssertionError("unreachable")

    async def _route(self, run: Run, options: LoopOptions, goal: str, untrusted: bool) -> Any:
        if not (isinstance(goal, str) and goal.strip()):
            raise RemitError("A goal is some text that says what to do.")
        route = next((name for name, (fits, _) in self._workflows.items() if fits(goal)), LOOP)
        if route == LOOP:
            check_goal(goal, options.window_tokens)  # before it is in the journal for good
        tools = {tool.name: tool.safety for tool in await granted_tools(run)}
        began = {"route": route, "goal": goal, "state": run.state, "tools": tools}
        return await run.record(
            "route", lambda: began, labels={"route": route}, untrusted=untrusted
        )
