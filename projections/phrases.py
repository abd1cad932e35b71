"""Decisions in words, one line to an event, for a terminal or a page to lay out."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from remit.policy.contracts.units import unit_of
from remit.projections.opening import opened, plain
from remit.projections.origins import origin_of
from remit.schemas.codec import is_known, unpack
from remit.schemas.envelopes import Decision, Message, Payload
from remit.schemas.errors import RefusalError
from remit.schemas.hashing import Json
from remit.schemas.model import Event
from remit.schemas.verdicts import BUILT_IN
from remit.storage.vault import Vault
from remit.text.display import capacity_of, pairs, roles_needed

SHORT_KEY = 8

# What to say of an event, from its fields. A type that is not here is shown with all of them.
_PHRASES = {
    "Accepted": ("accepted", "by the receiver, which has yet to confirm it {result}"),
    "ApprovalLapsed": ("lapsed", "the approval by {by}: {why}"),
    "ApprovalsVoided": ("voided", "its approvals lapse: the facts or an approver's key changed"),
    "Approved": ("approved", "by {by} as {role}"),
    "ArtifactRecorded": ("artifact", "{id:.8}, {kind}: {body}"),
    "Assigned": ("assigned", "{name} to agent:{agent} by {by} {schedule}"),
    "AssignmentDue": ("due", "task {task} {skipped}"),
    "AttemptFailed": ("retrying", "attempt {attempt} did not happen: {reason}"),
    "AttemptGranted": ("sending", "attempt {attempt}"),
    "Authorised": ("allowed", "by rule {rule}"),
    "BecameAmbiguous": ("ambiguous", "attempt {attempt}: {reason}"),
    "BecameOverdue": ("overdue", "the receiver has not confirmed it by the deadline"),
    "BounceDismissed": ("dismissed", "by {by} {note}"),
    "Bounced": ("bounced", "{source}{after_success}"),
    "Checkpointed": ("saved", "a checkpoint after step {name}: files {snapshot:.8}"),
    "CompletionClaimed": ("claimed", "that task {task} is done"),
    "Confirmed": ("confirmed", "{source}"),
    "Deferred": ("waiting", "by rule {rule}. {reason}"),
    "Delegated": ("delegated", "task {task} of agent:{agent} acts for {by}"),
    "Denied": ("denied", "by rule {rule}. {reason}"),
    "DuplicateDetected": ("DUPLICATE", "attempt {attempt} landed as well"),
    "DuplicateDismissed": ("dismissed", "by {by} {note}"),
    "EditRefused": ("refused", "the edit, which is taken back: {reason}"),
    "Edited": ("edited", "by {by}: {args}"),
    "ClosingScheduled": ("idle", "its idle timer is set"),
    "SessionClosed": ("closed", "by {by}: the session takes no new work"),
    "SessionExpired": ("expired", "its retention period has ended"),
    "Erased": ("erased", "by {by}: its subject's key is destroyed"),
    "ErasureBegan": ("erasing", "by {by}: the session takes no new work"),
    "LeftStanding": ("dismissed", "by {by} {note}"),
    "Escalated": ("escalated", "{reason}"),
    "Executed": ("executed", "{result} {evidence}"),
    "FactsFetched": ("facts", "{facts}"),
    "FactsRechecked": ("rechecked", "the facts {changed}"),
    "Failed": ("failed", "{reason}"),
    "ForecastMade": ("forecast", "{forecast}"),
    "ForecastShown": ("shown", "to {by}: the forecast in artifact {artifact:.8}"),
    "HandedBack": ("returned", "task {task} of agent:{agent} {summary}"),
    "HandedOff": ("handed", "task {task} to agent:{agent} by agent:{parent_agent} {input}"),
    "HandlerFailed": ("retrying", "the handler of task {task} {error}"),
    "Held": ("pending", "needs {roles} by rule {rule}. {reason}"),
    "HumanAnswered": ("skipped", "its question is already answered {note}"),
    "Journalled": ("recorded", "{name}: {value}"),
    "Parked": ("parked", "it costs more than task {task} has left"),
    "PasskeySigned": ("signed", "by {by}, with the passkey {passkey}"),
    "PastAnswered": ("past", "{figures}"),
    "ProbeAnswered": ("probed", "attempt {attempt}: {outcome}"),
    "Proposed": ("proposed", "{tool} {args} (step {name})"),
    "Recalled": ("skipped", "{name} is already recorded"),
    "Rehearsed": ("dry run", "{forecasts}"),
    "Rejected": ("rejected", "by {by}: {reason}"),
    "ReleaseRequested": ("released", "its share of the limits"),
    "ReservationRequested": ("reserving", "{holds}"),
    "Resolved": ("resolved", "by {by}: attempt {attempt} {happened}"),
    "Restated": ("stands", "as {status}"),
    "RunImported": ("imported", "by {by}"),
    "RunStarted": ("run", "{run} of task {task} by agent:{agent}{committed}"),
    "SagaBegan": ("undoing", "the writes of task {task}, latest first"),
    "SagaDeclared": ("saga", "the writes of task {task} are undone if it fails"),
    "SagaEnded": ("undone", "each write of task {task} that has an undo"),
    "ShadowJudged": ("shadow", "candidate {policy_version} says {effect}, by rule {rule}"),
    "Skipped": ("skipped", "step {step} is already {status}"),
    "StateCommitted": ("committed", "version {version} of the state of agent:{agent}: {state}"),
    "TaskCompleted": ("completed", "task {task} {summary}"),
    "TaskEnded": ("ended", "task {task} was {how} by {by} {note}"),
    "TaskExtended": ("extended", "task {task} by {by} {note}"),
    "TaskStopped": ("stopped", "task {task}: {reason} {detail}"),
    "TaskSuspended": ("suspended", "task {task} is left to its handler"),
    "Undelegated": ("taken back", "the delegation to task {task}, by {by}"),
    "UndoRequested": ("undo", "requested"),
    "UndoSkipped": ("stands", "its tool has no undo"),
    "UntrustedErrorSeen": ("untrusted", "its error may hold an outsider's words"),
    "Upcast": ("upcast", "to version {tool_version}: {args}"),
    "UserChecked": ("user", "{verified_by}"),
    "VerdictGiven": ("verdict", "{passed} by {verifier} {reasons}"),
}
_BOOKKEEPING = {
    "Described",
    "Dispatched",
    "EditRehearsed",
    "Earmarked",
    "FactsOrdered",
    "HandlerDismissed",
    "HandlerOrdered",
    "HandlerStarted",
    "PastAsked",
    "PastOwed",
    "PastTold",
    "PollOrdered",
    "ProbeOrdered",
    "Rebuffed",
    "ReleaseConfirmed",
    "ReservationConfirmed",
    "RoomAsked",
    "RoomFound",
    "Routed",
    "SagaAdvanced",
    "SessionOpened",
    "VerdictAwaited",
    "VerdictRecalled",
    "WaitersChanged",
    "WorkDeferred",
}
_OPENED = {"args", "detail", "facts", "note", "reason", "reasons", "result", "summary", "value"}
_OPENED |= {"body", "error", "input", "schedule", "state"}
_CHOICES: dict[str, dict[object, str]] = {
    "evidence": {"probe": "(found by its probe)", "human": "(on a human's word)"},
    "source": {"callback": "by a callback", "poll": "by a poll", "human": "on a human's word"},
    "after_success": {True: ", after it was confirmed", False: ""},
    "changed": {True: "have changed", False: "still hold"},
    "how": {"taken_over": "taken over", "cancelled": "cancelled"},
    "passed": {True: "passed", False: "failed"},
    "happened": {True: "happened", False: "did not happen"},
}
_STEPS_KEPT = 10_000
_MOST = 160


def entry(decision: Decision, vault: Vault) -> Json:
    """The decision as JSON, with its payloads opened."""
    events = [_event(message, vault) for message in decision.events]
    envelope = msgspec.structs.replace(decision, events=(), outgoing=())
    return plain(envelope, vault) | {"events": events}


def _event(message: Message, vault: Vault) -> Json:
    known = is_known(message)
    data = (
        plain(unpack(message, Event), vault, opened_or_why)
        if known
        else {"bytes": len(message.body)}
    )
    return {"type": message.type, "version": message.version, "data": data}


def opened_or_why(payload: Payload, vault: Vault) -> Json:
    """One lost blob must not hide the rest of a timeline."""
    try:
        return opened(payload, vault)
    except RefusalError as refusal:
        return f"[{refusal.code}]"


class Line(NamedTuple):
    key: str
    verb: str
    text: str


class Narrator:
    """Give it each entry in order."""

    def __init__(self, *, everything: bool = False) -> None:
        self._everything = everything
        self._steps: dict[str, str] = {}  # only a proposal says which step a key stands for
        self._correlation: str | None = None

    def lines(self, entry: Json) -> Iterator[Line]:
        if entry["refusal"]:
            what = entry["command_type"].removeprefix("remit.") or "a record"
            who = f" from {entry['actor']}" if entry["actor"] else ""
            detail = f": {entry['detail']}" if entry["detail"] else ""
            yield Line("", "refused", f"{what}{who}: {entry['refusal']}{detail}")
        for event in entry["events"]:
            name, data = event["type"].removeprefix("remit."), event["data"]
            key = str(data.get("key") or data.get("stop") or "")
            if name == "Proposed":
                self._steps[key] = data["name"]
                if len(self._steps) > _STEPS_KEPT:
                    del self._steps[next(iter(self._steps))]
            if name == "Skipped":
                data = data | {"step": self._steps.get(key, key[:SHORT_KEY])}
            says_nothing = name == "PastAnswered" and not data["figures"]
            if self._everything or not (name in _BOOKKEEPING or says_nothing):
                yield Line(key, *_phrase(name, data))
            if name in ("RunStarted", "Proposed") and entry["actor"] == f"agent:{data['agent']}":
                yield from self._origin(key, entry) if data["run"] else ()

    def _origin(self, key: str, entry: Json) -> Iterator[Line]:
        """A step repeats its run's correlation id, so that is told only when it changes."""
        said = origin_of(
            entry["source_ms"], entry["now_ms"], entry["causation"], entry["correlation"]
        )
        if key and said.get("correlation") == self._correlation:
            said.pop("correlation", None)
        self._correlation = said.get("correlation", self._correlation)
        if said:
            yield Line(key, "origin", ", ".join(f"{name} {it}" for name, it in said.items()))


