"""Running Remit itself: the halt switch, views, limits and breakers."""

import asyncio
import logging
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Form, Request, Response

from remit.console.api.errors import HttpError
from remit.console.api.keys import Caller
from remit.console.api.routing import Backend, Calling, Shared
from remit.console.web.answers import explained
from remit.console.web.rendering import render
from remit.console.web.visitors import go, signed_in_router
from remit.kernel.rules.reservations import period_at
from remit.policy.control.grants import OPERATOR, require_unconfined
from remit.projections.engine import rebuild
from remit.projections.engine.redis_layout import RedisUnreachable
from remit.projections.gauges import Breaker, LimitUsage
from remit.projections.queries.views import ViewBehind
from remit.schemas.control import Limit
from remit.schemas.errors import RemitError
from remit.streams.link.requests import Unanswered

router = signed_in_router()
_log = logging.getLogger("remit.http")

_SCOPES_SHOWN = 5
_ACKNOWLEDGED_WITHIN_S = 10
Field = Annotated[str, Form(max_length=500)]


@dataclass(frozen=True, slots=True)
class Drawn:
    """A limit, and the scopes that last drew on it in the present period."""

    limit: Limit
    period: str
    scopes: list[LimitUsage]


async def _gauges(backend: Backend, caller: Caller) -> dict[str, Any]:
    """The halt switch is on this page, so the page must not need Redis."""
    control, now_ms = await backend.keys.control(), backend.client.link.clock()
    tools = control.manifest.tools
    limits = {limit.name: limit for tool in tools.values() for limit in tool.spec.limits}
    gauges: dict[str, Any] = {"views": [], "limits": [], "breakers": [], "unread": ""}
    try:
        gauges["views"] = await backend.views.status()
        for name, limit in sorted(limits.items()):
            period = period_at(limit, now_ms)
            page = await backend.views.usage(control.lineage.stored("limit", name))
            seen = (usage for usage in page.items if caller.may_see(usage.session, ""))
            scopes = [usage for usage in seen if usage.period == period]
            gauges["limits"].append(Drawn(limit, period, scopes[:_SCOPES_SHOWN]))
        gauges["breakers"] = _by_circuit((await backend.views.breakers()).items)
    except (ViewBehind, RedisUnreachable) as why:
        gauges["unread"] = str(why)
    return gauges


def _by_circuit(breakers: list[Breaker]) -> list[list[Breaker]]:
    circuits: dict[tuple[str, str], list[Breaker]] = {}
    for breaker in breakers:
        circuits.setdefault((breaker.tool, breaker.circuit), []).append(breaker)
    return list(circuits.values())


@router.get("/operations")
async def operations(request: Request, backend: Shared, caller: Calling) -> Response:
    agents = {grant.name for grant in request.state.control.grants.values() if grant.is_agent}
    return render(
        request, "operations.html", agents=sorted(agents), **await _gauges(backend, caller)
    )


@router.get("/operations/gauges")
async def gauges(request: Request, backend: Shared, caller: Calling) -> Response:
    return render(request, "_gauges.html", **await _gauges(backend, caller))


@router.post("/operations/rebuild")
async def begin_rebuild(
    request: Request, backend: Shared, caller: Calling, view: Field
) -> Response:
    """Views are no part of the ledger, so this is no command, and no decider checks the role."""
    if not caller.grant.has_role(OPERATOR):
        raise HttpError(403, "role_not_granted", "Only an operator can rebuild a view.")
    require_unconfined(caller.grant)
    await asyncio.to_thread(rebuild.begin, backend.client.settings, view)
    _log.info("%s began a rebuild of the view %r", caller.grant.actor, view)
    return go(
        request, "/operations", done=f"Rebuilding {view}. Readers keep the old build till then."
    )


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
    human, agent, tool = (
        caller.client.human(),
        *(name if kind == it else None for it in ("agent", "tool")),
    )
    what = f"{kind} {name}" if name else "everything"
    try:
        async with asyncio.timeout(_ACKNOWLEDGED_WITHIN_S):
            if resume:
                await human.resume(agent=agent, tool=tool)
            else:
                await human.halt(agent=agent, tool=tool, reason=reason.strip())
    except (TimeoutError, Unanswered):
        late = "Not every partition has acknowledged it. Check the deciders, and the list below."
        return go(request, "/operations", failed=(late,))
    except RemitError as why:
        return go(request, "/operations", failed=(explained(why),))
    await backend.keys.control(max_age_ms=0)
    done = f"Resumed {what}." if resume else f"Halted {what}. Granted attempts may still land."
    return go(request, "/operations", done=done)
