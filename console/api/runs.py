"""An agent's commands. Every step is named, so any request can be sent again."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated, Any

import msgspec
from fastapi import Depends, Path

from remit.console.api import run_bodies as b
from remit.console.api.errors import HttpError
from remit.console.api.handles import handle_for, value_of
from remit.console.api.keys import Caller
from remit.console.api.routing import Calling, keyed_router
from remit.console.api.standings import standing_of
from remit.schemas.budgets import Budget, Spend, checked
from remit.schemas.tasks import Journal, Recall, Recalled, RunStarted
from remit.streams.client.channel import Channel
from remit.streams.client.run import Run
from remit.streams.link.origin import Origin
from remit.streams.link.requests import Unanswered

VERDICT_WAIT_S = 45

router = keyed_router("runs")


def _started(caller: Caller, run: Run) -> b.Started:
    began = run.channel.began
    kept = [run.session, run.task, run.number, began.on_behalf_of, began.key_id]
    kept += [run.channel.correlation] if run.channel.correlation else []
    return b.Started(
        run=handle_for(caller, "run", kept),
        session=run.session,
        task=run.task,
        number=run.number,
        state=run.state,
        budget=msgspec.to_builtins(run.budget),
        spent=msgspec.to_builtins(run.spent),
    )


async def _rejoined(caller: Calling, run: str) -> AsyncIterator[Run]:
    session, task, number, human, key_id, *more = value_of(caller, "run", run)
    link, began = caller.client.link, RunStarted(caller.grant.name, task, number, human, key_id)
    correlation = next(iter(more), None)
    channel = Channel(
        link, caller.client.vault, caller.key, session, began, correlation=correlation
    )
    with channel.listening():
        yield Run(channel)


Running = Annotated[Run, Depends(_rejoined)]
Named = Annotated[str, Path(description="Yours to choose, and unique within the task.")]


def _spend(amount: b.Amount | None) -> Spend | None:
    return Spend(**dict(amount)) if amount else None


def _terms(task: b.Child) -> dict[str, Any]:
    budget = task.budget and Budget(**dict(task.budget))
    return task.model_dump(exclude={"task"}) | {"budget": budget}


@router.post("/runs", status_code=201)
async def start_run(caller: Calling, start: b.Start) -> b.Started:
    """Begin or resume a task. Requests of its earlier runs are refused from here on."""
    terms = _terms(start)
    terms["origin"] = Origin(**dict(start.origin)) if start.origin else None
    async with caller.client.task(start.task, **terms) as run:
        return _started(caller, run)


@router.post("/runs/{run}/children", status_code=201)
async def start_child(caller: Calling, run: Running, start: b.Child) -> b.Started:
    """Begin or resume a task under this one, out of this one's budget."""
    async with run.child(start.task, **_terms(start)) as child:
        return _started(caller, child)


@router.put("/runs/{run}/hand-offs/{name:path}")
async def hand_off(run: Running, name: Named, task: b.HandOff) -> b.ChildJudgement | None:
    """Have another agent do a child task. Null if it has not ended in 45 s: then ask again."""
    budget = Budget(**dict(task.budget)) if task.budget else None
    try:
        async with asyncio.timeout(VERDICT_WAIT_S):
            verdict = await run.hand_off(name, agent=task.agent, input=task.input, budget=budget)
    except TimeoutError:
        return None
    return b.ChildJudgement.model_validate(verdict, from_attributes=True)


@router.put("/runs/{run}/steps/{name:path}", response_model_exclude_unset=True)
async def propose(run: Running, name: Named, proposal: b.Proposal) -> b.Standing:
    """Propose a call, or learn how it stands. Waits for no human, and 10 s for a worker."""
    return await standing_of(run, name, proposal, to_the_end=False)


@router.delete("/runs/{run}/steps/{name:path}", status_code=204)
async def withdraw_step(run: Running, name: Named) -> None:
    """Take back a call of which nothing has been sent."""
    await run.step(name).withdraw()


@router.post("/runs/{run}/recall/{name:path}")
async def recall(run: Running, name: Named, reserve: b.Amount | None = None) -> b.Kept:
    """What the task's journal holds under the name. If nothing, 404, and the body is reserved."""
    asking = Recall(run.task, run.number, name, _spend(reserve))
    if not (found := (await run.channel.ask(checked(asking))).find(Recalled)):
        raise HttpError(404, "unknown_entry", "the task's journal has no such entry")
    return b.Kept(value=await run.channel.vault.aopen(found.value))


@router.put("/runs/{run}/journal/{name:path}")
async def record(run: Running, name: Named, entry: b.Entry) -> b.Kept:
    """Keep a value that cannot be made again. The first one stands, and is the answer."""
    value, used = await run.channel.wrap_redacted(entry.value), _spend(entry.used)
    keeping = Journal(run.task, run.number, name, value, used, entry.labels, entry.untrusted)
    first = (await run.channel.ask(checked(keeping))).find(Recalled) or keeping
    return b.Kept(value=await run.channel.vault.aopen(first.value))


@router.post("/runs/{run}/escalate")
async def escalate(run: Running, asking: b.Question) -> b.Answer:
    """Stop the task for a human: `task_stopped`. Once they extend it, this gives their note."""
    return b.Answer(note=await run.escalate(asking.question))


@router.post("/runs/{run}/undo-on-failure", status_code=204)
async def undo_on_failure(run: Running) -> None:
    """Make the task a saga: if it fails or is cancelled, its writes are undone, latest first."""
    await run.undo_on_failure()


@router.post("/runs/{run}/fail", status_code=204)
async def fail(run: Running, failure: b.Failure) -> None:
    """Give up the task and its children, for good."""
    await run.fail(failure.reason)


@router.post("/runs/{run}/complete")
async def complete(run: Running, claim: b.Completion) -> b.Judgement:
    """Claim that the task is done, and get the verdict. Refused while an operation is open."""
    try:
        async with asyncio.timeout(VERDICT_WAIT_S):
            verdict = await run.complete(claim.summary, state=claim.state)
    except TimeoutError:
        raise Unanswered(f"No verdict came in {VERDICT_WAIT_S} s.") from None
    return b.Judgement.model_validate(verdict, from_attributes=True)
