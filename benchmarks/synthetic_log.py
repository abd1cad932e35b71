"""An events topic written directly, far faster than a decider could, in the shape that one writes.

Each session opens, makes its writes and completes. The decisions are neither signed nor chained.
"""

import random
from collections.abc import Iterable, Iterator
from itertools import count

from confluent_kafka import Producer

from remit.schemas import operations as e
from remit.schemas.codec import encode, pack
from remit.schemas.envelopes import Decision, Message, Record
from remit.schemas.hashing import canonical, operation_key, sha256
from remit.schemas.model import Event
from remit.schemas.payloads import wrap
from remit.schemas.tasks import RunStarted, SessionOpened, TaskCompleted
from remit.streams.settings import Settings

START_MS = 1_800_000_000_000


def story(session: str, writes: int, *, held: bool = False) -> Iterator[list[Event]]:
    """The events of each of a session's decisions: three, and four for each write."""
    yield [SessionOpened("agent:support", None), RunStarted("support", session, 1, None, None)]
    for number in range(writes):
        name = f"refund-{number}"
        key = operation_key("", session, "support", session, name)
        args = wrap(canonical({"order_id": session, "cents": 100 * (number + 1)}))
        proposed = e.Proposed(
            key=key, agent="support", task=session, run=1, name=name, tool="refund",
            tool_version="3f2a9c1d77b0e845", safety="external", args=args,
            fingerprint=args.digest, proposer="agent:support", grant="agent:support/1",
        )  # fmt: skip
        if held and number == writes - 1:
            yield [proposed, e.Held(
                key=key, rule="large-refunds", reason=None, roles=("supervisor",),
                binding=key, expires_ms=2 * START_MS, due_ms=2 * START_MS,
            )]  # fmt: skip
            return
        granted = e.AttemptGranted(
            key=key, attempt=1, claim=key, worker="system:worker",
            granted_ms=START_MS, deadline_ms=START_MS, due_ms=START_MS,
        )  # fmt: skip
        yield [proposed, e.Authorised(key, "small-refunds", 100), granted]
        result = wrap(canonical({"refund": key}))
        yield [e.Executed(key=key, tool="refund", attempt=1, result=result, evidence="report")]
    yield [TaskCompleted("support", session, 1, wrap(b'"refunded"'))]


class Scribe:
    """Numbers one partition's decisions."""

    def __init__(self, partition: int) -> None:
        self.partition, self.index, self.events = partition, 0, 0
        self.sequences: dict[str, int] = {}

    def record(self, session: str, events: Iterable[Event | Message]) -> Record:
        decision = self.decision(session, events)
        return Record(self.partition, session.encode(), encode(decision), None, decision.index)

    def decision(self, session: str, events: Iterable[Event | Message]) -> Decision:
        sequence = self.sequences[session] = self.sequences.get(session, 0) + 1
        messages = tuple(each if isinstance(each, Message) else pack(each) for each in events)
        now_ms, digest = START_MS + self.index, sha256(b"%d" % self.index)
        decision = Decision(
            namespace="bench", partition=self.partition, index=self.index, session=session,
            sequence=sequence, previous_hash=digest, command_id=digest[:8].hex(),
            command_type="remit.Propose", command_offset=self.index, command_digest=digest,
            command_expires_ms=now_ms + 60_000, actor="agent:support", on_behalf_of=None,
            grant="agent:support/1", source_ms=now_ms, now_ms=now_ms, causation=None,
            correlation=None, control_offset=3, policy_version="9b1d04c2e7a85f36",
            kernel_version=1, outcome="accepted", refusal=None, detail=None, duplicate_of=None,
            events=messages, outgoing=(),
        )  # fmt: skip
        self.index, self.events = self.index + 1, self.events + len(messages)
        return decision

    def traffic(self, writes: int, at_once: int = 64) -> Iterator[Record]:
        """Sessions without end, interleaved. One in a hundred is left waiting for a human."""
        chance, numbers = random.Random(self.partition), count()
        stories: list[tuple[str, Iterator[list[Event]]]] = []
        while True:
            while len(stories) < at_once:
                session = f"ticket-{self.partition}-{(number := next(numbers))}"
                stories.append((session, story(session, writes, held=number % 100 == 0)))
            session, steps = stories[place := chance.randrange(at_once)]
            if events := next(steps, None):
                yield self.record(session, events)
            else:
                del stories[place]


def begin(producer: Producer, settings: Settings, records: Iterable[Record]) -> None:
    """Write the records in a transaction, and leave it open."""
    producer.begin_transaction()
    for record in records:
        producer.produce(settings.topic("events"), record.value, record.key, record.partition)
    producer.flush()
