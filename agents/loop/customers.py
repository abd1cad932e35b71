"""Memory that is kept by customer.

Redis holds each summary as the log does, so a subject's is ciphertext and an erasure reaches it.
A vector would give its text away, so none is stored.
"""

from collections.abc import Sequence
from typing import Any

import msgspec

from remit.agents.calls import as_text
from remit.agents.loop.vectors import Found, Passage, Vectors
from remit.schemas.envelopes import Payload
from remit.schemas.errors import Refusal, RemitError, suppress_refusal
from remit.schemas.tasks import RunStarted
from remit.storage.vault import Vault

LABEL = "customer"
KEPT = 32  # of each customer's tasks, the latest
_SUMMARY_CHARS = 2_000


class Kept(msgspec.Struct, frozen=True):
    """A task that a verifier passed."""

    session: str
    task: str
    at_ms: int
    summary: Payload
    untrusted: bool

    def opened(self, vault: Vault) -> Passage | None:
        with suppress_refusal(Refusal.PAYLOAD_ERASED):
            if said := vault.open(self.summary):
                name, text = f"task {self.task} in {self.session}", as_text(said)
                return Passage(id=name, text=text[:_SUMMARY_CHARS], untrusted=self.untrusted)
        return None


def customer_of(began: RunStarted) -> str | None:
    """A subject comes first, and goes by the id of their key, which names nobody."""
    if began.key_id:
        return f"subject:{began.key_id}"
    return f"label:{began.labels[LABEL]}" if LABEL in began.labels else None


def required_of(began: RunStarted) -> str:
    if customer := customer_of(began):
        return customer
    raise RemitError(
        f"Memory is kept by customer, and {began.task} names none. "
        f'Start it with subject=NAME, or with labels={{"{LABEL}": NAME}}.'
    )


def note(redis: Any, key: str, session: str, began: RunStarted) -> None:
    """A task is for the first customer that any of its runs names."""
    if customer := customer_of(began):
        redis.hsetnx(f"{key}:tasks", _task(session, began.task), customer)


def add(redis: Any, key: str, memories: Sequence[Kept], to: Any) -> None:
    """Queue them on the pipeline `to`."""
    for it in memories:
        if customer := redis.hget(f"{key}:tasks", task := _task(it.session, it.task)):
            to.zadd(f"{key}:of:{customer}", {msgspec.json.encode(it): it.at_ms})
            to.zremrangebyrank(f"{key}:of:{customer}", 0, -KEPT - 1).hdel(f"{key}:tasks", task)


def nearest(vectors: Vectors, key: str, customer: str, query: str) -> Found:
    stored, vault = vectors.redis.zrevrange(f"{key}:of:{customer}", 0, -1), vectors.settings.vault()
    passages = (msgspec.json.decode(it, type=Kept).opened(vault) for it in stored)
    return vectors.nearest_among([*filter(None, passages)], query, "1")


def _task(session: str, task: str) -> str:
    return f"{session}\n{task}"
