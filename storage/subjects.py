"""Which key a person's data is under. Only the blob store knows, and only until the erasure."""

import secrets
import unicodedata

from remit.schemas.errors import Refusal, require
from remit.schemas.hashing import digest
from remit.schemas.model import checked_name
from remit.schemas.vault import KEYS, key_name, tombstone
from remit.storage.blobs import Blobs
from remit.storage.vault import KEY_BYTES

SUBJECTS = "subjects/"
PERSONAL = (KEYS, SUBJECTS)  # a copy of these outlives an erasure


class Subject:
    def __init__(self, blobs: Blobs, namespace: str, name: str) -> None:
        name = unicodedata.normalize("NFC", checked_name(name, "subject").strip())
        self._blobs = blobs
        self._pointer = SUBJECTS + digest("remit.subject", namespace, name).hex()

    def key_id(self) -> str | None:
        found = self._blobs.read(self._pointer)
        return found.decode() if found else None

    def enrol(self) -> str:
        """The id of the subject's key, made on first use. It is random, so it names nobody."""
        return self.still_open(key_id) if (key_id := self.key_id()) else self.make_key()

    def make_key(self) -> str:
        """Of those who race to do so, all get the winner's id."""
        made = secrets.token_hex(16)
        self._blobs.write(key_name(made), secrets.token_bytes(KEY_BYTES))
        if self._blobs.create(self._pointer, made.encode()):
            return made
        self._blobs.delete(key_name(made))
        return self.enrol()

    def still_open(self, key_id: str) -> str:
        require(
            self._blobs.read(tombstone(key_name(key_id))) is None,
            Refusal.SESSION_ERASED,
            "the subject is being erased; let `remit erase` finish",
        )
        return key_id

    def enrol_where(self, held: str | None) -> str:
        """For a session that has the key `held`. A retry in an erased one puts nobody back."""
        require(
            held is None or self.key_id(),
            Refusal.WRONG_SUBJECT,
            "the session was opened with another subject, or is erased; use a new session",
        )
        return self.enrol()

    def close(self, key_id: str) -> None:
        """For good: no session is opened under this key, and no restore brings it back."""
        self._blobs.write(tombstone(key_name(key_id)), b"")

    def destroy(self, key_id: str) -> None:
        self.close(key_id)  # with no tombstone the key would be missing, not erased
        self._blobs.delete(key_name(key_id))

    def forget(self) -> None:
        """Comes last, so that an erasure that was interrupted can be found again."""
        self._blobs.delete(self._pointer)


def is_erased(name: str, source: Blobs, target: Blobs) -> bool:
    """Whether copying this named object would bring back what the target has erased."""
    if name.startswith(SUBJECTS):
        name = key_name((source.read(name) or b"").decode(errors="replace"))
    return name.startswith(KEYS) and target.read(tombstone(name)) is not None
