"""An edit, shown with what policy would make of it, before the human sends it."""

import asyncio
from contextlib import suppress
from itertools import takewhile
from operator import eq
from typing import NamedTuple

from fastapi import Request, Response

from remit.console.api.routing import Backend, Calling, Shared
from remit.console.web.cards import Card
from remit.console.web.editing import Form, changes, filled
from remit.console.web.inbox import Where, cards, inbox_page, waiting
from remit.console.web.outcomes import to_outcomes
from remit.console.web.refusals import GONE, explained, is_outdated
from remit.console.web.rendering import render
from remit.console.web.visitors import signed_in_router
from remit.projections.queries.views import InboxItem
from remit.schemas.errors import Refusal, RefusalError, RemitError, require
from remit.schemas.hashing import Json

router = signed_in_router()


class Marked(NamedTuple):
    """A text, cut around the words in which it differs from another."""

    start: str
    differing: str
    end: str


def _marked(text: str, other: str) -> Marked:
    start = _shared_words(text, other)
    rest, others = text[len(start) :], other[len(start) :]
    end = _shared_words(rest[::-1], others[::-1])[::-1]
    return Marked(start, rest[: len(rest) - len(end)], end)


def _shared_words(text: str, other: str) -> str:
    """The whole words with which both begin."""
    shared = text[: sum(takewhile(bool, map(eq, text, other)))]
    return shared[: max(shared.rfind(" "), shared.rfind("\n")) + 1]


async def edit_of(backend: Backend, item: InboxItem, form: Form) -> tuple[Card, Json]:
    """The card, and its arguments as the form has changed them."""
    [card] = await cards(backend, [item])
    # The fields left alone are filled from the view, so it too must be what was shown.
    is_as_shown = item.kind == "pending" and card.shown == form.get("item")
    require(is_as_shown and card.fields, Refusal.CHANGED_SINCE_SHOWN)
    args = await asyncio.to_thread(filled, card.op["args"], card.fields, form)
    # A decider would put these in, and a passkey must sign the arguments that it records.
    if card.tool and (defaults := card.tool.plain_defaults_for(args)):
        with suppress(RefusalError):  # a default need not fit its own schema
            card.tool.check(args | defaults)
            args |= defaults
    return card, args


@router.post("/inbox/preview")
async def preview(request: Request, backend: Shared, caller: Calling, place: Where) -> Response:
    form = {name: str(it) for name, it in (await request.form()).items()} | {"answer": "edit"}
    key, _, binding = form.get("item", "").partition(":")
    if "amend" in form:
        return await inbox_page(request, place, key, typed=form)
    try:
        if (item := await waiting(backend, caller, key)) is None:
            raise RemitError(GONE)
        card, args = await edit_of(backend, item, form)
        assert card.tool
        card.tool.check(args)
        if not (changed := changes(card.tool, card.op["args"], args)):
            raise RemitError("You have changed nothing. Close the edit to approve it as it is.")
        verdict, role = None, form.get("role") or None
        if request.state.control.has_switched:
            human = caller.client.human()
            verdict = await human.rehearse_edit(item.session, key, binding, args, role=role)
    except RemitError as why:
        if is_outdated(why):
            return to_outcomes(request, place, [key], failed=[explained(why)])
        return await inbox_page(request, place, key, explained(why), form)
    rows = [(field, _marked(old, new), _marked(new, old)) for field, old, new in changed]
    return render(
        request, "preview.html", card=card, rows=rows, verdict=verdict, typed=form, place=place
    )
