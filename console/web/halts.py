"""The halt switch. It needs no Redis, and when Kafka is slow it says how far a change got."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from aiokafka.errors import KafkaError
from fastapi import Form, Request, Response

from remit.console.api.errors import HttpError
from remit.console.api.routing import Calling, Shared
from remit.console.web.rendering import render
from remit.console.web.visitors import go, signed_in_router
from remit.streams.kafka.topics import Unreachable
from remit.streams.link.requests import Unanswered

router = signed_in_router()

STEP_WITHIN_S = 5
Field = Annotated[str, Form(max_length=500)]


@router.get("/operations/halts")
async def halts(request: Request) -> Response:
    return render(request, "_halts.html")


@router.post("/operations/halt")
async def halt(
    request: Request,
    backend: Shared,
    caller: Calling,
    scope: Field,
    reason: Field = "",
    resume: Annotated[bool, Form()] = False,
) -> Response:
    """`scope` is all, agent:NAME or tool:NAME."""
    kind, _, name = scope.partition(":")
    if scope != "all" and not (kind in ("agent", "tool") and name):
        raise HttpError(422, "invalid_request", "Choose everything, an agent or a tool.")
    agent, tool = (name if kind == it else None for it in ("agent", "tool"))
    what, human = f"{kind} {name}" if name else "everything", caller.client.human()
    change, changed = ("resume", "resumed") if resume else ("halt", "halted")

    async with _or_else(f"nothing_was_{changed}", "Kafka does not answer, so nothing was sent."):
        await backend.client.governor.control()
    async with _or_else(
        f"{change}_not_confirmed",
        f"Kafka did not confirm the {change} of {what}, so do not count on it. "
        "It may still arrive: look at Operations once Kafka answers.",
    ):
        if resume:
            await human.resume(agent=agent, tool=tool, wait=False)
        else:
            await human.halt(agent=agent, tool=tool, reason=reason.strip(), wait=False)
    async with _or_else(
        f"{change}_recorded",
        f"The {change} of {what} is in the log, but not every decider has confirmed it. "
        "Each will obey it as soon as it reads it. Check that the deciders are running.",
    ):
        control = await backend.keys.control(max_age_ms=0)
        await backend.client.governor.sync(control.offset, caller.key)
    done = f"Resumed {what}." if resume else f"Halted {what}. Leased attempts may still land."
    return go(request, "/operations", done=done)


@asynccontextmanager
async def _or_else(outcome: str, detail: str) -> AsyncIterator[None]:
    """With no redirect, since the next page would need Kafka too."""
    try:
        async with asyncio.timeout(STEP_WITHIN_S):
            yield
    except (TimeoutError, KafkaError, Unreachable, Unanswered, HttpError):
        raise HttpError(504, outcome, detail) from None
