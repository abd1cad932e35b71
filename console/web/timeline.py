"""One session's page: its timeline, and its operations as they stand or once stood."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import Annotated

from fastapi import Query, Request, Response

from remit.console.api.errors import HttpError
from remit.console.api.keys import Caller
from remit.console.api.routing import Calling, Shared
from remit.console.web.chain import first_break
from remit.console.web.rendering import render
from remit.console.web.visitors import signed_in_router
from remit.projections.phrases import Line, Narrator, entry
from remit.projections.queries.reader import MAX_PAGE
from remit.projections.queries.views import OperationRecord, SessionRecord, Views
from remit.schemas.codec import decode
from remit.schemas.envelopes import Decision, Record
from remit.schemas.hashing import Json, sha256
from remit.storage.vault import Vault
from remit.streams.attestation_check import AttestationCheck
from remit.streams.pardons import PardonedHashes

router = signed_in_router()

DECISIONS_A_PAGE = 200
OPERATIONS_A_PAGE = 200


@router.get("/session")
async def session(
    request: Request,
    backend: Shared,
    caller: Calling,
    name: str,
    at: Annotated[int | None, Query(ge=1)] = None,
    skip: Annotated[int, Query(ge=0)] = 0,
    everything: bool = False,
) -> Response:
    """With `at`, as it stood just after that decision. `skip` passes over that many operations."""
    views = backend.views
    latest = await _visible(views, caller, name)
    at = min(at or latest.sequence, latest.sequence)
    before = (at - 1) // DECISIONS_A_PAGE * DECISIONS_A_PAGE
    overlap = min(before, 1)  # so that the link between two pages is checked too
    wanted = min(DECISIONS_A_PAGE, latest.sequence - before) + overlap
    records = await views.records(name, after=before - overlap, limit=wanted)
    keyring, vault = backend.client.governor.keyring, backend.client.vault
    attestations = AttestationCheck.of(backend.client.settings)
    assert keyring or attestations
    first, pardoned = before + 1 - overlap, PardonedHashes(backend.client.settings)
    chosen = at if at < latest.sequence else None
    timeline = await asyncio.to_thread(_timeline, records[overlap:], vault, everything, chosen)

    state, so_far, total = await _state(views, latest, at, skip + OPERATIONS_A_PAGE)
    operations = so_far[skip : skip + OPERATIONS_A_PAGE]
    named = [line.key for _, lines in timeline for line in lines] + [op.undo for op in operations]
    return render(
        request,
        "session.html",
        session=state,
        operations=operations,
        calls=await _by_key(views, so_far, named),
        skip=skip,
        total=total,
        page_size=OPERATIONS_A_PAGE,
        at=at,
        last=latest.sequence,
        first=before + 1,
        until=before + len(records) - overlap,
        everything=everything,
        timeline=timeline,
        chain_break=await asyncio.to_thread(
            first_break, records, first, keyring, pardoned, attestations
        ),
        tip=sha256(records[-1].value).hex(),
    )


@router.get("/session/news")
async def news(
    request: Request, backend: Shared, caller: Calling, name: str, seen: int
) -> Response:
    """A timeline is not redrawn while it is being read. This says when it has moved on."""
    latest = await _visible(backend.views, caller, name)
    return render(request, "_news.html", name=name, has_news=latest.sequence > seen)


async def _visible(views: Views, caller: Caller, name: str) -> SessionRecord:
    session = await views.session(name)
    if session is None or not caller.may_see(name, session.agent):
        raise HttpError(404, "unknown_session", "There is no such session that you may see.")
    return session


async def _state(
    views: Views, latest: SessionRecord, at: int, wanted: int
) -> tuple[SessionRecord | None, list[OperationRecord], int]:
    """The session, its first `wanted` operations at least, and how many it has."""
    if at < latest.sequence:
        then = await views.as_of(latest.name, sequence=at)
        return then.session, then.operations, len(then.operations)
    page = await views.operations(latest.name, limit=min(wanted, MAX_PAGE))
    operations = list(page.items)
    while page.next and len(operations) < wanted:
        page = await views.operations(latest.name, after=page.next, limit=MAX_PAGE)
        operations += page.items
    return latest, operations, page.total


async def _by_key(
    views: Views, known: list[OperationRecord], keys: Iterable[str | None]
) -> dict[str, OperationRecord]:
    found = {op.key: op for op in known}
    for key in set(filter(None, keys)) - found.keys():
        if op := await views.operation(key):
            found[key] = op
    return found


def _timeline(
    records: Sequence[Record], vault: Vault, everything: bool, chosen: int | None
) -> list[tuple[Json, list[Line]]]:
    """The `chosen` decision is always there, even if it is all bookkeeping."""
    narrator, told = Narrator(everything=everything), []
    for record in records:
        each = entry(decode(record.value, Decision), vault)
        if (lines := list(narrator.lines(each))) or everything:
            told.append((each, lines))
        elif each["sequence"] == chosen:
            told.append((each, list(Narrator(everything=True).lines(each))))
    return told
