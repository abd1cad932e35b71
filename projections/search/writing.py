"""Folding decisions into the index. It keeps payloads as the log has them, and no personal word."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

import msgspec

from remit.projections.operations import OperationRecord, Operations
from remit.projections.projection import NO_DECISION, Step, ViewBehind, steps_of, types
from remit.projections.search import terms
from remit.projections.search.hints import Hints
from remit.schemas.envelopes import Payload, Record
from remit.schemas.erasure import Erased
from remit.schemas.errors import Refusal, RefusalError
from remit.schemas.hashing import parse
from remit.schemas.tasks import SessionOpened
from remit.storage.personal import PERSONAL_JSON, TOKEN, key_id_of
from remit.storage.secret_fields import HIDDEN
from remit.storage.vault import Vault

OPERATIONS = Operations()

_WANTED = OPERATIONS.wants | types([SessionOpened, Erased])
_SAVE = "REPLACE INTO operations VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
_OF_SESSION = "id IN (SELECT rowid FROM terms WHERE terms MATCH ?)"
_REMEMBERED = 50_000  # values whose terms are at hand


def time_of(op: OperationRecord) -> int:
    return op.ended_ms or op.proposed_ms


class Writer:
    """Terms are only ever added. When an operation's change, it takes a new id for them."""

    def __init__(self, db: sqlite3.Connection, vault: Vault) -> None:
        self._db, self._vault, self._hints = db, vault, Hints(db, vault)
        self._terms_of = lru_cache(_REMEMBERED)(self._terms_of_value)
        self.has_erased = False

    def take(self, records: Sequence[Record]) -> None:
        """In one transaction with the offsets, so a crash loses nothing and repeats nothing."""
        steps, bad = steps_of(records, _WANTED)
        if bad is not None:
            raise ViewBehind(f"The search index has stopped at offset {bad}: {NO_DECISION}")
        with self._db as db:
            self._move_past(steps)
            ids, rows = self._load("key IN (SELECT value FROM json_each(?))", _keys_of(steps))
            before = {key: (op.args, op.facts) for key, op in rows.items()}
            for step in steps:
                self._fold(rows, step)
            self._save(rows, {k: ids[k] for k in ids if before[k] == (rows[k].args, rows[k].facts)})
            for step in steps:
                for event in step.events:
                    if type(event) is SessionOpened:
                        owned = step.decision.session, event.owner.removeprefix("agent:")
                        db.execute("INSERT OR IGNORE INTO owners VALUES (?, ?)", owned)
                    elif type(event) is Erased:
                        self._erase(step.decision.session, event.key_id)

    def retry_unread(self) -> None:
        """Those whose blob or key was missing."""
        with self._db:
            _, rows = self._load("is_unread")
            readable = {key: op for key, op in rows.items() if not self._terms(op)[1]}
            self._save(readable, {})

    def _move_past(self, steps: Sequence[Step]) -> None:
        counts = dict(self._db.execute("SELECT partition, decisions FROM positions"))
        moved = {}
        for offset, decision, _ in steps:
            if decision.index < counts.get(decision.partition, 0):
                raise ViewBehind(
                    f"The search index has stopped at partition {decision.partition}, offset "
                    f"{offset}: the decision is out of order. Run: remit verify"
                )
            counts[decision.partition] = decision.index + 1
            moved[decision.partition] = decision.partition, offset + 1, decision.index + 1
        self._db.executemany("REPLACE INTO positions VALUES (?, ?, ?)", moved.values())

    def _fold(self, rows: dict[str, OperationRecord], step: Step) -> None:
        try:
            OPERATIONS.fold(rows, step)
        except KeyError:
            raise ViewBehind(
                f"The search index has stopped at partition {step.decision.partition}, offset "
                f"{step.offset}: an earlier decision is missing. Run: remit verify"
            ) from None

    def _erase(self, session: str, key_id: str) -> None:
        self._hints.forget(key_id)
        self._terms_of.cache_clear()
        self._save(self._load(_OF_SESSION, terms.session_term(session))[1], {})
        self.has_erased = True

    def _load(self, where: str, *values: str) -> tuple[dict[str, int], dict[str, OperationRecord]]:
        query = f"SELECT key, id, stored FROM operations WHERE {where}"
        found = self._db.execute(query, values).fetchall()
        return {key: id for key, id, _ in found}, {key: OPERATIONS.load(it) for key, _, it in found}

    def _save(self, rows: dict[str, OperationRecord], unchanged: dict[str, int]) -> None:
        """`unchanged` has the ids of those whose terms still stand."""
        db, saved, texts = self._db, [], []
        (last,) = db.execute("SELECT coalesce(max(id), 0) FROM operations").fetchone()
        unread = {key for (key,) in db.execute("SELECT key FROM operations WHERE is_unread")}
        for key, op in rows.items():
            id, is_unread = unchanged.get(key), key in unread
            if id is None:
                id = last = last + 1
                text, is_unread = self._terms(op)
                texts.append((id, text))
            approvers = "".join(f"\n{it.by}\n" for it in op.approvals)
            listed = time_of(op), op.session, op.tool, op.agent, op.status, approvers
            saved.append((id, key, *listed, is_unread, OPERATIONS.dump(op)))
        db.executemany(_SAVE, saved)
        db.executemany("INSERT INTO terms (rowid, text) VALUES (?, ?)", texts)
        self._hints.save()

    def _terms(self, op: OperationRecord) -> tuple[str, bool]:
        """And whether a part of it could not be read."""
        if op.is_notice:
            return "", False
        found = [op.key, *map(_terms_of_name, (op.task, op.name, op.tool, op.agent))]
        found += _terms_of_name(op.session), terms.session_term(op.session)
        is_unread = False
        for name, payload in (("", op.args), ("facts", op.facts)):
            try:
                found += self._terms_in(payload, name) if payload else ()
            except RefusalError as why:
                is_unread |= why.code != Refusal.PAYLOAD_ERASED
        return " ".join(found), is_unread

    def _terms_in(self, payload: Payload, name: str) -> Iterator[str]:
        key_id, has_tokens = payload.key_id, payload.media_type == PERSONAL_JSON
        terms_of = self._terms_of_value if key_id else self._terms_of  # the cache is in the clear
        for field, text in terms.leaves_of(parse(self._vault.with_tokens(payload)), name):
            yield terms_of(field, text, key_id, has_tokens)

    def _terms_of_value(self, name: str, text: str, key_id: str | None, has_tokens: bool) -> str:
        if text.startswith(HIDDEN):
            return ""
        tokens = [it[0] for it in TOKEN.finditer(text)] if has_tokens else []
        if not tokens:
            return self._under(key_id, [terms.field_term(name, text), *terms.words_of(text)])
        found = [self._under(key_id, terms.words_of(TOKEN.sub(" ", text)))]
        values = {token: it for token, it in self._vault.texts_of(tokens).items() if it is not None}
        found += (self._under(key_id_of(token), terms.words_of(it)) for token, it in values.items())
        # A whole value that is several people's could not be erased with any one of them.
        if values and len(set(map(key_id_of, tokens))) == 1:
            whole = TOKEN.sub(lambda it: values.get(it[0], ""), text)
            found.append(self._under(key_id_of(tokens[0]), [terms.field_term(name, whole)]))
        return " ".join(found)

    def _under(self, key_id: str | None, found: list[str]) -> str:
        if key_id is None:
            return " ".join(found)
        key = self._vault.key(key_id)
        self._hints.add(key_id, found)
        return " ".join(terms.under(key, term) for term in found)


def _keys_of(steps: Sequence[Step]) -> str:
    return json_list(OPERATIONS.keys(steps))


def json_list(texts: Iterable[str]) -> str:
    return msgspec.json.encode(list(texts)).decode()


@lru_cache(4096)
def _terms_of_name(name: str) -> str:
    return " ".join(terms.words_of(name))
