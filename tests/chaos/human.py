"""The human that the `nothing` row needs: scripted, and truthful about what the receiver holds."""

import asyncio
import time
from contextlib import suppress

import remit
from remit.kernel.timing import CLOCK_SKEW_MS
from remit.schemas.codec import decode, events_of
from remit.schemas.envelopes import Decision
from remit.schemas.operations import AttemptGranted, Escalated, Proposed
from tests.chaos.terms import SETTLE_S


class Operator:
    def __init__(self, client, ask_receiver, spawn):
        self._human, self._ask_receiver, self._spawn = client.human("admin"), ask_receiver, spawn
        self._grants = {}  # the latest attempt of each write that has no probe
        client.link.bus.listen(self._hear)

    def _hear(self, record):
        decision = decode(record.value, Decision)
        for event in events_of(decision):
            match event:
                case Proposed(tool="nothing"):
                    self._grants[event.key] = None
                case AttemptGranted() if event.key in self._grants:
                    self._grants[event.key] = event
                case Escalated(cause="ambiguous") if event.key in self._grants:
                    self._spawn(self._settle(decision.session, self._grants[event.key]))

    async def _settle(self, session, grant):
        if await self._ask_receiver(f"keys/{grant.key}") is None:
            settled_s = (grant.deadline_ms + CLOCK_SKEW_MS) / 1000 + SETTLE_S
            await asyncio.sleep(settled_s + 0.1 - time.time())
        found = await self._ask_receiver(f"keys/{grant.key}")
        with suppress(remit.RefusalError):  # a late report has settled it meanwhile
            await self._human.resolve(
                session, grant.key, grant.attempt, happened=found is not None, result=found
            )
