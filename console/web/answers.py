"""A human's answers. Each is one signed command under their key, and the decider judges it."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from fastapi import Request, Response

from remit.console.api.errors import HttpError
from remit.console.api.keys import Caller
from remit.console.api.routing import Backend, Calling, Shared
from remit.console.web.editing import edited
from remit.console.web.inbox import Where, cards, inbox_page, waiting
from remit.console.web.rendering import words
from remit.console.web.visitors import go, signed_in_router
from remit.policy.contracts.edits import json_or_text
from remit.projections.queries.views import InboxItem, ViewBehind
from remit.schemas.errors import Refusal, RefusalError, RemitError, require
from remit.streams.client.supervisor import Supervisor

router = signed_in_router()

CATCH_UP_S = 3
_DONE = {
    "approve": "Approved",
    "edit": "Edited and approved",
    "reject": "Rejected",
    "happened": "Recorded as done",
    "retry": "Sent again",
    "fail": "Recorded as failed",
    "withdraw": "Withdrawn",
    "undo": "Undo requested",
    "dismiss": "Dismissed",
    "extend": "Extended",
    "take_over": "Taken over",
    "cancel": "Cancelled",
}
_GONE = "It no longer waits: someone else has answered it, or it has ended."
_REFUSALS: dict[str, str] = {
    Refusal.CHANGED_SINCE_SHOWN: "It has changed since it was shown. Read it again.",
    Refusal.NOT_PENDING: _GONE,
    Refusal.NOT_AMBIGUOUS: _GONE,
    Refusal.OWN_PROPOSAL: "It was proposed by you or for you.",
    Refusal.ALREADY_APPROVED: "You have already approved it.",
}


@router.post("/inbox/answer")
async def answer(request: Request, backend: Shared, caller: Calling, place: Where) -> Response:
    sent = await request.form()
    form, items = {name: str(it) for name, it in sent.items()}, list(map(str, sent.getlist("item")))
    if form.get("answer") not in _DONE or not items:
        raise HttpError(422, "invalid_request", "Nothing was done: choose an item and an answer.")
    done, failed = [], {}
    for shown in items:  # in order, since the oldest should get what is left of a limit
        try:
            done.append(await _answer(backend, caller, shown, form))
        except RemitError as why:
            failed[shown.partition(":")[0]] = explained(why)
    with suppress(ViewBehind):
        await backend.views.catch_up(timeout_s=CATCH_UP_S)
    if failed and len(items) == 1:
        [(key, problem)] = failed.items()
        return await inbox_page(request, place, key, problem, form)
    what = done[0] if len(items) == 1 else f"{len(done)} of {len(items)}"
    return go(
        request,
        f"/inbox?kind={place.kind}" if place.kind else "/inbox",
        done=f"{_DONE[form['answer']]}: {what}.",
        failed=tuple(f"{key[:8]}: {problem}" for key, problem in failed.items()),
    )


def explained(why: RemitError) -> str:
    if not isinstance(why, RefusalError):
        return str(why)
    return _REFUSALS.get(why.code) or f"{words(why.code)}: {why.detail}".strip(" :.") + "."


async def _answer(backend: Backend, caller: Caller, shown: str, form: Mapping[str, str]) -> str:
    key, _, seen = shown.partition(":")
    if (item := await waiting(backend, caller, key)) is None:
        raise RemitError(_GONE)
    human, op = caller.client.human(), item.operation
    if op is None:
        return await _answer_stop(human, item, form)
    session, note, role = op.session, form.get("note", "").strip(), form.get("role") or None
    match form["answer"]:
        case "approve":
            await human.approve(session, key, _binding(seen), role=role)
        case "edit":
            [card] = await cards(backend, [item])
            # The fields left alone are filled from the view, so it too must be what was shown.
            require(card.shown == shown and card.fields, Refusal.CHANGED_SINCE_SHOWN)
            args = await asyncio.to_thread(edited, card.op["args"], card.fields, form)
            await human.approve(session, key, seen, role=role, args=args)
        case "reject" if not note:
            raise RemitError("Give a reason, which the agent will read.")
        case "reject":
            await human.reject(session, key, note)
        case "happened" | "retry" | "fail" as found:
            await human.resolve(
                session,
                key,
                _number(seen),
                happened=found == "happened",
                result=json_or_text(form.get("result", "").strip() or "null"),
                retry=found != "fail",
            )
        case "withdraw":
            await human.withdraw(session, key)
        case "undo":
            await human.undo(session, op.undoes or key)
        case "dismiss":
            await human.dismiss(session, key, note=note)
        case _:
            raise RemitError("That answer is for a stopped task.")
    return f"{op.tool} in {session}"


async def _answer_stop(human: Supervisor, item: InboxItem, form: Mapping[str, str]) -> str:
    stop, verb = item.stop, form["answer"]
    if stop is None or verb not in ("extend", "take_over", "cancel"):
        raise RemitError("That answer is not for this item.")
    meters = ("steps", "money", "tokens", "seconds") if verb == "extend" else ()
    more = {name: _number(form.get(name) or "0") for name in meters}
    note = form.get("note", "").strip()
    await getattr(human, verb)(
        item.session, stop.task, agent=stop.agent, stop=stop.stop, note=note, **more
    )
    return f"task {stop.task}"


def _binding(seen: str) -> str:
    require(seen.isalnum(), Refusal.CHANGED_SINCE_SHOWN)
    return seen


def _number(text: str) -> int:
    if not (text.strip().isdecimal() and len(text) <= 15):
        raise RemitError(f"{text[:20]!r} is not a whole number of at most 15 digits.")
    return int(text)
