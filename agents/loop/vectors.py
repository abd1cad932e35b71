"""Passages in a Redis vector set. Like a view, it can be wiped, and is then built again."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np
from redis import Redis, ResponseError

from remit.agents.loop.embedding import Embedder, default_embedder
from remit.projections.engine import redis_clients
from remit.schemas.hashing import Json, digest
from remit.streams.settings import Settings

READ = 4
WEAKEST = 0.2  # cosine similarity; with all-MiniLM, unrelated texts lie near 0
_NO_VECTOR_SETS = (
    "Documents and Memory need Redis 8's vector sets. Valkey and older servers lack them."
)


class Passage(TypedDict):
    id: str
    text: str
    untrusted: bool


@dataclass(frozen=True)
class Found:
    """`filtered_out` are the next nearest, by id and score alone."""

    read: list[dict[str, Json]]
    filtered_out: list[dict[str, Json]]
    version: str
    position: Json = None


class Vectors:
    """Its methods block, so they belong on a thread."""

    def __init__(self, redis: Redis, settings: Settings, embedder: Embedder) -> None:
        self.redis: Any = redis
        self.settings, self.embedder = settings, embedder

    def key(self, kind: str, *about: str) -> str:
        name = digest("remit.vectors", self.embedder.name, *about)[:8].hex()
        return f"remit:{{{self.settings.namespace}}}:{kind}:{name}"

    def add(self, key: str, passages: Sequence[Passage], to: Any) -> None:
        """Queue them on the pipeline `to`."""
        vectors = self.embedder([each["text"] for each in passages]) if passages else ()
        for passage, vector in zip(passages, vectors, strict=True):
            about = ("SETATTR", json.dumps(passage))
            to.execute_command("VADD", key, "FP32", _packed(vector), passage["id"], *about)

    def nearest(self, key: str, query: str, version: str) -> Found:
        [vector] = self.embedder([query])
        near = self.redis.vset().vsim(
            key, _packed(vector), with_scores=True, with_attribs=True, count=2 * READ
        )
        # Redis maps a cosine from -1 to 1 onto a score from 0 to 1.
        hits = [
            it["attributes"] | {"score": round(2 * it["score"] - 1, 3)}
            for it in (near or {}).values()
        ]
        return self._best(hits, WEAKEST, version)

    def nearest_among(self, passages: Sequence[Passage], query: str, version: str) -> Found:
        """Of a few that are in no set. All bear on the task, so none is too far to be read."""
        if not passages:
            return self._best([], -1, version)
        vectors = np.asarray(self.embedder([query, *(it["text"] for it in passages)]))
        units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
        scores = (units[1:] @ units[0]).round(3).tolist()
        hits = [{**it, "score": score} for it, score in zip(passages, scores, strict=True)]
        return self._best(hits, -1, version)

    def _best(self, hits: list[dict[str, Json]], weakest: float, version: str) -> Found:
        hits = sorted(hits, key=lambda hit: (-hit["score"], hit["id"]))[: 2 * READ]
        read = [hit for hit in hits[:READ] if hit["score"] >= weakest]
        rest = [{"id": hit["id"], "score": hit["score"]} for hit in hits[len(read) :]]
        return Found(read, rest, f"{version} by {self.embedder.name}")


@contextmanager
def vectors_in(settings: Settings | None, embedder: Embedder | None) -> Iterator[Vectors]:
    settings = settings or Settings.load()
    with (
        redis_clients.connect(settings, decode_responses=True) as redis,
        redis_clients.explained(settings),
    ):
        try:
            yield Vectors(redis, settings, embedder or default_embedder())
        except ResponseError as error:
            if "unknown command 'V" in str(error):
                raise redis_clients.RedisUnfit(_NO_VECTOR_SETS) from None
            raise


def _packed(vector: Sequence[float]) -> bytes:
    return np.asarray(vector, "<f4").tobytes()
