"""Whether a task is done is for the shop to say, and never for the agent."""

import asyncio
import threading
from dataclasses import replace
from functools import cache

import remit

from .connector import Shop
from .recorded import Corpus, load_corpus

RECORDED_AGENT = "recorded"

_load_once, _loading = cache(load_corpus), threading.Lock()


def _corpus() -> Corpus:
    with _loading:  # many claims arrive together
        return _load_once()


async def each_write_landed_once(claim: remit.Claim) -> remit.Verdict:
    shop, writes = Shop(claim.session), [r for r in claim.receipts if r.safety == "external"]
    counts = {write.step: len(await shop.applied(write.key)) for write in writes}
    reasons = [f"the shop made {step} {n} times" for step, n in counts.items() if n != 1]
    return remit.Verdict(not reasons, reasons, evidence={"writes": counts})


async def as_the_benchmark_scores(claim: remit.Claim) -> remit.Verdict:
    """The store must be as the task's ground truth leaves it, and the customer must be told."""
    state = await Shop(claim.session).state()
    corpus, task_id = await asyncio.to_thread(_corpus), claim.task.removeprefix("task-")
    of_the_task = next(run for run in corpus.runs if run.task.id == task_id)
    run = replace(of_the_task, said=claim.summary["said"], finished=claim.summary["finished"])
    faults = await asyncio.to_thread(corpus.faults, run, state["changes"])
    return remit.Verdict(not faults, faults, evidence={"store": state["digest"]})
