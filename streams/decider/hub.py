"""A decider's end of the direct route: it admits callers, and finds the way for what it sends."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress

from remit.kernel.partition.offers import MAX_LIFE_MS, process_of
from remit.kernel.partition.ports import Clock
from remit.kernel.partition.turns import Batch
from remit.kernel.state.session import Session
from remit.policy.control.grants import Grant
from remit.policy.control.http_key import is_http
from remit.schemas.envelopes import Order
from remit.schemas.errors import Refusal, RefusalError
from remit.schemas.keys import ROOT, Keyring, Purpose, actor_of
from remit.schemas.orders import abilities_for
from remit.schemas.partitions import partition_of
from remit.streams.decider.audience import Audience
from remit.streams.decider.clerk import Clerk
from remit.streams.decider.peers import Peer
from remit.streams.decider.ports import Relay, Rules
from remit.streams.direct import frames as f
from remit.streams.direct.sockets import Channel

MAX_KEYS = 10_000  # for one connection
_PROVE_WITHIN_S = 10
_RECONNECT_MS = 5_000


class Hub:
    def __init__(
        self,
        keyring: Keyring,
        partitions: int,
        rules: Rules,
        relay: Relay,
        clock: Clock,
        locate: Callable[[], Awaitable[list[str]]],
        clerk: Clerk | None = None,
    ) -> None:
        self._keyring, self._partitions, self._rules = keyring, partitions, rules
        self._relay, self._clock, self._locate = relay, clock, locate
        self._clerk = clerk
        self._audiences: dict[int, Audience] = {}
        self._peers: dict[Peer, None] = {}
        self._workers: dict[str, Peer] = {}  # by process
        self._first_enlisted_ms: int | None = None
        self._left_ms: dict[str, int] = {}  # when a worker with each ability last left

    @contextmanager
    def open(self, audience: Audience) -> Iterator[Audience]:
        """Take a partition's commands directly, until the block ends."""
        self._audiences[audience.number] = audience
        self._announce()
        try:
            yield audience
        finally:
            del self._audiences[audience.number]
            for peer in self._peers:
                audience.detach(peer)
            self._announce()

    def send(self, batch: Batch) -> None:
        """Only once the batch's decisions count."""
        for order, record in zip(batch.ordered, batch.orders, strict=True):
            if workers := self._workers_for(order, record.partition):
                for worker in workers:
                    worker.channel.send(f.Ordered(*record[:4]))
            else:
                self._relay.order(record)
        for record in batch.commands:
            if audience := self._audiences.get(record.partition):
                audience.queue.put(record)
            else:
                self._relay.command(record)

    def lacks_worker(self, tool_version: str) -> bool:
        """False while one may be on its way, or if workers take their orders from Kafka alone."""
        if self._first_enlisted_ms is None:
            return False
        if any(tool_version in worker.abilities for worker in self._workers.values()):
            return False
        since_ms = self._left_ms.get(tool_version, self._first_enlisted_ms)
        return self._clock() - since_ms > _RECONNECT_MS

    def may_see(self, peer: Peer, session: Session) -> bool:
        return any(
            it.actor == ROOT or is_http(it) or it.may_watch(session.name, session.head.owner)
            for it in self._grants(peer)
        )

    def tidy(self) -> None:
        """Call it about once a second."""
        for peer in self._peers:
            if not any(self._grants(peer)):
                peer.channel.cut()
        for audience in self._audiences.values():
            audience.report_progress()

    async def answer(self, channel: Channel[f.FromCaller]) -> None:
        """Serve one caller until its connection ends."""
        peer = Peer(channel, secrets.token_bytes(16))
        channel.send(f.Hello(self._keyring.namespace, self._partitions, peer.challenge))
        async with asyncio.timeout(_PROVE_WITHIN_S):
            match await channel.receive():
                case [f.Prove() as proof] if await self._admit(peer, proof):
                    self._peers[peer] = None
                case _:
                    return
        try:
            while True:
                for frame in await channel.receive():
                    if waiting := self._take(peer, frame):
                        await waiting
        finally:
            self._forget(peer)

    async def _admit(self, peer: Peer, proof: f.Prove) -> bool:
        why = self._prove(peer, proof)
        if peer.key_ids and not any(self._grants(peer)):
            await self._rules.newest()  # the key may be newer than the rules read so far
        for key_id, number in sorted(peer.key_ids.items()):
            try:
                peer.grant(key_id, self._rules.last, self._clock())
            except RefusalError as refusal:
                why = refusal
                continue
            key, namespace = self._keyring.at(number).key(key_id), self._keyring.namespace
            signature = key.sign(Purpose.WELCOME, namespace, proof.challenge)
            peer.channel.send(f.Welcome(signature, list(self._audiences)))
            return True
        peer.channel.send(f.Unwelcome(why.code, why.detail))
        return False

    def _prove(self, peer: Peer, proof: f.Prove) -> RefusalError:
        """Return why a signature was no good, in case none was."""
        why = RefusalError(Refusal.UNSIGNED, "a connection begins by proving a key")
        for signature in proof.signatures[: MAX_KEYS - len(peer.key_ids)]:
            try:
                key_id, number = self._keyring.any_signer(
                    Purpose.CONNECT, peer.challenge, signature
                )
            except RefusalError as refusal:
                why = refusal
            else:
                peer.key_ids[key_id] = max(number, peer.key_ids.get(key_id, 0))
                peer.actors.add(actor_of(key_id))
        return why

    def _take(self, peer: Peer, frame: f.FromCaller) -> Awaitable[None] | None:
        """A frame for a partition that has just left is dropped, and `Serving` says so."""
        match frame:
            case f.Ask() if audience := self._audiences.get(frame.partition):
                audience.ask(peer, frame)
                return audience.queue.room()
            case f.Watch() if audience := self._audiences.get(frame.partition):
                audience.watch(peer, frame.session, is_on=frame.is_on)
            case f.Attach() if audience := self._audiences.get(frame.partition):
                audience.attach(peer, frame)
            case f.Part() if self._clerk:
                self._clerk.take(peer, frame, self._session)
            case f.Prove():
                self._prove(peer, frame)
            case f.Locate():
                return self._tell_addresses(peer)
            case f.Enlist() if not peer.process and self._is_worker(peer):
                peer.process, peer.abilities = frame.process, frozenset(frame.abilities)
                self._workers[peer.process] = peer
                self._first_enlisted_ms = self._first_enlisted_ms or self._clock()
            case f.Heartbeat() if self._is_worker(peer):
                peer.partitions = frozenset(frame.partitions)
                peer.alive_until_ms = self._clock() + MAX_LIFE_MS
                for number, audience in self._audiences.items():
                    if number in peer.partitions:
                        audience.offers.stand_until(
                            peer.alive_until_ms, peer.process, frame.offering
                        )
        return None

    def _session(self, name: str) -> Session | None:
        audience = self._audiences.get(max(partition_of(name, self._partitions), 0))
        return audience.session(name) if audience else None

    async def _tell_addresses(self, peer: Peer) -> None:
        peer.channel.send(f.Located(await self._locate()))

    def _forget(self, peer: Peer) -> None:
        del self._peers[peer]
        if self._clerk:
            self._clerk.forget(peer)
        was_working = self._workers.get(peer.process) is peer
        if was_working:
            del self._workers[peer.process]
            self._left_ms |= dict.fromkeys(peer.abilities, self._clock())
        for audience in self._audiences.values():
            audience.detach(peer)
            if was_working:
                audience.offers.stand_until(0, peer.process, peer.abilities)

    def _workers_for(self, order: Order, partition: int) -> list[Peer]:
        """A lease goes to the process that asked for it, and other work to whoever can do it."""
        now_ms = self._clock()
        if order.claim:
            worker = self._workers.get(process_of(order.claim))
            return [worker] if worker and worker.alive_until_ms > now_ms else []
        needs = abilities_for(order)
        return [
            worker
            for worker in self._workers.values()
            if partition in worker.partitions and worker.alive_until_ms > now_ms
            if not worker.abilities.isdisjoint(needs)
        ]

    def _is_worker(self, peer: Peer) -> bool:
        return any(grant.is_worker for grant in self._grants(peer))

    def _grants(self, peer: Peer) -> Iterator[Grant]:
        """Those that hold now, so that a key that is revoked hears no more."""
        control, now_ms = self._rules.last, self._clock()
        for key_id in peer.key_ids:
            with suppress(RefusalError):
                yield peer.grant(key_id, control, now_ms)

    def _announce(self) -> None:
        for peer in self._peers:
            peer.channel.send(f.Serving(list(self._audiences)))
