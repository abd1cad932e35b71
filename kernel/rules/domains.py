"""Running an app's handler, in the decision that permits it. No worker is involved."""

import traceback
from itertools import islice
from pathlib import PurePath
from typing import Any, NamedTuple

from remit.kernel.app_events import AppEvent
from remit.kernel.domains import Handler, Reading, Undeclared
from remit.kernel.draft import Draft
from remit.kernel.folds.domains import DomainState
from remit.kernel.operation import Refused
from remit.kernel.rows import Op
from remit.kernel.rules import endings
from remit.kernel.signatures import Respelt, jsonable
from remit.kernel.versions import NewerVersion, Versioned
from remit.schemas.domains import DomainAdvanced
from remit.schemas.envelopes import Payload
from remit.schemas.errors import Refusal, RefusalError, require
from remit.schemas.hashing import Json, canonical
from remit.schemas.operations import Failed, Proposed
from remit.schemas.payloads import INLINE_BYTES

EXPECTED = "expected_sequence"
MAX_EVENTS = 100
MAX_BYTES = INLINE_BYTES - 16  # the state, the answer, or all the events; less encryption's tag


class Handled(NamedTuple):
    events: list[tuple[Versioned[Any], Json]]
    state: Json
    result: Json


def respelt(draft: Draft, op: Op) -> Payload | None:
    """The arguments as the handler reads them, if that is another value than they now have."""
    if (handler := draft.rules.handlers.get(op.tool_version)) is None:
        return None
    data = canonical(draft.opened.value(op.args))
    try:
        with handler.watched():
            handler.arguments.load(data, as_judged=True)
    except Respelt as read:
        return draft.seal(_bounded(read.args_as_read, "its arguments"))
    except (Exception, SystemExit):  # `handle` meets the same error, and names it
        return None
    return None


def handle(draft: Draft, op: Op) -> None:
    try:
        _handle(draft, op)
    except Refused as no:
        endings.end(draft, op, Failed(op.key, draft.seal(str(no)[:2000])))
    except RefusalError as why:
        # A refused proposal leaves no trace, so its step can be sent again once the cause is
        # mended. An operation that has waited for a human or a limit exists, and must end.
        if any(isinstance(event, Proposed) and event.key == op.key for event in draft.events):
            raise
        endings.end(draft, op, Failed(op.key, draft.say(str(why))))


def _handle(draft: Draft, op: Op) -> None:
    handler, app = draft.rules.handlers.get(op.tool_version), draft.control.applied
    if handler is None or app is None:
        raise RefusalError(
            Refusal.HANDLER_MISSING,
            f"this decider lacks version {op.tool_version} of {op.tool}; run the applied app",
        )
    domain, args = handler.domain, draft.opened.value(op.args)
    row = draft.session.find(DomainState, domain.name)
    sequence = row.sequence if row else 0
    require(
        args.get(EXPECTED) in (None, sequence),
        Refusal.WRONG_SEQUENCE,
        f"{domain.name} is at sequence {sequence}; read it again",
    )
    stored = (row.version, draft.opened.value(row.state)) if row else None
    handled = _guarded(handler, stored, sequence, args)
    for kind, data in handled.events:
        draft.emit(AppEvent(f"{app.app}.{kind.name}", kind.version, draft.seal(data)))
    if handled.events:
        draft.emit(
            DomainAdvanced(
                key=op.key,
                domain=domain.name,
                sequence=sequence + len(handled.events),
                state=draft.seal(handled.state),
                state_version=domain.state.version,
            )
        )
    endings.succeed(draft, op, 1, draft.seal(handled.result), None, "kernel")


def _guarded(
    handler: Handler[..., Any], stored: tuple[int, Json] | None, sequence: int, args: Json
) -> Handled:
    """The app's code runs in here and nowhere else. Whatever it does, it has a named outcome."""
    try:
        with handler.watched():
            return _run(handler, stored, sequence, args)
    except (Refused, RefusalError):
        raise
    except NewerVersion as newer:
        raise RefusalError(Refusal.HANDLER_MISSING, str(newer)) from None
    except Undeclared as wrong:
        raise RefusalError(Refusal.HANDLER_FAILED, f"{handler.name}: {wrong}") from None
    except (Exception, SystemExit) as error:
        # Its text may quote the session's data, and a refusal is kept in the clear.
        last = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{PurePath(last.filename).name}:{last.lineno}"
        detail = f"{handler.name} raised {type(error).__name__} at {where}"
        raise RefusalError(Refusal.HANDLER_FAILED, detail) from None


def _run(
    handler: Handler[..., Any], stored: tuple[int, Json] | None, sequence: int, args: Json
) -> Handled:
    domain = handler.domain
    state = domain.state.load(*stored) if stored else domain.state.kind()
    # A handler that changes its argument must not change the state: only events do that.
    shown = domain.state.load(domain.state.version, domain.state.dump(state))
    given = handler.function(shown, **handler.arguments.load(canonical(args), as_judged=True))
    if handler.safety == "read":
        return Handled([], None, _bounded(jsonable(Reading(given, sequence)), "the answer"))

    events = []
    for event in islice(given, MAX_EVENTS + 1):
        kind = domain.declared(type(event))
        data = kind.dump(event)
        events.append((kind, data))
        state = domain.after(state, kind.load(kind.version, data))  # as readers will get it
    require(
        len(events) <= MAX_EVENTS,
        Refusal.PAYLOAD_TOO_LARGE,
        f"a command may emit {MAX_EVENTS} events",
    )
    _bounded([data for _, data in events], "a command's events")
    after = _bounded(domain.state.dump(state), f"the state of {domain.name}")
    domain.state.load(domain.state.version, after)  # or no later command could read it
    return Handled(events, after, sequence + len(events))


def _bounded(value: Json, what: str) -> Json:
    size = len(canonical(value))
    require(size <= MAX_BYTES, Refusal.PAYLOAD_TOO_LARGE, f"{what} may take {MAX_BYTES:,} bytes")
    return value
