"""How a proposed call stands, in the API's words."""

from operator import attrgetter

from remit.console.api.run_bodies import Proposal, Standing
from remit.streams.client.outcomes import Accepted, Bounced
from remit.streams.client.run import Run
from remit.streams.client.step import SUBMIT_WAIT_S
from remit.streams.link.origin import Origin

# A client that knows no `status` for these still waits for the one, and gives the other up.
_NARROWER: dict[type, dict[str, str]] = {
    Accepted: {"outcome": "pending", "status": "accepted"},
    Bounced: {"outcome": "failed", "status": "bounced"},
}


async def standing_of(run: Run, name: str, proposal: Proposal, *, to_the_end: bool) -> Standing:
    """A call is `ambiguous` only once it needs a human. While Remit can settle it, it waits."""
    is_enough = attrgetter("has_ended" if to_the_end else "needs_no_process")
    origin = Origin(**dict(proposal.origin)) if proposal.origin else None
    step = run.step(name, rests_on=proposal.rests_on, confidence=proposal.confidence, origin=origin)
    wait_s = None if to_the_end else SUBMIT_WAIT_S
    outcome = await step.propose(proposal.tool, (), proposal.args, is_enough, wait_s)
    words = _NARROWER.get(type(outcome)) or {"outcome": type(outcome).__name__.lower()}
    return Standing.model_validate(words | vars(outcome))
