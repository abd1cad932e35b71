"""A subject outside their own sessions: in personal fields, and in whatever was never encrypted."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import msgspec

from remit.insight.audit.invariants import ENDINGS
from remit.insight.audit.unfinished import Open
from remit.kernel.partition.checkpoints import checkpoint_of
from remit.schemas import operations as e
from remit.schemas.codec import decode, events_of
from remit.schemas.envelopes import Decision, Payload, Record
from remit.schemas.errors import Refusal, RefusalError, suppress_refusal
from remit.schemas.hashing import parse
from remit.schemas.model import Event
from remit.schemas.payloads import payloads_in
from remit.storage.personal import PERSONAL_JSON, TOKEN, Path, key_id_of, tokens_in, with_texts
from remit.storage.vault import Vault

SUBJECT, UNREADABLE = "the subject's name", "data that cannot be read"

_SHORTEST = 4  # a shorter value would be found everywhere
_MARK = PERSONAL_JSON.encode()


@dataclass(frozen=True, slots=True)
class Remain:
    """What can still be read in a session, such as `iban`, and in which types of record."""

    session: str
    what: list[str]
    where: list[str]


class Mentions:
    """The sessions and open operations that hold a personal field under one key."""

    def __init__(self, key_id: str, vault: Vault) -> None:
        self._key_id, self._vault = key_id, vault
        self.sessions: set[str] = set()
        self.open: dict[str, Open] = {}
        self.values: dict[str, str] = {}  # each with the name of a field that held it

    def see(self, record: Record) -> None:
        if _MARK not in record.value and record.key.decode(errors="replace") not in self.sessions:
            return
        decision = decode(record.value, Decision)
        for event in events_of(decision):
            # Each payload is looked at, for the values in it.
            if sum(map(self._holds_a_value, payloads_in(event))):
                self.sessions.add(session := decision.session)
                if isinstance(event, e.Proposed):
                    self.open[event.key] = Open(session, event.key, event.tool, event.name, False)
                elif isinstance(event, e.FactsFetched | e.Edited):
                    self.open.setdefault(event.key, Open(session, event.key, "call", "?", False))
            if isinstance(event, ENDINGS):
                self.open.pop(event.key, None)

    def _holds_a_value(self, payload: Payload) -> bool:
        if payload.media_type != PERSONAL_JSON:
            return False
        own: set[str] = set()
        # What cannot be read is listed among the remains.
        with suppress_refusal(Refusal.PAYLOAD_ERASED, Refusal.PAYLOAD_MISSING, Refusal.BAD_PAYLOAD):
            data = self._vault.with_tokens(payload)
            if own := {it for it in tokens_in(data) if key_id_of(it) == self._key_id}:
                texts = self._vault.texts_of(own)

                def note(path: Path, stored: str) -> str:
                    if (text := texts.get(stored)) and len(text) >= _SHORTEST:
                        names = (it for it in reversed(path) if isinstance(it, str))
                        self.values.setdefault(text, next(filter(str.isidentifier, names), "value"))
                    return stored

                with_texts(parse(data), note)
        return bool(own)


def remains(
    subject: str, values: dict[str, str], records: Iterable[Record], vault: Vault
) -> list[Remain]:
    """Where the name and the values still stand as whole words, in any case."""
    wanted = [(_pattern(text), what) for text, what in (values | {subject: SUBJECT}).items()]
    found: dict[str, tuple[set[str], set[str]]] = {}
    for record in records:
        decision = decode(record.value, Decision)
        for session, where, text in _texts_of(record, decision, vault):
            what = {UNREADABLE} if text is None else {it for p, it in wanted if p.search(text)}
            if what:
                seen = found.setdefault(session, (set(), set()))
                seen[0].update(what)
                seen[1].add(where)
    return [Remain(name, sorted(it[0]), sorted(it[1])) for name, it in sorted(found.items())]


def _pattern(text: str) -> re.Pattern[str]:
    as_json = re.escape(json.dumps(text, ensure_ascii=False)[1:-1])
    start = r"(?:(?<![a-z0-9])|(?<=\\[nrt]))"
    return re.compile(f"{start}{as_json}(?![a-z0-9])", re.IGNORECASE)


def _texts_of(
    record: Record, decision: Decision, vault: Vault
) -> Iterator[tuple[str, str, str | None]]:
    """Each with its session and its place. A checkpoint holds what is left of other sessions."""
    if (checkpoint := checkpoint_of(decision)) is None:
        yield from ((decision.session, *it) for it in _own_texts(record, decision, vault))
        return
    for remnant in checkpoint.remnants:
        yield remnant.session, "the session's name", remnant.session
        for state in remnant.states:
            text = TOKEN.sub(" ", state.body.decode(errors="replace"))
            yield remnant.session, f"the view {state.view}, in a checkpoint", text


def _own_texts(
    record: Record, decision: Decision, vault: Vault
) -> Iterator[tuple[str, str | None]]:
    if decision.sequence == 1:
        yield "the session's name", decision.session
    if decision.outcome == "refused" and record.command:
        yield "a refused command", record.command.decode(errors="replace")
    for event in events_of(decision):
        name = type(event).__name__
        yield name, _names_in(event)
        for payload in payloads_in(event):
            try:
                yield name, TOKEN.sub(" ", vault.with_tokens(payload).decode(errors="replace"))
            except RefusalError as why:
                if why.code != Refusal.PAYLOAD_ERASED:
                    yield name, None


def _names_in(event: Event) -> str:
    """Such as those of tasks and steps, and labels."""
    fields = [it for it in msgspec.structs.astuple(event) if isinstance(it, str | dict)]
    return msgspec.json.encode(fields).decode()
