"""A human's answers. Each is one signed command under their key, and the decider judges it."""

from contextlib import suppress

import msgspec
from fastapi import Request, Response

from remit.console.api.errors import HttpError
from remit.console.api.keys import Caller
from remit.console.api.routing import Backend, Calling, Shared
from remit.console.web.editing import Form, filled
from remit.console.web.inbox import Where, cards, inbox_page, waiting
from remit.console.web.outcomes import settle, to_outcomes
from remit.console.web.passkeys import signature_in
from remit.console.web.previews import edit_of
from remit.console.web.refusals import GONE, explained, is_outdated
from remit.console.web.visitors import signed_in_router
from remit.policy.contracts.edits import Notation, read_as
from remit.policy.contracts.units import PLAIN
from remit.projections.queries.views import InboxItem, ViewBehind
from remit.schemas.errors import Refusal, RemitError, require
from remit.schemas.forecasts import CallForecast
from remit.streams.client.supervisor import Supervisor

router = signed_in_router()

CATCH_UP_S = 3
# What these lead to is not known when the decider accepts them, so the next page reads it.
_FOLLOWED: tuple[str, ...] = (
    "approve",
    "edit",
    "reject",
    "happened",
    "retry",
    "fail",
    "withdraw",
    "undo",
)
_FOLLOWED += ("confirm", "bounce")
_DONE = {
    "dismiss": "Dismissed.",
    "extend": "The task may go on.",
    "take_over": "Taken over. The task is yours to finish.",
    "cancel": "Cancelled. Only a saga is undone.",
}


@router.post("/inbox/answer")
async def answer(request: Request, backend: Shared, caller: Calling, place: Where) -> Response:
    sent = await request.form()
    form, items = {name: str(it) for name, it in sent.items()}, list(map(str, sent.getlist("item")))
    if form.get("answer") not in (*_FOLLOWED, *_DONE) or not items:
        raise HttpError(422, "invalid_request", "Nothing was done: choose an item and an answer.")
    keys, failed = [], []
    for shown in items:  # in order, since the oldest should get what is left of a limit
        try:
            keys.append(await _answer(backend, caller, form | {"item": shown}))
        except RemitError as why:
            keys.append(shown.partition(":")[0])
            failed.append(why)
    with suppress(ViewBehind):
        await backend.views.catch_up(timeout_s=CATCH_UP_S)
        if len(failed) < len(items):
            await settle(backend, caller, keys)
    if len(items) == 1 and failed and not is_outdated(failed[0]):
        return await inbox_page(request, place, keys[0], explained(failed[0]), form)
    done = "" if failed else _DONE.get(form["answer"], "")
    return to_outcomes(request, place, keys, done=done, failed=list(map(explained, failed)))


async def _answer(backend: Backend, caller: Caller, form: Form) -> str:
    """Return the key of the operation to follow."""
    key, _, seen = form["item"].partition(":")
    if (item := await waiting(backend, caller, key)) is None:
        raise RemitError(GONE)
    human, op = caller.client.human(), item.operation
    if op is None:
        await _answer_stop(backend, human, item, form)
        return key
    session, note, role = op.session, form.get("note", "").strip(), form.get("role") or None
    require(seen.isalnum(), Refusal.CHANGED_SINCE_SHOWN)
    match form["answer"]:
        case "approve":
            await human.approve(
                session, key, seen, role=role, forecast=_forecast(form), **signature_in(form)
            )
        case "edit":
            _, args = await edit_of(backend, item, form)
            await human.approve(
                session,
                key,
                seen,
                role=role,
                args=args,
                forecast=_forecast(form),
                **signature_in(form),
            )
        case "reject" if not note:
            raise RemitError("Give a reason, which the agent will read.")
        case "reject":
            await human.reject(session, key, note, forecast=_forecast(form))
        case "happened":
            [card] = await cards(backend, [item])
            result = filled({}, card.fields, form).get("result")
            await human.resolve(session, key, PLAIN.read(seen), happened=True, result=result)
        case "retry" | "fail" as found:
            attempt = PLAIN.read(seen)
            await human.resolve(session, key, attempt, happened=False, retry=found == "retry")
        case "confirm":
            await human.confirm(session, key)
        case "bounce":
            await human.bounce(session, key, reason=note)
        case "withdraw":
            await human.withdraw(session, key)
        case "undo":
            return await human.undo(session, op.undoes or key)
        case "dismiss":
            await human.dismiss(session, key, note=note)
        case _:
            raise RemitError("That answer is for a stopped task.")
    return key


def _forecast(form: Form) -> CallForecast | None:
    """The one that was on the card."""
    try:
        shown = form.get("forecast")
        return msgspec.json.decode(shown, type=CallForecast) if shown else None
    except msgspec.DecodeError:
        raise RemitError("Nothing was done: the form's forecast is damaged. Reload it.") from None


async def _answer_stop(backend: Backend, human: Supervisor, item: InboxItem, form: Form) -> None:
    stop, verb = item.stop, form["answer"]
    if stop is None or verb not in ("extend", "take_over", "cancel"):
        raise RemitError("That answer is not for this item.")
    [card], more = await cards(backend, [item]), {}
    for meter in ("steps", "money", "tokens", "seconds") if verb == "extend" else ():
        notation = Notation("whole", card.unit_of(meter))
        more[meter] = read_as(f"More {meter}", notation, form.get(meter) or "0")
    note = form.get("note", "").strip()
    await getattr(human, verb)(
        item.session, stop.task, agent=stop.agent, stop=stop.stop, note=note, **more
    )
