"""What tools have noted about a session, for policy to read as `context.session`."""

from remit.kernel.draft import Draft
from remit.kernel.state import Head
from remit.schemas.envelopes import Payload
from remit.schemas.errors import RefusalError
from remit.schemas.hashing import Json
from remit.schemas.operations import Noted

MAX_BYTES = 32 * 1024


def are_full(head: Head) -> bool:
    """For good: a note that could not be kept might have forbidden the next call."""
    return head.notes is not None and head.notes.size > MAX_BYTES


def take(draft: Draft, changes: Payload) -> None:
    head = draft.session.head
    if are_full(head):
        return
    try:
        before = draft.opened.value(head.notes)
        if (after := merged(before, draft.opened.value(changes))) != before:
            draft.emit(Noted(draft.seal(after)))
    except RefusalError:
        return  # the session was erased meanwhile, and the receipt matters more


def merged(notes: dict[str, Json], changes: list[Json]) -> dict[str, Json]:
    notes = dict(notes)
    for verb, name, value in changes:
        members = found if isinstance(found := notes.get(name), list) else []
        match verb:
            case "set":
                notes[name] = value
            case "set_once":
                notes.setdefault(name, value)
            case "add" if value not in members:
                notes[name] = [*members, value]
            case "discard" if value in members:
                notes[name] = [member for member in members if member != value]
    return notes
