"""Long-term memory: a fold of the log, which keeps only what a verifier passed."""

import asyncio
import secrets
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace

from remit.agents.loop import customers
from remit.agents.loop.embedding import Embedder
from remit.agents.loop.vectors import Found, Vectors, vectors_in
from remit.schemas.codec import events_of
from remit.schemas.envelopes import JSON, Decision
from remit.schemas.operations import Executed, UntrustedErrorSeen
from remit.schemas.tasks import Journalled, RunStarted, TaskCompleted
from remit.schemas.verdicts import BUILT_IN, VerdictGiven
from remit.streams import log
from remit.streams.attestation_check import UNATTESTED, AttestationCheck
from remit.streams.client.run import Run
from remit.streams.kafka import topics
from remit.streams.pardons import PardonedHashes
from remit.streams.settings import Settings
from remit.streams.subscriptions.chain_check import Continuity, broken


class Memory:
    """The summaries of an agent's verified tasks. It has no way to be written to.

    With `by_customer`, a task is shown only those of its own customer. Otherwise it is shown any,
    except those with a subject or a personal value, since a copy here would outlive an erasure.
    """

    source = "memory"

    def __init__(
        self,
        *,
        by_customer: bool = False,
        embedder: Embedder | None = None,
        settings: Settings | None = None,
    ) -> None:
        self._by_customer, self._embedder, self._settings = by_customer, embedder, settings
        self._reading = threading.Lock()

    async def read(self, run: Run, query: str) -> Found:
        if not self._by_customer:
            return await self.search(query, run.agent)
        customer = customers.required_of(run.channel.began)
        return await asyncio.to_thread(self._search, query, run.agent, customer)

    async def search(self, query: str, agent: str) -> Found:
        """Among the tasks that any session may be shown."""
        return await asyncio.to_thread(self._search, query, agent, None)

    def _search(self, query: str, agent: str, customer: str | None) -> Found:
        with vectors_in(self._settings, self._embedder) as vectors:
            described = topics.describe(vectors.settings)
            kind = "customers" if customer else self.source
            name = vectors.key(kind, described.events_id, agent)
            while True:
                fresh = secrets.token_hex(4)
                mark = vectors.redis.set(name, fresh, nx=True, get=True) or fresh
                fold = _Fold(vectors, f"{name}:{mark}", agent, by_customer=bool(customer))
                with self._reading:
                    ends = fold.catch_up(described.partitions)
                if customer:
                    found = customers.nearest(vectors, fold.key, customer, query)
                else:
                    found = vectors.nearest(fold.key, query, "1")
                # If Redis was wiped during the fold, the list of untrusted sessions is incomplete.
                if vectors.redis.get(name) == mark:
                    return replace(found, position=ends)


class _Fold:
    def __init__(self, vectors: Vectors, key: str, agent: str, *, by_customer: bool) -> None:
        self._vectors, self.key, self._agent, self._by_customer = vectors, key, agent, by_customer

    def catch_up(self, partitions: int) -> dict[int, int]:
        """Each batch is stored with its offsets. Folding a decision twice changes nothing."""
        vectors, key = self._vectors, self.key
        settings, redis = vectors.settings, vectors.redis
        ends, saved = log.ends(settings, "events", [*range(partitions)]), redis.hgetall(f"{key}:at")
        starts = {number: int(saved.get(str(number), 0)) for number in ends}
        keyring, vault = settings.keyring() if settings.root_secret else None, settings.vault()
        continuity = Continuity(keyring, PardonedHashes(settings))
        attestations = AttestationCheck.of(settings)
        for batch in filter(None, log.read(settings, "events", starts, ends)):
            if attestations and (unattested := attestations.first_unattested(batch)):
                raise broken(unattested, UNATTESTED)
            memories = [*self._memories([continuity.checked(record) for record in batch])]
            together = redis.pipeline()
            if self._by_customer:
                customers.add(redis, key, memories, together)
            else:
                public = (it for it in memories if not it.summary.key_id)
                shared = (it.opened(vault) for it in public if it.summary.media_type == JSON)
                vectors.add(key, [*filter(None, shared)], together)
            offsets = {it.partition: it.offset + 1 for it in batch}
            together.hset(f"{key}:at", mapping=offsets).execute()
        redis.hset(f"{key}:at", mapping=ends)
        return ends

    def _memories(self, decisions: Sequence[Decision]) -> Iterator[customers.Kept]:
        """A summary is the model's words, so it is untrusted if its session had read such text."""
        redis, tainted = self._vectors.redis, f"{self.key}:untrusted"
        for decision in decisions:
            is_verified, session = False, decision.session
            for event in events_of(decision):
                match event:
                    case RunStarted() if self._by_customer and event.agent == self._agent:
                        customers.note(redis, self.key, session, event)
                    case (
                        Executed(untrusted=True) | Journalled(untrusted=True) | UntrustedErrorSeen()
                    ):
                        redis.sadd(tainted, session)
                    case VerdictGiven():
                        is_verified = event.passed and event.verifier != BUILT_IN
                    case TaskCompleted() if is_verified and event.agent == self._agent:
                        untrusted = bool(redis.sismember(tainted, session))
                        yield customers.Kept(
                            session, event.task, decision.now_ms, event.summary, untrusted
                        )
