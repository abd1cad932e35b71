"""Running an app's own fold: one row for each session.

A fold reads payloads, so its state is as personal as they are. The row is therefore encrypted
under the session's key, if it has one, and emptied when the session's erasure begins. A
personal field reaches the fold as a token, which is opened only when the state is read.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
import pydantic

from remit.apps.views import S, View, ViewEvent
from remit.projections import calls, keyed, opening
from remit.projections.advance import FoldFailed, Unavailable, raised
from remit.projections.projection import END, Outline, Projection, Step, ViewBehind, entry, types
from remit.schemas import payloads
from remit.schemas.codec import decode, is_known, unpack
from remit.schemas.envelopes import Message, Payload
from remit.schemas.erasure import ErasureBegan
from remit.schemas.errors import Refusal, RefusalError
from remit.schemas.hashing import Json, exact, parse
from remit.schemas.model import Event
from remit.schemas.partitions import RESERVED
from remit.schemas.payloads import ErasureKey
from remit.schemas.tasks import SessionOpened
from remit.storage.blobs import BlobError
from remit.storage.vault import Vault

MAX_STATE_BYTES = 256 * 1024


@dataclass(slots=True)
class Row:
    """The state stays as bytes between decisions, so that batching cannot change it."""

    key: ErasureKey | None = None
    state: bytes | None = None
    erased: bool = False
    listed: bool = False  # is it in the index? An erased row has no state to tell by
    buckets: tuple[str, ...] = ()  # of its keys, in a view that goes by a field


class _Stored(msgspec.Struct, array_like=True):
    key_id: str | None
    wrapped: bytes | None
    erased: bool
    buckets: tuple[str, ...] = ()


_stored = msgspec.msgpack.Decoder(_Stored).decode


class Custom(Projection[Any]):
    wants = types([SessionOpened, ErasureBegan])

    def __init__(self, view: View[Any], vault: Vault) -> None:
        self.name, self.version, self._view, self._vault = view.name, view.version, view, vault
        self._app_types = view.app_events().types
        if view.by:
            self.wants |= calls.WANTED

    def keys(self, steps: Sequence[Step]) -> set[str]:
        sessions = {step.decision.session for step in steps}
        return sessions | calls.keys_of(steps) if self._view.by else sessions

    def fold(self, rows: dict[str, Any], step: Step) -> None:
        decision = step.decision
        if decision.session.startswith(RESERVED):
            return
        row = rows.get(decision.session) or Row()
        about = calls.followed(rows, step) if self._view.by else [None] * len(decision.events)
        messages = [it for it in zip(decision.events, about, strict=True) if self._is_wanted(it[0])]
        try:
            for event in step.events:
                if type(event) is ErasureBegan:
                    row = Row(erased=True)
                elif type(event) is SessionOpened and event.key_id:
                    row.key = _key(event.key_id, self._vault)
            if not row.erased and messages:
                row.state = self._folded(row.state, decision, messages)
                if self._view.by:
                    row.buckets = tuple(
                        sorted(set(map(keyed.bucket_of, parse(row.state or b"{}"))))
                    )
        except RefusalError as why:
            if why.code != Refusal.PAYLOAD_ERASED:
                raise FoldFailed(f"a payload cannot be read ({why.code})") from why
            row = Row(erased=True)
        row.listed = row.state is not None
        if row == Row():
            rows.pop(decision.session, None)
        else:
            rows[decision.session] = row

    def _is_wanted(self, message: Message) -> bool:
        if message.type == "remit.SessionExpired":  # it outlasts the session, but only for a while
            return False
        asked_for = self._view.types is None or message.type in self._view.types
        return asked_for and (is_known(message) or not message.type.startswith("remit."))

    def _folded(
        self, stored: bytes | None, at: Outline, messages: list[tuple[Message, calls.Call | None]]
    ) -> bytes | None:
        try:
            state = None if stored is None else self._view.load(stored)
        except pydantic.ValidationError as error:
            raise FoldFailed("the stored state does not fit its type. Raise the version") from error
        for message, call in messages:
            where = at.session, at.sequence, at.now_ms, at.actor
            openers = partial(self._data, message), partial(self._operation, call)
            event = ViewEvent(message.type, message.version, *where, *openers)
            try:
                state = self._next(state, event)
            except (RefusalError, Unavailable):
                raise
            except Exception as error:
                raise FoldFailed(f"on {message.type}, the fold {raised(error)}") from error
        try:
            stored = None if state is None else self._view.dump(state)
        except (TypeError, ValueError) as error:
            raise FoldFailed("the fold returned a value that does not fit its type") from error
        if stored and len(stored) > MAX_STATE_BYTES:
            raise FoldFailed(f"a session's state may take {MAX_STATE_BYTES >> 10} KiB")
        return stored

    def _next(self, state: Any, event: ViewEvent) -> Any:
        if self._view.by is None:
            return self._view.fold(state, event)
        if (key := keyed.key_of(self._view.by, event)) is None:
            return state
        states = state or {}
        if (own := self._view.fold(states.pop(key, None), event)) is not None:
            states[key] = own
        return states or None

    def _operation(self, call: calls.Call | None) -> Json:
        fields = call and {"tool": call.tool, "args": call.args, "facts": call.facts}
        with _blob_store():
            return opening.plain(fields, self._vault, opening.with_tokens)

    def _data(self, message: Message) -> Any:
        """The body of an app's own event is a framed payload."""
        body = unpack(message, Event) if is_known(message) else decode(message.body, Payload)
        with _blob_store():
            data = opening.plain(body, self._vault, opening.with_tokens)
        declared = self._app_types.get(message.type)
        return declared.load(message.version, data) if declared else data

    def load(self, stored: bytes) -> Row | calls.Call:
        return calls.load(stored) if calls.is_call(stored) else _opened(stored, self._vault)

    def dump(self, row: Row | calls.Call) -> bytes:
        if isinstance(row, calls.Call):
            return calls.dump(row)
        wrapped = row.state and payloads.wrap(row.state, row.key).inline
        stored = row.key and row.key.id, wrapped, row.erased
        return msgspec.msgpack.encode((*stored, row.buckets) if row.buckets else stored)

    def digested(self, stored: bytes) -> bytes | None:
        """Readers never see a call, and retention deletes it."""
        return None if calls.is_call(stored) else stored

    def entries(self, key: str, row: Row | calls.Call) -> tuple[str, ...]:
        if isinstance(row, calls.Call) or not row.listed:
            return ()
        return entry("name", key), *(entry("by", bucket, key) for bucket in row.buckets)


