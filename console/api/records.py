"""The views' records as OpenAPI describes them: as `Views.plain` writes them, payloads open."""

import dataclasses
import operator
from functools import cache, reduce
from types import GenericAlias, UnionType
from typing import Any, Union, cast, get_args, get_origin, get_type_hints

import msgspec
from pydantic import BaseModel, Field, create_model

from remit.projections import sessions
from remit.schemas.envelopes import Payload


class ViewState(BaseModel):
    session: str
    state: Any


def one(record: type) -> dict[str, Any]:
    """Options for a route. They only describe: its answer is not checked or filtered by them."""
    return {"response_model": None, "responses": {200: {"model": _shown(record)}}}


def page_of(record: type) -> dict[str, Any]:
    page = create_model(
        f"{record.__name__}Page",
        __doc__="A page may hold fewer items than were asked for, even none, and have a `next`.",
        items=(_shown(GenericAlias(list, record)), ...),
        next=(str | None, Field(description="Give it as `after` for the following page.")),
    )
    return {"responses": {200: {"model": page}}}


def _shown(kind: Any) -> Any:
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        shown = [_shown(part) for part in parts]
        return Any if Any in shown else reduce(operator.or_, shown)
    if origin in (tuple, list):
        return GenericAlias(list, _shown(parts[0]))
    if kind is Payload:
        return Any
    if isinstance(kind, msgspec.StructMeta) or dataclasses.is_dataclass(kind):
        return _model(cast(type, kind))
    return str if kind is bytes else kind


@cache
def _model(record: type) -> type[BaseModel]:
    hints = get_type_hints(record)
    names = getattr(record, "__struct_fields__", hints)
    fields: dict[str, Any] = {name: (_shown(hints[name]), ...) for name in names}
    if record is sessions.SessionRecord:
        fields["status"] = (sessions.Status, ...)
        del fields["offsets"], fields["notices"]
    # Its own name may be that of a request's body, as `Approval` is.
    name = record.__name__
    return create_model(name if name.endswith(("Record", "Item")) else f"{name}Record", **fields)
