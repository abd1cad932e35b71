"""A view that is keyed by a field. Each session folds its own part, and a reader merges the parts.

So a row still belongs to one session, and digests, rebuilds and erasure work as in any other view.
"""

from collections.abc import Iterable
from hashlib import blake2b
from typing import Any

from remit.apps.app import App
from remit.apps.views import S, View, ViewEvent
from remit.projections.projection import ViewBehind
from remit.schemas.errors import RemitError
from remit.schemas.hashing import Json, exact, parse
from remit.storage.personal import TOKEN

PERSONAL = "personal"  # the bucket of every key that holds a token

_BUCKET_BYTES = 2


def bucket_of(key: str) -> str:
    """Where a key's sessions are indexed. Many keys share a bucket, so it names nobody."""
    if TOKEN.search(key):
        return PERSONAL
    return blake2b(key.encode(errors="replace"), digest_size=_BUCKET_BYTES).hexdigest()


def key_of(by: str, event: ViewEvent) -> str | None:
    if event.type.startswith("remit."):
        part = "facts" if by.startswith("facts.") else "args"
        holder = (event.operation or {}).get(part)
    else:
        holder = event.data
    name = by.removeprefix("facts.")
    value = holder.get(name) if isinstance(holder, dict) else getattr(holder, name, None)
    return None if value is None else str(value)


def require_field(app: App, view: View[Any]) -> None:
    """A mistyped `by` would leave the view empty. The app's own events may have any field."""
    if view.by is None or view.app_events().types:
        return
    fields: set[str] = set()
    for tool in app.versions:
        facts = parse((tool.spec().facts_schema or "{}").encode()).get("properties", ())
        fields |= {*tool.arguments.schema.get("properties", ()), *(f"facts.{it}" for it in facts)}
    if view.by not in fields:
        raise RemitError(
            f"The view {view.name} goes by {view.by}, which no tool has. "
            f"Choose from {', '.join(sorted(fields))}."
        )


def merged(view: View[S], parts: Iterable[tuple[str, Json]]) -> dict[str, S]:
    """By key, in order. Each part is a key and one session's state for it."""
    states: dict[str, S] = {}
    for key, part in parts:
        try:
            (state,) = view.load(exact({key: part})).values()
        except ValueError:
            raise ViewBehind(
                f"The states of {view.name} do not fit the type in this code's version "
                f"{view.version}. See: remit views"
            ) from None
        states[key] = view.merge(states[key], state) if key in states else state
    return dict(sorted(states.items()))
