"""Running Remit itself: views, limits and breakers, on one page with the halt switch."""

import asyncio
import logging
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Form, Request, Response

from remit.console.api.errors import HttpError
from remit.console.api.keys import Caller
from remit.console.api.routing import Backend, Calling, Shared
from remit.console.web.rendering import render
from remit.console.web.visitors import go, signed_in_router
from remit.kernel.rules.operations.reservations import period_at
from remit.policy.control.grants import OPERATOR, require_unconfined
from remit.policy.control.state import Control
from remit.projections.engine import rebuild
from remit.projections.gauges import Breaker, LimitUsage
from remit.schemas.control import Limit
from remit.schemas.errors import RemitError

router = signed_in_router()
_log = logging.getLogger("remit.http")

_SCOPES_SHOWN = 5
_AT_ONCE_S = 0.5
_PATIENCE_S = 5
Field = Annotated[str, Form(max_length=500)]


@dataclass(frozen=True, slots=True)
class Drawn:
    """A limit, and the scopes that last drew on it in the present period."""

    limit: Limit
    period: str
    scopes: list[LimitUsage]


async def _gauges(backend: Backend, caller: Caller, within_s: float) -> dict[str, Any]:
    """The halt switch is on this page, so the page neither needs Redis nor waits long for it."""
    gauges: dict[str, Any] = {"views": [], "limits": [], "breakers": [], "unread": ""}
    control = await backend.keys.control()
    try:
        async with asyncio.timeout(within_s):
            gauges["views"] = await backend.views.status()
            gauges["limits"] = await _limits(backend, caller, control)
            if caller.sees_all:
                gauges["breakers"] = _by_circuit((await backend.views.breakers()).items)
    except TimeoutError:
        gauges["unread"] = "The views are slow to answer. If this lasts, check Redis."
    except RemitError as why:
        gauges["unread"] = str(why)
    return gauges


async def _limits(backend: Backend, caller: Caller, control: Control) -> list[Drawn]:
    tools, views = control.manifest.tools.values(), backend.views_for(caller)
    limits = {limit.name: limit for tool in tools for limit in tool.spec.limits}
    drawn = []
    for name, limit in sorted(limits.items()):
        period = period_at(limit, backend.client.link.clock())
        page = await views.usage(control.lineage.stored("limit", name))
        scopes = [usage for usage in page.items if usage.period == period]
        drawn.append(Drawn(limit, period, scopes[:_SCOPES_SHOWN]))
    return drawn


def _by_circuit(breakers: list[Breaker]) -> list[list[Breaker]]:
    circuits: dict[tuple[str, str], list[Breaker]] = {}
    for breaker in breakers:
        circuits.setdefault((breaker.tool, breaker.circuit), []).append(breaker)
    return list(circuits.values())


@router.get("/operations")
async def operations(request: Request, backend: Shared, caller: Calling) -> Response:
    agents = {grant.name for grant in request.state.control.grants.values() if grant.is_agent}
    return render(
        request,
        "operations.html",
        agents=sorted(agents),
        **await _gauges(backend, caller, _AT_ONCE_S),
    )


@router.get("/operations/gauges")
async def gauges(request: Request, backend: Shared, caller: Calling) -> Response:
    return render(request, "_gauges.html", **await _gauges(backend, caller, _PATIENCE_S))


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
    return go(request, "/operations", done=f"Rebuilding {view}. Both digests are shown at the end.")
