"""Running an app's own fold: one row for each session.

A fold reads payloads, so its state is as personal as they are. The row is therefore encrypted
under the session's key, if it has one, and emptied when the session's erasure begins.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
import pydantic

from remit.apps.views import View, ViewEvent
from remit.projections import opening
from remit.projections.advance import FoldFailed, Unavailable, raised
from remit.projections.projection import Outline, Projection, Step, ViewBehind, entry, types
from remit.schemas import payloads
from remit.schemas.codec import decode, is_known, unpack
from remit.schemas.envelopes import Message, Payload
from remit.schemas.erasure import ErasureBegan
from remit.schemas.errors import Refusal, RefusalError
from remit.schemas.hashing import parse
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


_Stored = tuple[str | None, bytes | None, bool]
_stored = msgspec.msgpack.Decoder(_Stored).decode


class Custom(Projection[Row]):
    wants = types([SessionOpened, ErasureBegan])

    def __init__(self, view: View[Any], vault: Vault) -> None:
        self.name, self.version, self._view, self._vault = view.name, view.version, view, vault
        self._app_types = view.app_events().types

    def keys(self, steps: Sequence[Step]) -> set[str]:
        return {step.decision.session for step in steps}

    def fold(self, rows: dict[str, Row], step: Step) -> None:
        decision = step.decision
        if decision.session.startswith(RESERVED):
            return
        row = rows.get(decision.session) or Row()
        try:
            for event in step.events:
                if type(event) is ErasureBegan:
                    row = Row(erased=True)
                elif type(event) is SessionOpened and event.key_id:
                    row.key = _key(event.key_id, self._vault)
            if not row.erased and (messages := list(filter(self._is_wanted, decision.events))):
                row.state = self._folded(row.state, decision, messages)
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
        asked_for = self._view.types is None or message.type in self._view.types
        return asked_for and (is_known(message) or not message.type.startswith("remit."))

    def _folded(self, stored: bytes | None, at: Outline, messages: list[Message]) -> bytes | None:
        try:
            state = None if stored is None else self._view.load(stored)
        except pydantic.ValidationError as error:
            raise FoldFailed("the stored state does not fit its type. Raise the version") from error
        for message in messages:
            where = at.session, at.sequence, at.now_ms, at.actor
            event = ViewEvent(message.type, message.version, *where, partial(self._data, message))
            try:
                state = self._view.fold(state, event)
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

    def _data(self, message: Message) -> Any:
        """The body of an app's own event is a framed payload."""
        body = unpack(message, Event) if is_known(message) else decode(message.body, Payload)
        with _blob_store():
            data = opening.plain(body, self._vault, opening.value_of)
        declared = self._app_types.get(message.type)
        return declared.load(message.version, data) if declared else data

    def load(self, stored: bytes) -> Row:
        return _opened(stored, self._vault)

    def dump(self, row: Row) -> bytes:
        wrapped = row.state and payloads.wrap(row.state, row.key).inline
        return msgspec.msgpack.encode((row.key and row.key.id, wrapped, row.erased))

    def entries(self, key: str, row: Row) -> tuple[str, ...]:
        return (entry("name", key),) if row.listed else ()


def states(
    view: View[Any] | str, version: int, rows: Iterable[tuple[str, bytes]], vault: Vault
) -> list[tuple[str, Any]]:
    """Sessions and their states, leaving out those that have none or were erased."""
    found = [(session, state) for session, row in rows if (state := _opened(row, vault).state)]
    if isinstance(view, str):
        return [(session, parse(state)) for session, state in found]
    try:
        return [(session, view.load(state)) for session, state in found]
    except pydantic.ValidationError:
        raise ViewBehind(
            f"Readers see version {version} of {view.name}, whose states do not fit the type in "
            f"this code's version {view.version}. See: remit views"
        ) from None


def _opened(stored: bytes, vault: Vault) -> Row:
    key_id, wrapped, erased = _stored(stored)
    try:
        key = _key(key_id, vault) if key_id else None
    except RefusalError:  # `_key` lets no other through
        return Row(erased=True, listed=wrapped is not None)
    return Row(key, wrapped and payloads.unwrap(wrapped, key), erased, wrapped is not None)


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
