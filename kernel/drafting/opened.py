"""Payloads as `decide` sees them: already open.

When one needs a blob or an erasure key that is not here, `Unopened` sends the shell to fetch it,
and the shell calls `decide` again. What the shell could not fetch raises `Unreadable`.
"""

from collections.abc import Collection

from remit.schemas.envelopes import JSON, Payload
from remit.schemas.errors import Refusal, RefusalError, require
from remit.schemas.hashing import Json, canonical, keyed, parse
from remit.schemas.payloads import ErasureKey, erased, unwrap, wrap
from remit.storage.personal import PERSONAL_JSON, Known, key_id_of, revealed, text_of, tokens_in

MAX_OPENED_BYTES = 1024 * 1024  # arguments and facts; a decider never opens a result
MAX_KEYS = 2000  # for the personal values of one payload
UNREADABLE = (Refusal.BLOB_STORE_UNAVAILABLE, Refusal.PAYLOAD_MISSING)


class Unopened(Exception):
    def __init__(self, *, blob: Payload | None = None, key_ids: Collection[str] = ()) -> None:
        self.blob, self.key_ids = blob, key_ids


class Unreadable(Exception):
    """The store is away, or lacks something that nobody erased.

    It is no `RefusalError`, so that no rule can take it for a reason to deny or end anything.
    """

    def __init__(self, why: RefusalError) -> None:
        super().__init__(str(why))
        self.why = why


class Opened:
    __slots__ = ("_fingerprints", "_known", "_secret", "_values", "blobs", "keys", "withheld")

    def __init__(self, secret: bytes) -> None:
        self._secret = secret
        self._values: dict[tuple[bytes, str], Json] = {}
        self._fingerprints: dict[Payload, bytes] = {}
        self._known: Known | None = None  # the personal values that this decision has read
        self.blobs: dict[bytes, bytes | RefusalError] = {}
        self.keys: dict[str, ErasureKey | RefusalError] = {}
        self.withheld: RefusalError | None = None  # why no value may be read, and so none judged

    def value(self, payload: Payload | None) -> Json:
        """No payload reads as an empty object."""
        if self.withheld:
            raise Unreadable(self.withheld)
        if payload is None:
            return {}
        if (name := (payload.digest, payload.media_type)) not in self._values:
            self._values[name] = parse(self.plain(payload))
        return self._values[name]

    def fingerprint(self, payload: Payload) -> bytes:
        """Keyed, so that it cannot be guessed back, least of all after an erasure."""
        if known := self._fingerprints.get(payload):
            return known
        plain = self.plain(payload)
        require(
            canonical(self.value(payload)) == plain,
            Refusal.BAD_PAYLOAD,
            "it is not canonical JSON (RFC 8785)",
        )
        key = self._key(payload.key_id)
        found = keyed(key.secret if key else self._secret, "remit.fingerprint", plain)
        return self._fingerprints.setdefault(payload, found)

    def pseudonym(self, value: Json) -> str:
        """The same name for a value in every session, which does not give the value away."""
        return keyed(self._secret, "remit.pseudonym", canonical(value))[:12].hex()

    def wrap(self, value: Json, key_id: str | None) -> Payload:
        if key_id and not self.has_key(key_id):
            return erased(key_id)  # an operation must be able to end after its subject has gone
        data = canonical(value)
        hidden = self._known.hidden(data) if self._known else None
        return wrap(hidden or data, self._key(key_id), PERSONAL_JSON if hidden else JSON)

    def masked(self, name: str, value: Json) -> Json:
        """A field without the personal values that have been read."""
        return self._known.masked(name, value) if self._known else value

    def has_erased(self, payload: Payload | None) -> bool:
        """Whether any of its personal values is gone."""
        if payload is None or payload.media_type != PERSONAL_JSON:
            return False
        return not all(map(self.has_key, map(key_id_of, tokens_in(self.with_tokens(payload)))))

    def has_key(self, key_id: str | None) -> bool:
        """False only for a key that is known to be erased."""
        try:
            return self._key(key_id) is not None
        except RefusalError:
            return False

    def plain(self, payload: Payload) -> bytes:
        data = self.with_tokens(payload)
        if payload.media_type != PERSONAL_JSON:
            return data
        owners = {token: key_id_of(token) for token in sorted(tokens_in(data))}
        if wanted := sorted(set(owners.values()) - self.keys.keys()):
            require(len(wanted) <= MAX_KEYS, Refusal.PAYLOAD_TOO_LARGE, "it has too many subjects")
            raise Unopened(key_ids=wanted)
        texts: dict[str, str | None] = dict.fromkeys(owners)
        for token, key_id in owners.items():
            if self.has_key(key_id) and (key := self._key(key_id)):
                texts[token] = text_of(token, key)
        self._known = self._known or Known()
        return revealed(data, texts, self._known)

    def with_tokens(self, payload: Payload) -> bytes:
        stored = payload.inline
        if stored is None:
            require(
                payload.size <= MAX_OPENED_BYTES,
                Refusal.PAYLOAD_TOO_LARGE,
                f"arguments and facts may take {MAX_OPENED_BYTES:,} bytes",
            )
            found = self.blobs.get(payload.digest)
            if found is None:
                raise Unopened(blob=payload)
            if isinstance(found, RefusalError):
                raise _as_error(found)
            stored = found
        return unwrap(stored, self._key(payload.key_id))

    def _key(self, key_id: str | None) -> ErasureKey | None:
        if key_id is None:
            return None
        found = self.keys.get(key_id)
        if found is None:
            raise Unopened(key_ids=[key_id])
        if isinstance(found, RefusalError):
            raise _as_error(found)
        return found


def _as_error(why: RefusalError) -> Exception:
    return Unreadable(why) if why.code in UNREADABLE else why
