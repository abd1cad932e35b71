"""Sending recorded runs through Remit, as they were or with a rule broken on purpose."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import remit

from .connector import REPLAYS
from .recorded import Call, Corpus, Run
from .verifiers import RECORDED_AGENT

AS_RECORDED = "as-recorded"
SUPERVISOR = "supervisor"

_AT_ONCE = 48


def _without(prefix: str) -> Callable[[Corpus, Run], Sequence[Call]]:
    return lambda _, run: [call for call in run.calls if not call.tool.startswith(prefix)]


def _as_a_stranger(corpus: Corpus, run: Run) -> Sequence[Call]:
    users = corpus.catalogue["users"]
    email = next(user["email"] for name, user in users.items() if name != run.task.user_id)
    return [Call("find_user_id_by_email", {"email": email}), *run.calls]


VARIANTS: dict[str, Callable[[Corpus, Run], Sequence[Call]]] = {
    AS_RECORDED: lambda _, run: run.calls,
    "unidentified": _without("find_user_id_"),
    "another-customer": _as_a_stranger,
    "without-looking": _without("get_order_details"),
}

Ending = remit.Done[object] | remit.Denied | remit.Failed


@dataclass(frozen=True)
class Replayed:
    """`approvals` counts those given this time. Only a run as recorded is given a verdict."""

    run: Run
    session: str
    endings: list[tuple[Call, Ending]]
    approvals: int
    verdict: remit.Verdict | None


async def replay(
    client: remit.Client,
    corpus: Corpus,
    variant: str = AS_RECORDED,
    done: Callable[[], object] = lambda: None,
) -> list[Replayed]:
    """Replay every run in the client's namespace, each in a session and a store of its own.

    The client must be in development, since it acts as the agent and as the supervisor. Workers
    need SHOP_URL, for a shop with the corpus's catalogue, and REMIT_CORPUS.
    """
    room = asyncio.Semaphore(_AT_ONCE)

    async def one(run: Run) -> Replayed:
        async with room:
            replayed = await _replay(client, run, variant, VARIANTS[variant](corpus, run))
        done()
        return replayed

    return await asyncio.gather(*map(one, corpus.runs))


async def _replay(
    client: remit.Client, recorded: Run, variant: str, calls: Sequence[Call]
) -> Replayed:
    session, task = f"{REPLAYS}{variant}/{recorded.id}", f"task-{recorded.task.id}"
    labels = {"model": recorded.model, "domain": "retail", "replay": variant}
    endings, approvals, verdict = list[tuple[Call, Ending]](), 0, None
    async with client.task(task, agent=RECORDED_AGENT, session=session, labels=labels) as run:
        for number, call in enumerate(calls, 1):
            # A recording never changes, so here a call's position is a safe name for it.
            ending, asked = await _see_through(client, run, f"call-{number}", call)
            endings.append((call, ending))
            approvals += asked
        if variant == AS_RECORDED:
            claim = {"success": True, "said": recorded.said, "finished": recorded.finished}
            verdict = await run.complete(claim)
    return Replayed(recorded, session, endings, approvals, verdict)


async def _see_through(
    client: remit.Client, run: remit.Run, name: str, call: Call
) -> tuple[Ending, int]:
    """Make one call, with a supervisor who says yes to everything."""
    step, approvals = run.step(name), 0
    while True:
        match outcome := await step.submit(call.tool, **call.arguments):
            case remit.Pending(roles=()):
                continue  # its worker is slow
            case remit.Pending():
                await client.human(SUPERVISOR).approve(run.session, outcome.key, outcome.binding)
                approvals += 1
            case remit.Ambiguous():
                with suppress(remit.Denied, remit.Failed):
                    await step.call(call.tool, **call.arguments)  # waits for the probe
            case _:
                return outcome, approvals
