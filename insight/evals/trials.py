"""Running a candidate on a case, under the real kernel and policy, in memory."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from remit.apps.app import App
from remit.insight.evals.bench import SESSION, Bench
from remit.insight.evals.cases import Case
from remit.insight.evals.families import with_children
from remit.insight.evals.given import Given
from remit.insight.evals.scoring import Judge, Marked, Scored, mark, scored_by
from remit.insight.evals.stand_ins import Recording, standing_in
from remit.insight.history.folding import fold
from remit.insight.history.replaying import Reopened
from remit.insight.runs import digest
from remit.schemas.errors import RemitError
from remit.schemas.rollout import DEFAULT_VARIANT
from remit.streams.client.outcomes import Denied, Failed
from remit.streams.client.recorded_reads import recorded_reads
from remit.streams.client.run import Run
from remit.streams.client.stopped import Stopped

Candidate = Callable[[Run, str], Awaitable[object]]


@dataclass(frozen=True)
class Trials:
    """Without `verify`, every claim passes: a verifier may look for effects, and there are none."""

    runtime: Callable[..., AbstractAsyncContextManager[Any]]  # `remit.testing`'s, a layer above
    app: App
    candidate: Candidate
    variant: str = DEFAULT_VARIANT
    verify: bool = False
    timeout_s: float = 300
    judge: Judge | None = None

    async def score(self, case: Case, repeat: int = 1) -> Scored:
        return scored_by(case, [await self._trial(case, n) for n in range(1, repeat + 1)])

    async def _trial(self, case: Case, number: int) -> Marked:
        if (given := case.given) is None:
            raise RemitError(f"The case {case.name} has no `given`. Record the set again.")
        if unknown := sorted({it.tool for it in given.results} - self.app.tools.keys()):
            raise RemitError(f"{case.name} records {unknown[0]}, which the app does not have.")
        recording, task = Recording(given.results), case.match.get("task", "task")
        app = standing_in(self.app, recording, verify=self.verify)
        reading = recorded_reads.set(msgspec.to_builtins(given.read))
        try:
            async with self.runtime(app, now=given.at) as world:
                bench = Bench(world.client, app, recording, given.answers)
                with world.client.link.watch(SESSION, bench.hear):
                    faults = await self._run(bench, given, task)
                controls = [await world.client.governor.control()]
                folded = fold(SESSION, bench.decisions, controls, Reopened(world.client.vault))
        finally:
            recorded_reads.reset(reading)
        [run] = (it.run for it in folded if (it.run.agent, it.run.task) == (given.agent, task))
        run = with_children(run, (it.run for it in folded))
        run = replace(run, id=digest([case.match, number]), name=f"{case.name} #{number}")
        if case.outcome == "success" and (ending := bench.endings.get(task, "it made no claim")):
            faults.append(ending)
        if case.outcome == "success" and not self.verify:  # a claim is all that can be asked for
            case = msgspec.structs.replace(case, outcome=None)
        faults += [f"it made an unrecorded write: {it}" for it in recording.unknown_writes]
        if faults := [*faults, *(await asyncio.to_thread(mark, case, run, self.judge)).faults]:
            faults += [f"the case has no result for {it}" for it in recording.misses]
        return Marked(run.id, run.name, tuple(faults))

    async def _run(self, bench: Bench, given: Given, task: str) -> list[str]:
        if self.variant != DEFAULT_VARIANT:
            await bench.client.human("admin").stage(self.variant, agent=given.agent, percent=100)
        both = [asyncio.create_task(it) for it in (self._work(bench, given, task), bench.serve())]
        try:
            done, _ = await asyncio.wait(
                both, timeout=self.timeout_s, return_when=asyncio.FIRST_COMPLETED
            )
        finally:
            for each in both:
                each.cancel()
            await asyncio.wait(both)
        for each in done:
            with suppress(Stopped, Denied, Failed):  # endings that the case's rules judge
                each.result()
        return bench.faults if done else [f"it was not done after {self.timeout_s:g} s"]

    async def _work(self, bench: Bench, given: Given, task: str) -> None:
        """After each question that a human answered, it is run again, as it would really be."""
        terms: dict[str, Any] = {"agent": given.agent, "on_behalf_of": given.on_behalf_of}
        while True:
            bench.own_stop = None
            try:
                async with bench.client.task(task, session=SESSION, **terms) as run:
                    run.state = given.state
                    run.input = given.goal if given.input is None else given.input
                    await self.candidate(run, given.goal)
                return
            except Stopped:
                if not (bench.own_stop and await bench.extend(bench.own_stop)):
                    raise
