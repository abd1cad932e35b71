"""What an operation is found by: each word in it, and each field with its whole value."""

import re
import unicodedata
from collections.abc import Iterator
from hashlib import blake2b

from remit.schemas.hashing import Json
from remit.schemas.payloads import ErasureKey

_WORD = re.compile(r"[^\W_]+")
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]*)\.[0-9]+")
_LONGEST_WORD = 64
_NO_WORD = "§"  # begins every hashed term, so that none can be typed as a word
_HINT_BITS = 20


def folded(text: str) -> str:
    """Without case or accents."""
    if text.isascii():
        return text.lower()
    parts = unicodedata.normalize("NFKD", text.encode(errors="replace").decode().casefold())
    return unicodedata.normalize("NFC", "".join(c for c in parts if not "\u0300" <= c <= "\u036f"))


def words_of(text: str) -> list[str]:
    """`Ticket-4711` has two, and `#W0302` has one."""
    return [word[:_LONGEST_WORD] for word in _WORD.findall(folded(text))]


def field_term(name: str, text: str) -> str:
    """`12.50` is `12.5`, and `#W0302` is `w0302`."""
    value = " ".join(folded(text).split()).removeprefix("#")
    if _DECIMAL.fullmatch(value):
        value = value.rstrip("0").removesuffix(".")
    return _hashed(f"{folded(name)}={value}", b"")


def session_term(name: str) -> str:
    return _hashed(name, b"session")


def under(key: ErasureKey, term: str) -> str:
    """A subject's term cannot be made without their key, and so not once they are erased."""
    return _hashed(term, key.secret)


def hint_for(term: str, secret: bytes) -> int:
    """Says whose keys a search should try. It is short, so that many terms share each."""
    digest = blake2b(term.encode(), key=secret, digest_size=4).digest()
    return int.from_bytes(digest) >> (32 - _HINT_BITS)


def leaves_of(value: Json, name: str = "") -> Iterator[tuple[str, str]]:
    """Each value as text, under a name such as `lines.sku`. A list adds nothing to the name."""
    if isinstance(value, dict):
        for key, it in value.items():
            if key.isidentifier():
                yield from leaves_of(it, f"{name}.{key}" if name else key)
            else:  # a key such as this is data, and perhaps a person's
                yield name, key
                yield from leaves_of(it, name)
    elif isinstance(value, list):
        for it in value:
            yield from leaves_of(it, name)
    elif value is not None:
        yield name, str(value)


def _hashed(text: str, key: bytes) -> str:
    data = text.encode(errors="replace")
    return _NO_WORD + blake2b(data, key=key, digest_size=8, person=b"remit.search").hexdigest()
