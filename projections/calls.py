"""For a view that is keyed by a field: what each operation called, while more can happen to it."""

import copy
from collections.abc import Sequence
from typing import Any

import msgspec

from remit.kernel.state.lifecycle import TRANSITIONS, status_after
from remit.kernel.state.rows import FINAL
from remit.projections.projection import Step, entry, types
from remit.schemas import operations as e
from remit.schemas.catalogue import LATEST
from remit.schemas.codec import is_known, unpack
from remit.schemas.control import NOTIFY
from remit.schemas.edits import EditRefused
from remit.schemas.envelopes import Payload
from remit.schemas.model import Event
from remit.schemas.settlements import Accepted, Confirmed
from remit.schemas.upcasts import Upcast

FOLLOWED = frozenset({e.Proposed, e.Edited, EditRefused, Upcast, Confirmed, *TRANSITIONS})
WANTED = types(it for it in LATEST if issubclass(it, Event) and "key" in it.__struct_fields__)
_TAG = b"\xc1"  # begins a stored call, and no other MessagePack


class Call(msgspec.Struct, array_like=True, gc=False):
    """Its payloads are as the log has them, so an erasure changes no row."""

    tool: str
    args: Payload
    facts: Payload | None = None
    status: e.Status = "proposed"
    was_sent: bool = False  # so late word may come, however it ends
    may_bounce: bool = False


def row_key(session: str, key: str) -> str:
    return entry(session, key)


def keys_of(steps: Sequence[Step]) -> set[str]:
    about = ((step, key) for step in steps for it in step.events if (key := getattr(it, "key", "")))
    return {row_key(step.decision.session, key) for step, key in about}


def followed(rows: dict[str, Any], step: Step) -> list[Call | None]:
    """For each of the decision's events, the call that it is about, as it stood just after."""
    session, about = step.decision.session, list[Call | None]()
    for message in step.decision.events:
        event = unpack(message, Event) if message.type in WANTED and is_known(message) else None
        key = row_key(session, getattr(event, "key", ""))
        if type(event) in FOLLOWED:
            _follow(rows, key, event)
        about.append(copy.copy(rows.get(key)))
    _drop_ended(rows, step)
    return about


def _follow(rows: dict[str, Any], key: str, event: Any) -> None:
    if type(event) is e.Proposed:
        if event.tool != NOTIFY:
            rows[key] = Call(event.tool, event.args)
    elif call := rows.get(key):
        if type(event) in (e.Edited, EditRefused, Upcast):
            call.args = event.args
        if type(event) in (e.FactsFetched, EditRefused):
            call.facts = event.facts
        call.was_sent |= type(event) is e.AttemptGranted
        call.may_bounce |= type(event) in (Accepted, Confirmed)
        call.status = status_after(call.status, event)


def _drop_ended(rows: dict[str, Any], step: Step) -> None:
    for key in keys_of([step]):
        call = rows.get(key)
        if call and call.status in FINAL:
            may_go_on = {"executed": call.may_bounce, "failed": call.was_sent}
            if not may_go_on.get(call.status):
                del rows[key]


def is_call(stored: bytes) -> bool:
    return stored.startswith(_TAG)


def load(stored: bytes) -> Call:
    return msgspec.msgpack.decode(stored[len(_TAG) :], type=Call)


def dump(call: Call) -> bytes:
    return _TAG + msgspec.msgpack.encode(call)
