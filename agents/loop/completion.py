"""Claiming that the task is done, once for each answer however often the task is resumed."""

from dataclasses import dataclass
from typing import Any

from remit.agents.loop.options import LoopOptions
from remit.apps.verifiers import Verdict
from remit.schemas.verdicts import BUILT_IN
from remit.streams.client.journal import recalled
from remit.streams.client.run import Run


@dataclass(frozen=True)
class Result:
    """True if its verdict passed. `route` is a workflow's name, or `loop`."""

    answer: Any
    verdict: Verdict
    route: str

    def __bool__(self) -> bool:
        return bool(self.verdict)


async def claim(
    run: Run, options: LoopOptions, name: str, goal: str, answer: object
) -> Verdict | str:
    """The verdict that ends the work, or else the verifier's reasons to go on with it."""
    if reasons := await recalled(run.channel, name):
        return str(reasons)
    state = options.state(run.state, answer) if options.state else None
    verdict = await run.complete({"goal": goal, "answer": answer}, state=state)
    if verdict or verdict.verifier == BUILT_IN:  # Remit failed it: only a new run can help
        return verdict
    reasons = " ".join(verdict.reasons) or "The verifier gave no reason."
    return str(await run.record(name, lambda: reasons))
