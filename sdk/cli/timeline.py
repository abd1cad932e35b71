"""Decisions as `tail` and `show` print them: as JSON, or one line to an event."""

import re
from typing import Any

import msgspec

from remit.cli.layout import moment, pairs, say
from remit.schemas.codec import is_known, unpack
from remit.schemas.envelopes import JSON, Decision, Message, Payload
from remit.schemas.errors import RefusalError
from remit.schemas.hashing import Json
from remit.schemas.model import Event
from remit.schemas.vault import Vault

SHORT_KEY = 8

# What to say of an event, from its fields. A type that is not here is shown with all of them.
_PHRASES = {
    "Approved": ("approved", "by {by} as {role}"),
    "ApprovalsVoided": ("voided", "the facts changed, so its approvals lapse"),
    "AttemptFailed": ("retrying", "attempt {attempt} did not happen: {reason}"),
    "AttemptGranted": ("sending", "attempt {attempt}"),
    "Authorised": ("allowed", "by rule {rule}"),
    "BecameAmbiguous": ("ambiguous", "attempt {attempt}: {reason}"),
    "Denied": ("denied", "by rule {rule} {reason}"),
    "DuplicateDetected": ("DUPLICATE", "attempt {attempt} landed as well"),
    "Edited": ("edited", "by {by}: {args}"),
    "Escalated": ("escalated", "{reason}"),
    "Executed": ("executed", "on {evidence} evidence: {result}"),
    "FactsFetched": ("facts", "{facts}"),
    "Failed": ("failed", "{reason}"),
    "Held": ("pending", "needs {roles} by rule {rule} {reason}"),
    "Journalled": ("recorded", "{name}: {value}"),
    "ProbeAnswered": ("probed", "attempt {attempt}: {outcome}"),
    "Proposed": ("proposed", "{tool} {args} (step {name})"),
    "Recalled": ("skipped", "{name} is already recorded"),
    "Rejected": ("rejected", "by {by}: {reason}"),
    "RunStarted": ("run", "{run} of task {task} by agent:{agent}"),
    "Skipped": ("skipped", "run {run} asked again; already {status}"),
    "TaskCompleted": ("completed", "task {task} {summary}"),
    "UndoRequested": ("undo", "requested"),
}
_BOOKKEEPING = {"Described", "Dispatched", "FactsOrdered", "ProbeOrdered", "SessionOpened"}
_OPENED = {"args", "facts", "reason", "result", "summary", "value"}
_MOST = 160
_VERB_WIDTH = 9


def opened(payload: Payload | None, vault: Vault) -> Json:
    if payload and payload.media_type != JSON:
        return f"<{payload.size:,} bytes of {payload.media_type}>"
    try:
        return vault.open(payload)
    except RefusalError as refusal:
        return f"<{refusal.code}>"


def entry(decision: Decision, vault: Vault) -> Json:
    """The decision as JSON, with its payloads opened."""
    events = [_event(message, vault) for message in decision.events]
    envelope = msgspec.structs.replace(decision, events=(), outgoing=())
    return _plain(envelope, vault) | {"events": events}


def _event(message: Message, vault: Vault) -> Json:
    known = is_known(message)
    data = _plain(unpack(message, Event), vault) if known else {"bytes": len(message.body)}
    return {"type": message.type, "version": message.version, "data": data}


def _plain(value: Any, vault: Vault) -> Json:
    match value:
        case Payload():
            return opened(value, vault)
        case msgspec.Struct():
            return {name: _plain(v, vault) for name, v in msgspec.structs.asdict(value).items()}
        case tuple():
            return [_plain(each, vault) for each in value]
        case bytes():
            return value.hex()
    return value


class Timeline:
    """Prints entries, under a heading whenever the session or the day changes."""

    def __init__(self, *, everything: bool = False) -> None:
        self._everything, self._heading = everything, ""

    def print(self, entry: Json) -> None:
        if entry["refusal"]:
            what = entry["command_type"].removeprefix("remit.") or "a record"
            who = f" from {entry['actor']}" if entry["actor"] else ""
            detail = f": {entry['detail']}" if entry["detail"] else ""
            self._line(entry, "", "refused", f"{what}{who}: {entry['refusal']}{detail}")
        for event in entry["events"]:
            name, data = event["type"].removeprefix("remit."), event["data"]
            if self._everything or name not in _BOOKKEEPING:
                self._line(entry, str(data.get("key", "")), *_phrase(name, data))

    def _line(self, entry: Json, key: str, verb: str, text: str) -> None:
        heading = f"{moment(entry['now_ms'], '%Y-%m-%d')}  {entry['session']}"
        if heading != self._heading:
            say(entry["session"], lead=heading.removesuffix(entry["session"]))
            self._heading = heading
        lead = f"  {moment(entry['now_ms'], '%H:%M:%S')}  {key[:SHORT_KEY]:{SHORT_KEY}}  "
        if len(verb) > _VERB_WIDTH:
            say(f"{verb} {text}", lead=lead)
        else:
            say(text, lead=f"{lead}{verb:{_VERB_WIDTH}}  ")


def _phrase(name: str, data: Json) -> tuple[str, str]:
    if name in _PHRASES:
        verb, text = _PHRASES[name]
        return verb, text.format_map({field: _words(field, data[field]) for field in data})
    verb = name if "." in name else re.sub(r"(?<=.)(?=[A-Z])", " ", name).lower()
    told = {k: v for k, v in data.items() if k not in ("key", "due_ms") and v not in (None, "", [])}
    return verb, pairs(told, _MOST)


def _words(field: str, value: Json) -> str:
    if field in _OPENED:
        return "" if value is None else pairs(value, _MOST)
    return " or ".join(map(str, value)) if isinstance(value, list) else str(value)
