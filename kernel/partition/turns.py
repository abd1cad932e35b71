"""The shell around `decide` for one partition: records in, records out.

It knows nothing of Kafka, so the decider, `remit.testing` and the simulator all run this code.
"""

import logging
from asyncio import Future
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from remit.kernel.decide import decide, refused
from remit.kernel.drafting import bounds
from remit.kernel.drafting.draft import Draft, Request, Rules, order_for
from remit.kernel.drafting.opened import Opened, Unopened
from remit.kernel.folds.formats import format_of
from remit.kernel.folds.rotations import secret_of
from remit.kernel.partition import intake
from remit.kernel.partition.ledger import Answer, Ledger
from remit.kernel.partition.lookups import Lookups, NotYet
from remit.kernel.partition.offers import Offers
from remit.kernel.partition.ports import Address
from remit.kernel.state.rows import Op, row_key
from remit.kernel.state.session import Seen, Session
from remit.kernel.tools import DomainTools
from remit.policy.control.grants import Grant
from remit.policy.control.state import Control
from remit.schemas.briefings import AskBriefing
from remit.schemas.codec import encode
from remit.schemas.envelopes import Command, Decision, Order, Record
from remit.schemas.erasure import Erase
from remit.schemas.errors import Refusal, RefusalError
from remit.schemas.formats import FollowSwitch
from remit.schemas.keys import DECIDER, Key, Purpose
from remit.schemas.model import Intent
from remit.schemas.orders import Lease
from remit.schemas.partitions import PARTITION, REJECTS, Greet, Offer, Sync, Wake
from remit.schemas.rotation import FollowRotation
from remit.schemas.sending import command_for, signed
from remit.storage.blobs import BlobStoreUnavailable

log = logging.getLogger("remit.decider")

TIMERS_PER_TURN = 256
T = TypeVar("T")

_ABOUT_CONTROL = (Sync, AskBriefing)
_STORE_IS_AWAY = RefusalError(
    Refusal.BLOB_STORE_UNAVAILABLE, "the decider cannot reach the blob store; send it again later"
)
_NOBODY = Command(
    id="", expires_ms=0, session="", actor="", source_ms=0, type="", version=0, body=b""
)


Lane = bytes | None


def lane_of(record: Record) -> Lane:
    """Commands in one lane are answered in order: the topic's, or one session's direct ones."""
    return record.key if record.offset < 0 else None


@dataclass(slots=True)
class Batch:
    """What a turn made. Orders and commands may leave only once its decisions count."""

    decisions: list[Record] = field(default_factory=list)
    orders: list[Record] = field(default_factory=list)
    commands: list[Record] = field(default_factory=list)
    decided: list[Decision] = field(default_factory=list)  # `decisions`, before they were encoded
    ordered: list[Order] = field(default_factory=list)  # likewise for `orders`

    unread: list[Record] = field(default_factory=list)  # commands left for a later turn
    lookups: dict[Lane, Future[Any]] = field(default_factory=dict)  # what holds up each lane
    timers_wait: bool = False  # for a lookup