def states(
    view: View[Any] | str, version: int, rows: Iterable[tuple[str, bytes]], vault: Vault
) -> list[tuple[str, Any]]:
    """Sessions and their states, leaving out those that have none or were erased."""
    found = [(session, opening.readable(state, vault)) for session, state in _kept(rows, vault)]
    if isinstance(view, str):
        return [(session, parse(state)) for session, state in found]
    try:
        return [(session, view.load(state)) for session, state in found]
    except pydantic.ValidationError:
        raise ViewBehind(
            f"Readers see version {version} of {view.name}, whose states do not fit the type in "
            f"this code's version {view.version}. See: remit views"
        ) from None


def by_key(view: View[S], rows: Iterable[tuple[str, bytes]], vault: Vault) -> dict[str, S]:
    """The states of a view that goes by a field, merged in the order of the sessions' names."""
    kept = [parse(state) for _, state in _kept(sorted(rows), vault)]
    if not all(isinstance(state, dict) for state in kept):
        raise ViewBehind(f"Readers see a version of {view.name} with no `by`. See: remit views")
    parts = (part for state in kept for part in state.items())
    return keyed.merged(view, (parse(opening.readable(exact(list(it)), vault)) for it in parts))


def _kept(rows: Iterable[tuple[str, bytes]], vault: Vault) -> Iterator[tuple[str, bytes]]:
    opened = ((session, _opened(row, vault)) for session, row in rows if END not in session)
    return ((session, row.state) for session, row in opened if row.state)


def _opened(stored: bytes, vault: Vault) -> Row:
    key_id, wrapped, erased, buckets = msgspec.structs.astuple(_stored(stored))
    try:
        key = _key(key_id, vault) if key_id else None
    except RefusalError:  # `_key` lets no other through
        return Row(erased=True, listed=wrapped is not None, buckets=buckets)
    return Row(key, wrapped and payloads.unwrap(wrapped, key), erased, wrapped is not None, buckets)


def _key(key_id: str, vault: Vault) -> ErasureKey:
    try:
        with _blob_store():
            return vault.key(key_id)
    except RefusalError as why:
        if why.code == Refusal.PAYLOAD_ERASED:
            raise
        raise Unavailable(f"{why.detail}; put it back, or see: remit adopt-blobs --help") from why


@contextmanager
def _blob_store() -> Iterator[None]:
    try:
        yield
    except (BlobError, OSError) as error:
        raise Unavailable(f"the blob store does not answer ({error})") from error
