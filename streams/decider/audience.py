"""Who hears a partition's decisions on the direct route.

A caller hears the answers to its own commands, and the sessions that it watches if one of its keys
may act there. One that comes back after a break is first told what it missed, from the log.
"""

import asyncio
import logging
from collections.abc import Callable, Iterable
from contextlib import aclosing
from dataclasses import dataclass, field

from remit.kernel.partition.ledger import Ledger
from remit.kernel.partition.offers import Offers
from remit.kernel.state.session import Session
from remit.schemas.codec import decode
from remit.schemas.envelopes import Decision, Record
from remit.schemas.hashing import sha256
from remit.schemas.keys import ROOT
from remit.schemas.partitions import REJECTS
from remit.streams.decider.command_queue import CommandQueue
from remit.streams.decider.peers import Peer
from remit.streams.decider.ports import PartitionLog
from remit.streams.decider.transaction import Transaction
from remit.streams.direct.frames import Ask, Attach, Attached, Reached, Told
from remit.streams.link.fair_queue import Lanes

_log = logging.getLogger("remit.decider")

MAX_INTERESTS = 100_000  # sessions and answers, for each caller in each partition
_MAX_HELD = 20_000  # decisions that wait for a caller to catch up
_READS_AT_ONCE = 4
_REJECTS = REJECTS.encode()


@dataclass(eq=False, slots=True)
class _Seat:
    peer: Peer
    interests: set[bytes] = field(default_factory=set)  # sessions' names, and commands' digests
    catching_up: asyncio.Task[None] | None = None
    held: list[Told] = field(default_factory=list)
    reached: int = -1


class Audience:
    def __init__(
        self,
        log: PartitionLog,
        ledger: Ledger,
        transaction: Transaction,
        queue: CommandQueue,
        offers: Offers,
        may_see: Callable[[Peer, Session], bool],
    ) -> None:
        self.number, self.queue, self.offers = ledger.number, queue, offers
        self._log, self._ledger, self._transaction = log, ledger, transaction
        self._may_see = may_see
        self._seats: dict[Peer, _Seat] = {}
        self._watchers: dict[bytes, list[_Seat]] = {}
        self._askers: dict[bytes, list[_Seat]] = {}
        # One read at a time for each actor, so one that is far behind holds up only itself.
        self._actors, self._reading = Lanes(1), asyncio.Semaphore(_READS_AT_ONCE)

    @property
    def unanswered(self) -> int:
        return len(self._askers)

    def session(self, name: str) -> Session:
        return self._ledger.session(name)

    def attach(self, peer: Peer, asked: Attach) -> None:
        self.detach(peer)
        seat = self._seats[peer] = _Seat(peer)
        for session in asked.watched:
            _add(self._watchers, session, seat)
        for _, digest in asked.awaited:
            _add(self._askers, digest, seat)
        peer.channel.send(Attached(self.number, asked.token))
        if asked.since is not None and seat.interests:
            uncommitted = list(self._transaction.records)
            missed = self._catch_up(seat, asked, self._log.store.log_offset, uncommitted)
            seat.catching_up = asyncio.create_task(missed)
        self._report(seat)

    def detach(self, peer: Peer) -> None:
        if seat := self._seats.pop(peer, None):
            if seat.catching_up:
                seat.catching_up.cancel()
            for name in list(seat.interests):
                _remove(self._watchers, name, seat)
                _remove(self._askers, name, seat)

    def watch(self, peer: Peer, session: bytes, *, is_on: bool) -> None:
        if seat := self._seats.get(peer):
            (_add if is_on else _remove)(self._watchers, session, seat)

    def ask(self, peer: Peer, asked: Ask) -> None:
        if seat := self._seats.get(peer):
            _add(self._askers, sha256(asked.value), seat)
            self.queue.put(Record(self.number, asked.session, asked.value, asked.signature))

    def tell(self, decisions: Iterable[Decision], records: Iterable[Record]) -> None:
        """Only for decisions that count."""
        for decision, record in zip(decisions, records, strict=True):
            digest = decision.command_digest
            askers = self._askers.pop(digest, [])
            watchers = self._watchers.get(record.key, [])
            for seat in askers:
                seat.interests.discard(digest)
                self._offer(seat, self._told(seat, decision, record, is_awaited=True))
            for seat in watchers:
                if seat not in askers:
                    self._offer(seat, self._told(seat, decision, record, is_awaited=False))

    def report_progress(self) -> None:
        """So that a caller with nothing to hear has little to catch up on after a break."""
        for seat in self._seats.values():
            self._report(seat)

    def _report(self, seat: _Seat) -> None:
        # Not past a commit's marker, which Kafka writes later: a reader cannot seek there yet.
        records = self._transaction.records
        offset = records[-1].offset + 1 if records else self._log.store.log_offset
        if not seat.catching_up and seat.reached < offset:
            seat.reached = offset
            seat.peer.channel.send(Reached(self.number, offset))

    def _told(
        self, seat: _Seat, decision: Decision, record: Record, *, is_awaited: bool
    ) -> Told | None:
        actors = seat.peer.actors
        is_own = is_awaited and (decision.actor in actors or not decision.actor or ROOT in actors)
        if not (is_own or self._may_see(seat.peer, self._ledger.session(decision.session))):
            return None
        answers = decision.command_digest if is_awaited else b""
        return Told(self.number, record.key, record.value, record.signature, record.offset, answers)

    def _offer(self, seat: _Seat, told: Told | None) -> None:
        if told and not seat.catching_up:
            seat.peer.channel.send(told)
        elif told and len(seat.held) < _MAX_HELD:
            seat.held.append(told)
        elif told:
            seat.peer.channel.cut()

    async def _catch_up(
        self, seat: _Seat, asked: Attach, committed: int, uncommitted: list[Record]
    ) -> None:
        since, watched = max(asked.since or 0, 0), set(asked.watched)
        digests = {digest for _, digest in asked.awaited}
        sessions = watched | {session for session, _ in asked.awaited}

        def retell(records: list[Record]) -> None:
            for record in records:
                is_of_interest = record.key in sessions or record.key.startswith(_REJECTS)
                if is_of_interest and record.offset >= since:
                    decision = decode(record.value, Decision)
                    is_awaited = decision.command_digest in digests
                    if (is_awaited or record.key in watched) and (
                        told := self._told(seat, decision, record, is_awaited=is_awaited)
                    ):
                        seat.peer.channel.send(told)
                    if is_awaited:
                        _remove(self._askers, decision.command_digest, seat)

        try:
            if since < committed:
                async with (
                    self._actors.through(frozenset(seat.peer.actors)),
                    self._reading,
                    aclosing(self._log.read(since, committed, committed=True)) as batches,
                ):
                    async for records in batches:
                        retell(records)
            retell(uncommitted)
        except Exception as error:
            _log.warning("A caller cannot catch up on partition %d: %s", self.number, error)
            seat.peer.channel.cut()
            return
        for told in seat.held:
            seat.peer.channel.send(told)
        seat.catching_up, seat.held = None, []
        self._report(seat)


def _add(index: dict[bytes, list[_Seat]], name: bytes, seat: _Seat) -> None:
    if len(seat.interests) >= MAX_INTERESTS:
        seat.peer.channel.cut()
    elif seat not in (seats := index.setdefault(name, [])):
        seat.interests.add(name)
        seats.append(seat)


def _remove(index: dict[bytes, list[_Seat]], name: bytes, seat: _Seat) -> None:
    if seat in (seats := index.get(name, ())):
        seat.interests.discard(name)
        index[name] = [each for each in seats if each is not seat]
        if not index[name]:
            del index[name]
