"""Claiming that a task is done, and waiting for the verdict."""

import asyncio

from remit.apps.verifiers import Verdict
from remit.schemas.stops import TaskEnded, TaskStopped, refusal_for, refusal_for_ended
from remit.schemas.tasks import Complete
from remit.schemas.verdicts import VerdictGiven, VerdictRecalled
from remit.streams.client.channel import Channel
from remit.streams.client.stopped import Stopped
from remit.streams.link.requests import Decided


async def verdict_on(channel: Channel, claim: Complete) -> Verdict:
    heard, vault = asyncio.Queue[Decided](), channel.vault
    with channel.link.watch(channel.session, heard.put_nowait):
        claimed = (await channel.ask(claim)).decision.sequence
        while True:
            decided = await heard.get()
            if decided.decision.sequence < claimed:
                continue  # it may hold the verdict on an earlier run's claim
            for event in decided.events:
                about = getattr(event, "agent", ""), getattr(event, "task", "")
                if about != (channel.agent, channel.task):
                    continue
                match event:
                    case VerdictGiven():
                        reasons = await vault.aopen(event.reasons) or ()
                        evidence = await vault.aopen(event.evidence)
                        return Verdict(event.passed, reasons, evidence, event.verifier)
                    case VerdictRecalled():
                        return Verdict(True, (), await vault.aopen(event.evidence), event.verifier)
                    case TaskStopped(cause="verifier"):
                        raise Stopped(refusal_for(event).detail)
                    case TaskEnded():
                        raise Stopped(refusal_for_ended(event.task, event.fate).detail)