class Partition:
    """If a turn's batch is not appended, throw this away and restore from the log."""

    def __init__(
        self,
        ledger: Ledger,
        partitions: int,
        lookups: Lookups,
        domain_tools: DomainTools | None = None,
    ) -> None:
        self._ledger, self._keyring = ledger, ledger.keyring
        self._partitions, self._lookups = partitions, lookups
        self._secret = self._keyring.at(1).secret("fingerprints")  # for good, or limits would reset
        self.offers, self._domain_tools = Offers(), domain_tools or {}
        self.lacks_worker: Callable[[str], bool] = lambda _: False  # for a tool version
        self._control = Control()
        self._workers: list[Key] = []
        self._must_nudge = True  # a halt may have ended while the partition had no owner
        self._nudges: deque[Address] = deque()
        self._batch, self._now_ms = Batch(), 0
        self._bytes = self._work = 0

    def turn(
        self, records: Iterable[Record], control: Control, clock_ms: int, *, timers: bool = True
    ) -> Batch:
        self._batch = batch = Batch()
        self._now_ms = max(clock_ms, self._ledger.position.now_ms)
        self._obey(control)
        # Found first, but woken last: a report beats its own deadline.
        due = self._due() if timers else []
        # Reading, deciding and signing orders each run over the whole batch, which keeps their
        # code in the processor's caches.
        read_under = self._control
        self._bytes = self._work = 0
        for record, request in [(record, self._read(record)) for record in records]:
            if self._is_full or (batch.lookups and lane_of(record) in batch.lookups):
                batch.unread.append(record)
                continue
            try:
                self._answer(record, request if self._control is read_under else None)
            except NotYet as wait:
                batch.unread.append(record)
                batch.lookups[lane_of(record)] = wait.fetching
        self._bytes = self._work = 0  # timers have a share of their own
        for address in due:
            if self._is_full:
                self._nudges.append(address)
                continue
            try:
                self._wake(address)
            except NotYet:
                self._nudges.append(address)
                batch.timers_wait = True
        batch.orders = list(map(self._signed, batch.ordered))
        return batch

    def open_leases(self, clock_ms: int) -> Batch:
        """The last owner may have recorded a lease and not sent it. Each can be used only once."""
        batch = Batch()
        for address in self._ledger.store.leased():
            session = self._ledger.session(address.session)
            if (op := session.get(Op, address.key)).deadline_ms > clock_ms:
                fields = {"attempt": op.attempt, "claim": op.lease_id}
                batch.ordered.append(
                    order_for(session, Lease, op, clock_ms, op.deadline_ms, fields)
                )
        batch.orders = list(map(self._signed, batch.ordered))
        return batch

    @property
    def has_switched(self) -> bool:
        return format_of(self._own_session) > 1

    @property
    def _own_session(self) -> Session:
        return self._ledger.session(f"{PARTITION}{self._ledger.number}")

    @property
    def _is_full(self) -> bool:
        """A long turn keeps other partitions waiting, and a large one may not commit in time."""
        return self._bytes >= bounds.TURN_BYTES or self._work >= bounds.TURN_WORK

    @property
    def has_nudges(self) -> bool:
        return self._must_nudge or bool(self._nudges)

    def _obey(self, control: Control) -> None:
        if control.offset > self._control.offset:
            self._must_nudge |= not self._control.halts.keys() <= control.halts.keys()
            if any(policy.has_waits for policy in self._control.policies):
                self._must_nudge |= control.policies != self._control.policies
            self._control = control
            workers = [grant for grant in control.live_grants(self._now_ms) if grant.is_worker]
            if len(workers) > (most := bounds.MAX_WORKER_KEYS):
                log.error("Only the newest %d worker keys get orders. Revoke the others.", most)
            live = control.secret.live(self._keyring, self._now_ms)
            self._workers = [each.key(it.key_id) for it in workers[-most:] for each in live]
            self._follow_switch()
            if secret_of(session := self._own_session) < control.secret.number:
                self._ask_self(session, FollowRotation())

    def _follow_switch(self) -> None:
        """Record the switch before any decision under it, so that no older decider comes after."""
        if format_of(session := self._own_session) < self._control.format:
            self._ask_self(session, FollowSwitch())

    def _catch_up(self, record: Record) -> bool:
        """A command may be newer than the control records read so far. Return whether it was."""
        before = self._control
        self._obey(self._lookups.control(record.appended_ms))
        return self._control is not before

    def _may_be_early(self, why: RefusalError) -> bool:
        """Whether a control record that is yet to be read could make the command's key good."""
        if why.code == Refusal.BAD_SIGNATURE:
            return self._control.secret.number < self._keyring.number
        return why.code in (Refusal.UNKNOWN_KEY, Refusal.GRANT_EXPIRED)

    def _due(self) -> list[Address]:
        store = self._ledger.store
        if self._must_nudge:
            self._must_nudge, self._nudges = False, deque(store.awaiting_worker())
        nudged = [self._nudges.popleft() for _ in range(min(len(self._nudges), TIMERS_PER_TURN))]
        return list(dict.fromkeys(store.due(self._now_ms, TIMERS_PER_TURN) + nudged))

    def _wake(self, address: Address) -> None:
        session = self._ledger.session(address.session)
        row = session.row(address.kind, address.key)
        if row and row.due_ms is not None and (row.due_ms <= self._now_ms or row.awaits_worker):
            self._ask_self(session, Wake(address.kind, address.key))

    def _ask_self(self, session: Session, intent: Intent) -> None:
        id, now_ms = f"timer-{self._ledger.position.index}", self._now_ms
        command = command_for(session.name, intent, id=id, actor=DECIDER, now_ms=now_ms, life_ms=0)
        by = self._control.grants[self._keyring.decider.id]
        self._rule(session, Request(command, intent, by), None)

    def _authenticate(self, record: Record) -> tuple[Command, Grant]:
        return intake.authenticate(
            record, self._partitions, self._keyring, self._control, self._now_ms
        )

    def _read(self, record: Record) -> Request | None:
        try:
            command, by = self._authenticate(record)
            return Request(command, intake.intent_of(command), by)
        except RefusalError:
            return None  # `_answer` meets the same refusal, in its turn

    def _answer(self, record: Record, read: Request | None = None) -> None:
        try:
            command, by = (read.command, read.by) if read else self._authenticate(record)
        except RefusalError as why:
            if self._may_be_early(why) and self._catch_up(record):
                self._answer(record)
            else:
                rejects = self._ledger.session(f"{REJECTS}{record.partition}")
                self._append(Answer(rejects, _NOBODY, refusal=why), record)
            return

        session = self._ledger.session(command.session)
        seen = session.find(Seen, row_key(command.actor, command.id))
        if seen and seen.forget_ms > self._now_ms:
            first = RefusalError(seen.refusal) if seen.refusal else None
            self._append(Answer(session, command, by.key_id, first, seen.sequence), record)
            return
        try:
            intent = read.intent if read else intake.intent_of(command)
        except RefusalError as why:
            self._append(Answer(session, command, by.key_id, why), record)
            return
        is_ahead = (
            isinstance(intent, _ABOUT_CONTROL) and intent.control_offset > self._control.offset
        )
        if is_ahead and self._catch_up(record):  # which may have ended the command's own key
            self._answer(record)
        else:
            self._rule(session, Request(command, intent, by), record)

    def _rule(self, session: Session, request: Request, asked: Record | None) -> None:
        draft = self._decide(session, request, asked)
        session.changes = draft.session.changes
        command, by = request.command, request.by
        answer = Answer(session, command, by.key_id, draft.refusal, None, draft.events)
        answer.outgoing = draft.outgoing
        self._append(answer, asked)

        self._batch.ordered += draft.orders
        orders = sum(map(bounds.size_of, draft.orders)) * (1 + len(self._workers))  # to sign
        self._bytes += draft.size + orders
        blobs = (len(blob) for blob in draft.opened.blobs.values() if isinstance(blob, bytes))
        self._work += draft.work + sum(bounds.BLOB_WORK + size // 10 for size in blobs)
        for to, intent in draft.outgoing:
            self._send(to, intent, command.id)

        self.offers.spend(draft)
        if draft.refusal is None and isinstance(request.intent, Offer):
            self.offers.add(request.intent, by.actor, self._now_ms)
        self._must_nudge |= draft.refusal is None and isinstance(request.intent, Greet)

    def _decide(self, session: Session, request: Request, asked: Record | None) -> Draft:
        opened = Opened(self._secret)
        rules = Rules(
            self._keyring.namespace,
            self._control,
            opened,
            self.offers.next,
            self._domain_tools,
            self.lacks_worker,
            keyring=self._keyring,
        )
        while True:
            try:
                return decide(session, request, self._now_ms, rules)
            except Unopened as need:
                self._open(need, opened, request, asked)
            except (
                ArithmeticError,
                AssertionError,
                AttributeError,
                LookupError,
                RecursionError,
                TypeError,
                ValueError,
            ):
                # A bug in one rule must not stop every session here. A failing disk must.
                log.exception("%s failed in session %r", request.command.type, session.name)
                why = RefusalError(Refusal.INTERNAL_ERROR, "the decider's log has the cause")
                return refused(session, request, self._now_ms, rules, why)

    def _open(self, need: Unopened, opened: Opened, request: Request, asked: Record | None) -> None:
        asked_ms = asked.appended_ms if asked else 0
        if need.blob:
            opened.blobs[need.blob.digest] = _or_why_not(self._lookups.blob, need.blob, asked_ms)
        afresh = isinstance(request.intent, Erase)  # it asks whether the key is gone
        look_up, waits = partial(self._lookups.key, afresh=afresh), None
        for key_id in need.key_ids:
            try:
                opened.keys[key_id] = _or_why_not(look_up, key_id, asked_ms)
            except NotYet as wait:  # the others are fetched meanwhile
                waits = wait
        if waits:
            raise waits

    def _append(self, answer: Answer, asked: Record | None) -> None:
        decision, record = self._ledger.append(answer, asked, self._control, self._now_ms)
        self._batch.decided.append(decision)
        self._batch.decisions.append(record)

    def _signed(self, order: Order) -> Record:
        namespace, value = self._keyring.namespace, encode(order)
        signatures = (worker.sign(Purpose.ORDER, namespace, value) for worker in self._workers)
        return Record(self._ledger.number, order.session.encode(), value, b",".join(signatures))

    def _send(self, session: str, intent: Intent, cause: str) -> None:
        ledger, commands = self._ledger, self._batch.commands
        number = f"{ledger.number}.{ledger.position.index}.{len(commands)}"
        command = command_for(
            session, intent, id=number, actor=DECIDER, now_ms=self._now_ms, causation=cause
        )
        keyring = ledger.in_force
        commands.append(signed(command, keyring.decider, keyring.namespace, self._partitions))


def _or_why_not(look_up: Callable[..., T], what: object, asked_ms: int) -> T | RefusalError:
    try:
        return look_up(what, asked_ms)
    except (RefusalError, BlobStoreUnavailable) as error:
        return error if isinstance(error, RefusalError) else _STORE_IS_AWAY
