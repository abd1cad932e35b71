"""What tools have noted about a session, for policy to read as `context.session`."""

from remit.kernel.drafting.draft import Draft, wakes
from remit.kernel.drafting.opened import Unreadable
from remit.kernel.state.session import Head
from remit.kernel.timing import REISSUE_MS
from remit.schemas.envelopes import Payload
from remit.schemas.errors import Refusal, RefusalError
from remit.schemas.hashing import Json, canonical
from remit.schemas.operations import Noted
from remit.schemas.outages import NotesCaughtUp, NotesPutOff

MAX_BYTES = 32 * 1024
_OVERFULL = {"$full": "." * MAX_BYTES}  # stands for notes too large even to record


def are_full(head: Head) -> bool:
    """Full notes stay full: one that could not be kept might have forbidden the next call."""
    return head.notes is not None and head.notes.size > MAX_BYTES


def take(draft: Draft, changes: Payload) -> None:
    """Notes that cannot be read are kept for later, and until then nothing here is judged."""
    try:
        if noted := _noted(draft, changes):
            draft.emit(noted)
    except Unreadable as unreadable:
        if not draft.control.has_switched:
            raise
        draft.emit(NotesPutOff(changes, draft.now_ms + REISSUE_MS))
        draft.opened.withheld = unreadable.why


def catch_up(draft: Draft) -> None:
    """Apply the changes that waited for the blob store. `decide` calls this before every rule."""
    draft.opened.withheld = None
    if not (unread := draft.session.head.unread_notes):
        return
    try:
        noted = _noted(draft, *unread)
    except Unreadable as unreadable:
        draft.opened.withheld = unreadable.why
        return
    draft.emit(NotesCaughtUp())
    if noted:
        draft.emit(noted)


def _noted(draft: Draft, *changes: Payload) -> Noted | None:
    head = draft.session.head
    if are_full(head):
        return None
    try:
        lineage = draft.control.lineage
        before = lineage.notes_gathered(draft.opened.value(head.notes))
        told = [change for each in changes for change in draft.opened.value(each)]
        after = merged(before, lineage.notes_as_stored(told))
        if after == before:
            return None
        wrapped = draft.wrap(after)
        return Noted(wrapped if wrapped.size <= 2 * MAX_BYTES else draft.wrap(_OVERFULL))
    except RefusalError as why:
        if why.code == Refusal.PAYLOAD_TOO_LARGE:  # too large to open, and so they are full
            return Noted(max(changes, key=lambda each: each.size))
        return None  # the session was erased meanwhile, and the receipt matters more


@wakes(Head)
def _still_unread(draft: Draft, _: Head) -> None:
    assert draft.opened.withheld, "or `catch_up` would have ended this timer"
    raise Unreadable(draft.opened.withheld)


def merged(notes: dict[str, Json], changes: list[Json]) -> dict[str, Json]:
    notes = dict(notes)
    sets: dict[str, dict[bytes, Json]] = {}  # the lists being changed, so that each change is quick
    for verb, name, value in changes:
        if verb == "set" or (verb == "set_once" and name not in notes):
            notes[name] = value
            sets.pop(name, None)
        elif verb == "add" or (verb == "discard" and isinstance(notes.get(name), list)):
            if name not in sets:
                members = found if isinstance(found := notes.get(name), list) else []
                notes[name], sets[name] = members, {canonical(it): it for it in members}
            if verb == "add":
                sets[name][canonical(value)] = value
            else:
                sets[name].pop(canonical(value), None)
    return notes | {name: list(members.values()) for name, members in sets.items()}
