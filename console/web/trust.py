"""What the history says of agents and rules. Nothing on these pages changes anything."""

import asyncio
from collections.abc import Callable
from itertools import groupby
from typing import Annotated, Any, Literal, NamedTuple

from fastapi import Depends, Form, Request, Response
from msgspec.structs import replace

from remit.apps.prove import wording
from remit.apps.prove.report import compared, report_in_force
from remit.console.api.errors import HttpError
from remit.console.api.routing import Calling, Shared
from remit.console.web.rendering import render
from remit.console.web.visitors import signed_in_router
from remit.insight.drift import compare_runs
from remit.insight.history import listing
from remit.insight.history.listing import DAY_MS, AgentPeriod
from remit.insight.runs import EVIDENCE_NOT_CAUSE
from remit.insight.suggest.exposure import exposure_of_suggestions
from remit.insight.trust import Cohort, Trust
from remit.insight.whatif import WhatIf
from remit.policy.cedar.policy import Policy
from remit.schemas.errors import RefusalError, RemitError

router = signed_in_router()

_RUNS_LISTED = 20
_SUMMED = ("runs", "writes", "unattended", "judged", "passed", "cost", "tokens")


class Span(NamedTuple):
    label: str
    periods: int
    period_ms: int


SpanName = Literal["hour", "day", "month", "half"]
_SPANS: dict[SpanName, Span] = {
    "hour": Span("1 hour", 30, 120_000),
    "day": Span("24 hours", 24, DAY_MS // 24),
    "month": Span("30 days", 30, DAY_MS),
    "half": Span("26 weeks", 26, 7 * DAY_MS),
}


async def _history(request: Request, caller: Calling) -> Trust:
    if not caller.sees_all:
        detail = "These pages draw on every session, and your key names only some."
        raise HttpError(403, "session_not_granted", detail)
    trust: Trust = await request.app.state.indexer.trust()
    return trust


History = Annotated[Trust, Depends(_history)]


def _page(request: Request, template: str, problem: str = "", **context: Any) -> Response:
    context = {"lag": request.app.state.indexer.lag, "caveat": EVIDENCE_NOT_CAUSE} | context
    context["unit"] = request.state.control.manifest.cost_unit
    context |= {"wording": wording, "has_promises": _has_promises(request)}
    status = 422 if problem or context.get("mistake") else 200
    return render(request, template, status, problem=problem, **context)


@router.get("/trust")
async def agent_periods(
    request: Request, backend: Shared, trust: History, span: SpanName | None = None
) -> Response:
    now_ms = backend.client.link.clock()
    chosen: SpanName = span or await asyncio.to_thread(_fitting_span, trust, now_ms)
    agents = await asyncio.to_thread(_agents, trust, _SPANS[chosen], now_ms)
    return _page(request, "standings.html", agents=agents, span=chosen, spans=_SPANS)


def _fitting_span(trust: Trust, now_ms: int) -> SpanName:
    """A history of an hour would be one bar in a month's chart."""
    with trust.store() as store:
        age_ms = now_ms - (listing.first_run_ms(store) or now_ms)
    for name in ("hour", "day"):
        if age_ms < (_SPANS[name].periods - 1) * _SPANS[name].period_ms:
            return name
    return "month"


def _agents(
    trust: Trust, span: Span, now_ms: int
) -> list[tuple[AgentPeriod, list[AgentPeriod | None]]]:
    """Each agent's total, and its standing in each period, the present one last."""
    last_ms = listing.period_start(now_ms, span.period_ms)
    starts = [last_ms - back * span.period_ms for back in reversed(range(span.periods))]
    with trust.store() as store:
        found = listing.agent_periods(store, span.period_ms, starts[0])
    agents = []
    for agent, own in groupby(found, lambda it: it.agent):
        periods = {it.period_start_ms: it for it in own if it.period_start_ms <= last_ms}
        sums = (sum(getattr(it, name) for it in periods.values()) for name in _SUMMED)
        if periods:
            agents.append((AgentPeriod(agent, starts[0], *sums), list(map(periods.get, starts))))
    return agents


@router.get("/trust/drift")
async def drift(request: Request, trust: History, a: str = "", b: str = "") -> Response:
    found: dict[str, Any] = {"pair": None, "cohorts": None}
    try:
        found |= await asyncio.to_thread(_compared, trust, a.strip(), b.strip()) if a or b else {}
    except RemitError as why:
        found["problem"] = str(why)
    runs = await asyncio.to_thread(trust.runs, limit=_RUNS_LISTED)
    return _page(request, "drift.html", a=a, b=b, runs=runs, **found)


def _compared(trust: Trust, a: str, b: str) -> dict[str, Any]:
    try:  # runs first, since a session's name may hold an = too
        sides = trust.run(a), trust.run(b)
    except RemitError:
        if "=" not in a or "=" not in b:
            raise
        return {"cohorts": trust.drift_of_cohorts(Cohort.parse(a), Cohort.parse(b))}
    return {"pair": compare_runs(*sides), "sides": sides}


@router.get("/trust/rules", dependencies=[Depends(_history)])
async def rules(request: Request, prove: bool = False) -> Response:
    advice, control = request.app.state.indexer.advice, request.state.control
    proved: dict[str, Any] = {"exposure": {}}
    if prove or _has_promises(request):
        proved |= await _proved("exposure", exposure_of_suggestions, control, advice.suggestions)
    return _page(request, "rules.html", advice=advice, **proved)


@router.get("/trust/exposure", dependencies=[Depends(_history)])
async def exposure(request: Request) -> Response:
    control = request.state.control
    proved = await _proved("report", report_in_force, control) if control.applied else {}
    return _page(request, "exposure.html", lag="", **proved)


def _has_promises(request: Request) -> bool:
    """Only then is the solver loaded without being asked for."""
    return bool((applied := request.state.control.applied) and applied.promises)


async def _proved(name: str, prove: Callable[..., object], *given: object) -> dict[str, Any]:
    try:
        return {name: await asyncio.to_thread(prove, *given)}
    except RemitError as why:
        return {"unproved": str(why)}


@router.get("/trust/policy")
async def editor(request: Request, trust: History, add: str = "") -> Response:
    """`add` is the id of a suggested rule, to put at the end of the draft."""
    source = request.state.control.policy.source
    suggested = {name: it.cedar for name, it in request.app.state.indexer.advice.to_adopt.items()}
    if added := suggested.get(add, ""):
        source = f"{source.rstrip()}\n\n{added}"
        return _editor(request, source, added=added, **await _tried(request, trust, source))
    return _editor(request, source, problem="That rule is no longer suggested." * bool(add))


@router.post("/trust/policy")
async def what_if(
    request: Request,
    trust: History,
    policy: Annotated[str, Form()] = "",
    prove: Annotated[bool, Form()] = False,
) -> Response:
    source = policy.replace("\r\n", "\n")
    return _editor(request, source, **await _tried(request, trust, source, prove))


def _editor(request: Request, source: str, **shown: Any) -> Response:
    blank: dict[str, Any] = {"added": "", "result": None, "mistake": "", "comparison": None}
    return _page(request, "policy.html", source=source, **blank | shown)


async def _tried(request: Request, trust: Trust, draft: str, prove: bool = False) -> dict[str, Any]:
    def replay() -> WhatIf:
        tools = request.state.control.manifest
        Policy(draft, tools).require_distinct_ids()
        return trust.whatif(draft, tools=tools)

    try:
        tried = {"result": await asyncio.to_thread(replay)}
    except RemitError as why:
        return {"mistake": why.detail if isinstance(why, RefusalError) else str(why)}
    if (control := request.state.control).applied and (prove or _has_promises(request)):
        tried |= await _proved(
            "comparison", compared, control, replace(control.applied, policy=draft)
        )
    return tried