def _phrase(name: str, data: Json) -> tuple[str, str]:
    if name == "Edited" and data["by"].startswith("system:"):
        return "respelt", f"as the tool reads them: {_words('args', data['args'])}"
    if name == "TaskEnded" and data["by"].startswith("agent:"):
        return "failed", f"task {data['task']}, by {data['by']}: {_words('note', data['note'])}"
    if name == "SagaEnded" and (key := data["stuck_at"]):
        return "stuck", f"task {data['task']} is undone no further: {key[:SHORT_KEY]} still stands"
    if name == "VerdictGiven" and data["passed"] and data["verifier"] == BUILT_IN:
        return "verdict", "unverified: no verifier checked the claim, so it is the agent's word"
    if name == "Approved":
        data = data | {"role": capacity_of(data)}
    if name == "Held":
        data = data | {"roles": roles_needed(data["roles"], data.get("role_sets", ()))}
    if name in _PHRASES:
        verb, text = _PHRASES[name]
        fields = re.findall(r"{(\w+)", text)
        return verb, text.format_map({it: _words(it, data[it]) for it in fields}).strip()
    verb = name if "." in name else re.sub(r"(?<=.)(?=[A-Z])", " ", name).lower()
    told = {k: v for k, v in data.items() if k not in ("key", "due_ms") and v not in (None, "", [])}
    return verb, pairs(told, _MOST)


