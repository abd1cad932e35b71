"""Running a candidate on a case, under the real kernel and policy, in memory."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from remit.apps.app import App
from remit.insight.evals.bench import SESSION, Bench
from remit.insight.evals.cases import Case
from remit.insight.evals.given import QUESTIONS, Given
from remit.insight.evals.scoring import Judge, Marked, Scored, mark, scored_by
from remit.insight.evals.stand_ins import Recording, standing_in
from remit.insight.history.folding import fold
from remit.insight.history.replaying import Reopened
from remit.insight.runs import digest
from remit.schemas.errors import RemitError
from remit.schemas.rollout import DEFAULT_VARIANT
from remit.streams.client.connection import Client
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
                bench = Bench(world.client, app, recording)
                with world.client.link.watch(SESSION, bench.hear):
                    faults = await self._run(bench, given, task)
                controls = [await world.client.governor.control()]
                folded = fold(SESSION, bench.decisions, controls, Reopened(world.client.vault))
        finally:
            recorded_reads.reset(reading)
        [run] = (it.run for it in folded if (it.run.agent, it.run.task) == (given.agent, task))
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
        client, faults = bench.client, []
        if self.variant != DEFAULT_VARIANT:
            await client.human("admin").stage(self.variant, agent=given.agent, percent=100)
        answering = asyncio.create_task(bench.answer_holds())
        try:
            async with asyncio.timeout(self.timeout_s) as limit:
                await self._work(client, given, task)
        except (Stopped, Denied, Failed):  # endings that the case's rules judge
            pass
        except TimeoutError:
            if not limit.expired():
                raise
            faults.append(f"it was not done after {self.timeout_s:g} s")
        finally:
            answering.cancel()
        return faults + bench.faults

    async def _work(self, client: Client, given: Given, task: str) -> None:
        """After each question that a human answered, it is run again, as it would really be."""
        terms: dict[str, Any] = {"agent": given.agent, "session": SESSION}
        for answer in (*given.answers, None):
            try:
                async with client.task(task, on_behalf_of=given.on_behalf_of, **terms) as run:
                    run.state, run.input = given.state, given.goal
                    await self.candidate(run, given.goal)
                return
            except Stopped as stop:
                if answer is None or stop.cause not in QUESTIONS:
                    raise
                await client.human("operator").extend(task=task, note=answer, **terms)
