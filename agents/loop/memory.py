"""Long-term memory: a fold of the log, which keeps only what a verifier passed."""

import asyncio
import secrets
import threading
from collections.abc import Iterator, Sequence

from remit.agents.calls import as_text
from remit.agents.loop.embedding import Embedder
from remit.agents.loop.vectors import Found, Passage, Vectors, vectors_in
from remit.schemas.codec import events_of
from remit.schemas.envelopes import Decision
from remit.schemas.operations import Executed
from remit.schemas.tasks import Journalled, TaskCompleted
from remit.schemas.verdicts import BUILT_IN, VerdictGiven
from remit.streams import log
from remit.streams.kafka import topics
from remit.streams.pardons import PardonedHashes
from remit.streams.settings import Settings
from remit.streams.subscriptions.chain_check import Continuity

_SUMMARY_CHARS = 2_000


class Memory:
    """The summaries of an agent's verified tasks, in any session. It has no way to be written to.

    Sessions with a subject are left out, since a copy here would outlive their erasure.
    """

    source = "memory"

    def __init__(
        self, *, embedder: Embedder | None = None, settings: Settings | None = None
    ) -> None:
        self._embedder, self._settings = embedder, settings
        self._reading = threading.Lock()

    async def search(self, query: str, agent: str) -> Found:
        return await asyncio.to_thread(self._search, query, agent)

    def _search(self, query: str, agent: str) -> Found:
        with vectors_in(self._settings, self._embedder) as vectors:
            described = topics.describe(vectors.settings)
            name = vectors.key(self.source, described.events_id, agent)
            while True:
                fresh = secrets.token_hex(4)
                fold = vectors.redis.set(name, fresh, nx=True, get=True) or fresh
                with self._reading:
                    ends = _catch_up(vectors, f"{name}:{fold}", agent, described.partitions)
                found = vectors.nearest(f"{name}:{fold}", query, "1", ends)
                # If Redis was wiped during the fold, the list of untrusted sessions is incomplete.
                if vectors.redis.get(name) == fold:
                    return found


def _catch_up(vectors: Vectors, key: str, agent: str, partitions: int) -> dict[int, int]:
    """Each batch is stored with its offsets. Folding a decision twice changes nothing."""
    settings, redis = vectors.settings, vectors.redis
    ends, saved = log.ends(settings, "events", [*range(partitions)]), redis.hgetall(f"{key}:at")
    starts = {number: int(saved.get(str(number), 0)) for number in ends}
    keyring = settings.keyring() if settings.root_secret else None
    continuity = Continuity(keyring, PardonedHashes(settings))
    for batch in filter(None, log.read(settings, "events", starts, ends)):
        decisions = [continuity.checked(record) for record in batch]
        together = redis.pipeline()
        vectors.add(key, [*_memories(vectors, f"{key}:untrusted", agent, decisions)], together)
        together.hset(f"{key}:at", mapping={it.partition: it.offset + 1 for it in batch}).execute()
    redis.hset(f"{key}:at", mapping=ends)
    return ends


def _memories(
    vectors: Vectors, tainted: str, agent: str, decisions: Sequence[Decision]
) -> Iterator[Passage]:
    """A summary is the model's words, so it is untrusted if its session had read such text."""
    for decision in decisions:
        is_verified = False
        for event in events_of(decision):
            match event:
                case Executed(untrusted=True) | Journalled(untrusted=True):
                    vectors.redis.sadd(tainted, decision.session)
                case VerdictGiven():
                    is_verified = event.passed and event.verifier != BUILT_IN
                case TaskCompleted(summary=summary) if is_verified and event.agent == agent:
                    if not summary.key_id and (said := vectors.settings.vault().open(summary)):
                        yield Passage(
                            id=f"task {event.task} in {decision.session}",
                            text=as_text(said)[:_SUMMARY_CHARS],
                            untrusted=bool(vectors.redis.sismember(tainted, decision.session)),
                        )
