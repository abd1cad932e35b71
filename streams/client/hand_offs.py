"""Handing a child task to another agent, and waiting for its end."""

import asyncio

from remit.apps.verifiers import Verdict
from remit.schemas.budgets import checked
from remit.schemas.hand_offs import HandedBack, HandOff
from remit.schemas.stops import TaskEnded, TaskExtended, TaskStopped
from remit.schemas.tasks import TaskCompleted
from remit.streams.client.channel import Channel
from remit.streams.client.stopped import Waiting
from remit.streams.link.requests import Decided

_NEWS = (TaskCompleted, TaskEnded, TaskStopped, TaskExtended)


async def handed_back(channel: Channel, hand_off: HandOff) -> Verdict:
    """It asks again whenever there is news of the child, or of a task that the child draws on."""
    has_news, asking = asyncio.Event(), checked(hand_off)

    def hear(decided: Decided) -> None:
        for event in decided.events:
            if isinstance(event, _NEWS) and f"{asking.child}/".startswith(f"{event.task}/"):
                has_news.set()

    with channel.link.watch(channel.session, hear):
        while not (back := (await channel.ask(asking)).find(HandedBack)):
            if not channel.top.waits_for_humans:
                raise Waiting
            await has_news.wait()
            has_news.clear()
    summary, evidence = [await channel.vault.aopen(it) for it in (back.summary, back.evidence)]
    if back.fate:
        return Verdict(False, summary or f"It was {back.fate.replace('_', ' ')}.")
    return Verdict(True, (), evidence, back.verifier, summary)
