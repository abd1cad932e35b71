"""How a proposed call stands, in the API's words."""

from remit.console.api.run_bodies import Proposal, Standing
from remit.streams.client.operation_watch import OperationWatch
from remit.streams.client.outcomes import Ambiguous, Pending
from remit.streams.client.run import Run
from remit.streams.client.step import SUBMIT_WAIT_S


async def standing_of(run: Run, name: str, proposal: Proposal, *, to_the_end: bool) -> Standing:
    """A call is `ambiguous` only once it needs a human. While Remit can settle it, it waits."""
    is_escalated = False

    def is_enough(watch: OperationWatch) -> bool:
        nonlocal is_escalated
        is_escalated = watch.is_escalated
        return watch.has_ended if to_the_end else watch.needs_no_process

    step = run.step(name, rests_on=proposal.rests_on, confidence=proposal.confidence)
    wait_s = None if to_the_end else SUBMIT_WAIT_S
    outcome = await step.propose(proposal.tool, (), proposal.args, is_enough, wait_s)
    if isinstance(outcome, Ambiguous) and not is_escalated:
        settling = f"Remit is finding out whether attempt {outcome.attempt} happened."
        outcome = Pending(outcome.key, reason=settling)
    return Standing.model_validate({"outcome": type(outcome).__name__.lower(), **vars(outcome)})
