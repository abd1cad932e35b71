"""Legal holds. While one stands, retention deletes no session that it names."""

from fnmatch import fnmatchcase

import msgspec

from remit.schemas.errors import RemitError
from remit.schemas.model import checked_name
from remit.storage.blobs import Blobs


class LegalHold(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`sessions` are names, or patterns such as `vendor-*`."""

    name: str
    sessions: tuple[str, ...]
    reason: str
    placed_ms: int
    released_ms: int | None = None

    def covers(self, session: str) -> bool:
        """A name with a bracket in it covers itself too: any doubt keeps the session."""
        is_named = any(session == it or fnmatchcase(session, it) for it in self.sessions)
        return is_named and self.released_ms is None


class LegalHolds:
    """A released hold stays in the store, as a record of it."""

    def __init__(self, blobs: Blobs, namespace: str) -> None:
        self._blobs, self._folder = blobs, f"legal-holds/{namespace}/"

    def all(self) -> list[LegalHold]:
        return [self._read(name) for name in self._blobs.names(self._folder)]

    def place(self, hold: LegalHold) -> None:
        if not self._blobs.create(self._name(hold.name), msgspec.json.encode(hold)):
            raise RemitError(f"There has already been a hold called {hold.name}. Choose another.")

    def release(self, name: str, now_ms: int) -> LegalHold:
        if (hold := next((it for it in self.all() if it.name == name), None)) is None:
            raise RemitError(f"There is no hold called {name}. List them with: remit legal-hold")
        hold = msgspec.structs.replace(hold, released_ms=hold.released_ms or now_ms)
        self._blobs.write(self._name(name), msgspec.json.encode(hold))
        return hold

    def _name(self, hold: str) -> str:
        try:
            self._blobs.read(name := self._folder + checked_name(hold, "hold"))
        except ValueError as error:
            raise RemitError(str(error)) from None
        return name

    def _read(self, name: str) -> LegalHold:
        try:
            return msgspec.json.decode(self._blobs.read(name) or b"", type=LegalHold)
        except (msgspec.DecodeError, UnicodeError):
            why = f"The legal hold {name} in the blob store cannot be read, so nothing is deleted."
            raise RemitError(why) from None
