"""Personal values inside a payload: each is stored as a token, encrypted under its subject's key.

Opening such a payload puts the values back, so policy, the approver and the tool see them as they
were given. Once a subject's key is destroyed, each of their tokens reads as `[erased]`.
"""

import base64
import re
from collections.abc import Callable, Iterator, Mapping

from remit.schemas.errors import Refusal, RefusalError
from remit.schemas.hashing import Json, exact, parse
from remit.schemas.payloads import ErasureKey, unwrap, wrap

PERSONAL_JSON = "application/vnd.remit.personal+json"  # only such a payload is searched for tokens
ERASED = "[erased]"

Path = tuple[str | int, ...]
Texts = Mapping[str, str | None]  # by token; None if its subject is erased

_OPENING = "{{personal:"
_ESCAPED = _OPENING + "}}"  # stands for the opening itself, should anyone's text hold it
TOKEN = re.compile(r"\{\{personal:([0-9a-f]{32}):([A-Za-z0-9_=-]+)\}\}")
_TOKEN_OR_ESCAPED = re.compile(f"{TOKEN.pattern}|{re.escape(_ESCAPED)}")

_WORD_START = re.compile(r"(?<![A-Za-z0-9])\S")
_WORD_GOES_ON = re.compile(r"[A-Za-z0-9]")
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?")
_SHORTEST_ECHO, _SHORTEST_NUMBER = 4, 6


def token_for(text: str, key: ErasureKey) -> str:
    """One value of one subject gives one token."""
    sealed = wrap(text.encode(), _for_tokens(key)).inline or b""
    return f"{_OPENING}{key.id}:{base64.urlsafe_b64encode(sealed).decode()}}}}}"


def key_id_of(token: str) -> str:
    return token[len(_OPENING) :].partition(":")[0]


def text_of(token: str, key: ErasureKey) -> str:
    try:
        sealed = base64.urlsafe_b64decode(token[:-2].rpartition(":")[2])
        return unwrap(sealed, _for_tokens(key)).decode()
    except ValueError:
        raise RefusalError(Refusal.BAD_PAYLOAD, "a personal value is damaged") from None


def _for_tokens(key: ErasureKey) -> ErasureKey:
    """So that no whole payload can be passed off as a token, and opened."""
    return ErasureKey(f"personal/{key.id}", key.secret)


def tokens_in(data: bytes) -> set[str]:
    return {found[0] for found in TOKEN.finditer(data.decode(errors="replace"))}


def with_texts(value: Json, change: Callable[[Path, str], str], path: Path = ()) -> Json:
    """With each string changed, and each key that is data rather than the name of a field."""
    if isinstance(value, str):
        return change(path, value)
    if isinstance(value, dict):
        changed: dict[str, Json] = {}
        for number, (key, it) in enumerate(value.items(), 1):
            name = key if key.isidentifier() else change(path, key)
            name += f" {number}" * (name in changed)  # every erased key reads alike
            changed[name] = with_texts(it, change, (*path, key))
        return changed
    if isinstance(value, list):
        return [with_texts(it, change, (*path, number)) for number, it in enumerate(value)]
    return value


def revealed(data: bytes, texts: Texts, known: "Known | None" = None) -> bytes:
    def put_back(found: re.Match[str]) -> str:
        text = _OPENING if found[0] == _ESCAPED else texts.get(found[0], found[0])
        return ERASED if text is None else text

    def reveal(path: Path, stored: str) -> str:
        text = _TOKEN_OR_ESCAPED.sub(put_back, stored)
        if known is not None and TOKEN.search(stored):
            known.note(path, text, stored, texts)
        return text

    try:
        return exact(with_texts(parse(data), reveal))
    except RecursionError:
        raise RefusalError(Refusal.BAD_PAYLOAD, "it is nested too deep") from None


class Known:
    """The personal values that one piece of work has met, so that what it writes hides them too.

    A value is hidden wherever it stands as whole words. A short value or a number could stand there
    by chance, as an amount might, so on its own it is hidden only in a field of the same name.
    """

    def __init__(self) -> None:
        self.has_erased = False
        self._by_path: dict[tuple[Path, str], str] = {}  # two subjects may share a value
        self._by_name: dict[tuple[str, str], str] = {}
        self._by_start: dict[str, dict[str, str]] = {}

    def __bool__(self) -> bool:
        return bool(self._by_path)

    def note(self, path: Path, text: str, stored: str, texts: Texts) -> None:
        """`text` was found at this place, and is stored there with these tokens in it."""
        self._by_path[path, text] = stored
        for token in (found[0] for found in TOKEN.finditer(stored)):
            if (value := texts.get(token)) is None:
                self.has_erased |= token in texts
                continue
            self._by_name[_name(path), value] = token
            if len(value) >= (_SHORTEST_NUMBER if _NUMBER.fullmatch(value) else _SHORTEST_ECHO):
                self._by_start.setdefault(value[:_SHORTEST_ECHO], {})[value] = token

    def hidden(self, data: bytes) -> bytes | None:
        """The JSON with tokens in it, or None if it holds no value that is known."""
        stored = exact(with_texts(parse(data), self._stored))
        return stored if TOKEN.search(stored.decode()) else None

    def masked(self, name: str, value: Json) -> Json:
        """For what leaves Remit for good, and so could never be erased."""

        def mask(path: Path, text: str) -> str:
            return TOKEN.sub("[personal]", self._stored(path, text)).replace(_ESCAPED, _OPENING)

        return with_texts(value, mask, (name,))

    def _stored(self, path: Path, text: str) -> str:
        if stored := self._by_path.get((path, text)) or self._by_name.get((_name(path), text)):
            return stored
        return text if _NUMBER.fullmatch(text) else "".join(self._pieces(text))

    def _pieces(self, text: str) -> Iterator[str]:
        done = 0
        for start in (word.start() for word in _WORD_START.finditer(text)):
            values = self._by_start.get(text[start : start + _SHORTEST_ECHO])
            if start < done or not values:
                continue
            here = (it for it in values if text.startswith(it, start))
            whole = [it for it in here if not _WORD_GOES_ON.match(text, start + len(it))]
            if value := max(whole, key=len, default=""):
                yield text[done:start].replace(_OPENING, _ESCAPED) + values[value]
                done = start + len(value)
        yield text[done:].replace(_OPENING, _ESCAPED)


def _name(path: Path) -> str:
    return next((part for part in reversed(path) if isinstance(part, str)), "")