def _words(field: str, value: Json) -> str:
    if field in _OPENED:
        return "" if value in (None, "", []) else pairs(value, _MOST)
    if field in _CHOICES:
        return _CHOICES[field].get(value, "")
    if field == "committed":
        return f", from a checkpoint with {value:,} committed" if value else ""
    if field == "verified_by":
        return f"is verified by the key {value}" if value else "is no longer verified"
    if field == "skipped":
        return f"is skipped: {value}" if value else ""
    if field == "forecasts" and isinstance(value, list):  # once erased, it is text
        return ", ".join(f"{each['tool']}: {each['verdict']}" for each in value)
    if field == "forecast":
        return _forecast(value) if value else "could not be made"
    if field == "figures":
        return _figures(value) if value else "has been told of this call"
    if field == "holds":
        return ", ".join(map(_share, value))
    return " or ".join(map(str, value)) if isinstance(value, list) else str(value)


def _forecast(it: Json) -> str:
    if it["success"] is None:
        return "no like run has a recorded outcome"
    return pairs({name: it[name] for name in ("success", "confidence", "entities")})


def _share(share: Json) -> str:
    amount, currency = share["amount"], share["currency"]
    return f"{unit_of('', currency).show(amount) if currency else amount} of limit {share['limit']}"


def _figures(figures: Json) -> str:
    count, total, in_flight = figures["count"], figures["sum"], figures["in_flight"]
    parts = [f"has {count or 'no'} other call{'s' * (count != 1)}"]
    parts += [f"{in_flight} in flight"] * bool(in_flight) + [f"sum {total}"] * (total != "0")
    return ", ".join(parts)
