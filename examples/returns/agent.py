"""The agent: a model, the returns policy, and each customer's own history."""

from pathlib import Path

from pydantic_ai.models import Model

import remit
from examples.returns.shop import TICKETS
from remit.agents.loop import Documents, Loop, Memory, Result

INSTRUCTIONS = (
    "You settle tickets about damaged goods. First search for the returns policy, and look up the "
    "order. Then do as the policy says, given this customer's earlier tasks. If a shipment fails, "
    "give up."
)


def desk(model: Model | str, instructions: str = INSTRUCTIONS) -> Loop:
    return Loop(
        model,
        instructions=instructions,
        documents=Documents(Path(__file__).with_name("help"), untrusted=True),
        memory=Memory(by_customer=True),
        undo_on_failure=True,
    )


async def handle(client: remit.Client, loop: Loop, name: str) -> Result:
    ticket = TICKETS[name]
    async with client.task(name, agent="returns", subject=ticket.customer) as run:
        return await loop.work(run, ticket.text, untrusted=True)
