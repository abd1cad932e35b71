"""Retrieval over the app's documents."""

import asyncio
import re
import textwrap
import threading
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import msgspec

from remit.agents.loop.embedding import Embedder
from remit.agents.loop.vectors import Found, Passage, Vectors, vectors_in
from remit.schemas.errors import RemitError
from remit.schemas.hashing import canonical, sha256
from remit.streams.client.run import Run
from remit.streams.settings import Settings
from remit.text.files import not_utf8, read_text

PASSAGE_CHARS = 800
MAX_BYTES = 20 << 20
_BATCH = 64
_HEADING = "#{1,6} .*"
_KEPT_S = 30 * 86_400  # since its last use, so that old versions go away
_CACHED_S = 86_400


class Documents:
    """The .md and .txt files under a folder, read at the first search.

    With `untrusted`, a run that is given a passage has read a stranger's text.
    """

    source = "documents"

    def __init__(
        self,
        folder: str | Path,
        *,
        untrusted: bool = False,
        embedder: Embedder | None = None,
        settings: Settings | None = None,
    ) -> None:
        self._folder, self._untrusted = Path(folder), untrusted
        self._embedder, self._settings = embedder, settings
        self._building = threading.Lock()

    async def read(self, run: Run, query: str) -> Found:
        """A subject's query is not cached, since a guess at it could be tested after an erasure."""
        return await asyncio.to_thread(self._search, query, not run.channel.began.key_id)

    async def search(self, query: str, agent: str = "") -> Found:
        return await asyncio.to_thread(self._search, query, True)

    def _search(self, query: str, may_cache: bool) -> Found:
        with vectors_in(self._settings, self._embedder) as vectors:
            with self._building:
                key = vectors.key(self.source, self._version)
                while vectors.redis.vset().vcard(key) < len(self._passages):
                    self._index(vectors, key)
            vectors.redis.expire(key, _KEPT_S)
            query = " ".join(query.split())
            cache = vectors.key("found", self._version, query)
            if cached := vectors.redis.get(cache):
                return msgspec.json.decode(cached, type=Found)
            found = vectors.nearest(key, query, self._version)
            # If Redis was wiped since the index was checked, too little was found.
            if may_cache and vectors.redis.vset().vcard(key) == len(self._passages):
                vectors.redis.set(cache, msgspec.json.encode(found), ex=_CACHED_S)
            return found

    def _index(self, vectors: Vectors, key: str) -> None:
        """Write in small batches, since Redis serves no other client during a batch."""
        for start in range(0, len(self._passages), _BATCH):
            batch = vectors.redis.pipeline()
            vectors.add(key, self._passages[start : start + _BATCH], batch)
            batch.expire(key, _KEPT_S).execute()

    @cached_property
    def _version(self) -> str:
        return sha256(canonical(self._passages))[:6].hex()

    @cached_property
    def _passages(self) -> list[Passage]:
        folder = self._folder
        if not folder.is_dir():
            raise RemitError(f"There is no folder {folder.resolve()} to read documents from.")
        paths = sorted(
            path
            for path in folder.rglob("*")
            if path.suffix.lower() in (".md", ".txt") and path.is_file()
            if not any(part.startswith(".") for part in path.relative_to(folder).parts)
        )
        if sum(path.stat().st_size for path in paths) > MAX_BYTES:
            raise RemitError(f"The documents in {folder} pass the limit of {MAX_BYTES >> 20} MiB.")
        passages = [
            Passage(
                id=f"{path.relative_to(folder).as_posix()}#{number}",
                text=text,
                untrusted=self._untrusted,
            )
            for path in paths
            for number, text in enumerate(_split(_text_of(path)), 1)
        ]
        if not passages:
            raise RemitError(f"{folder.resolve()} holds no .md or .txt file with any text in it.")
        return passages


def _text_of(path: Path) -> str:
    if "\0" in (text := read_text(path, "document")):  # UTF-16 with no byte-order mark
        raise not_utf8(path, "document")
    return text


def _split(text: str) -> Iterator[str]:
    """Whole paragraphs while they fit. A Markdown heading begins a new passage."""
    passage = ""
    for paragraph in _paragraphs(text):
        for piece in textwrap.wrap(paragraph, PASSAGE_CHARS, replace_whitespace=False):
            if passage and (piece.startswith("#") or len(passage) + len(piece) >= PASSAGE_CHARS):
                yield passage
                passage = ""
            passage = f"{passage}\n{piece}" if passage else piece
    if passage:
        yield passage


def _paragraphs(text: str) -> Iterator[str]:
    """Each paragraph carries its headings, so that a search never finds a bare heading."""
    lines = []
    for block in re.split(rf"\n\s*\n|\n(?={_HEADING})", text):
        if words := block.split():
            lines.append(" ".join(words))
            if not re.fullmatch(_HEADING, block.strip()):
                yield "\n".join(lines)
                lines = []
    if lines:
        yield "\n".join(lines)
