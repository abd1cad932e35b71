"""The ports in memory: a whole namespace, less the workers, in one process."""

import asyncio
import heapq
from collections.abc import Callable

from remit.kernel.partition.ledger import Ledger, Position
from remit.kernel.partition.lookups import AtOnce
from remit.kernel.partition.ports import Address, Clock, HearsAll
from remit.kernel.partition.turns import Partition
from remit.kernel.state.session import Changes, Row
from remit.kernel.tools import DomainTools
from remit.policy.control.state import Control
from remit.schemas.envelopes import Record
from remit.schemas.keys import Keyring
from remit.storage.vault import Vault

Listener = Callable[[Record], None]


class MemoryStore:
    def __init__(self) -> None:
        self.rows: dict[tuple[str, str, str], Row] = {}
        self._timers: dict[Address, int] = {}

    def get(self, session: str, kind: str, key: str) -> Row | None:
        return self.rows.get((session, kind, key))

    def write(self, session: str, changes: Changes) -> None:
        for (kind, key), row in changes.items():
            address = Address(session, kind, key)
            self._timers.pop(address, None)
            if row is None:
                self.rows.pop(address, None)
                continue
            self.rows[address] = row
            if row.due_ms is not None:
                self._timers[address] = row.due_ms

    def due(self, now_ms: int, limit: int) -> list[Address]:
        due = ((at, address) for address, at in self._timers.items() if at <= now_ms)
        return [address for _, address in heapq.nsmallest(limit, due)]

    def rows_in(self, session: str) -> list[tuple[str, str]]:
        return sorted(address[1:] for address in self.rows if address[0] == session)

    def timers_in(self, session: str) -> list[tuple[str, str]]:
        return sorted(address[1:] for address in self._timers if address.session == session)[:2]

    def awaiting_worker(self) -> list[Address]:
        return sorted(address for address in self._timers if self.rows[address].awaits_worker)

    def leased(self) -> list[Address]:
        return sorted(address for address in self._timers if self.rows[address].is_leased)

    @property
    def next_due_ms(self) -> int | None:
        return min(self._timers.values(), default=None)


class MemoryLog(HearsAll):
    """The four topics as lists, with a decider on each partition. It is also a `Bus`."""

    def __init__(
        self,
        keyring: Keyring,
        vault: Vault,
        clock: Clock,
        partitions: int = 2,
        domain_tools: DomainTools | None = None,
    ) -> None:
        self.namespace, self.partitions = keyring.namespace, partitions
        self._keyring, self._vault, self._clock = keyring, vault, clock
        self.domain_tools = domain_tools  # a change takes effect at the next restart
        self.control = Control()
        self.control_records: list[Record] = []
        self.commands: list[list[Record]] = [[] for _ in range(partitions)]
        self.events: list[list[Record]] = [[] for _ in range(partitions)]
        self.stores: dict[int, MemoryStore] = {}
        self._deciders: dict[int, tuple[Partition, Position]] = {}
        self._listeners: list[Listener] = []
        self.workers: list[Listener] = []
        self.lacks_worker: Callable[[str], bool] = lambda _: False  # for a tool version
        self.restart()

    def restart(self) -> None:
        """Forget all but the topics, as new deciders on empty disks would."""
        for number, events in enumerate(self.events):
            self.stores[number] = MemoryStore()
            ledger = Ledger(number, self._keyring, self.stores[number], Position())
            for record in events:
                ledger.restore(record)
            lookups = AtOnce(self._vault, lambda: self.control)
            partition = Partition(ledger, self.partitions, lookups, self.domain_tools)
            self._deciders[number] = partition, ledger.position

    def append(self, record: Record) -> None:
        commands = self.commands[record.partition]
        commands.append(record._replace(offset=len(commands)))

    def append_control(self, record: Record) -> int:
        record = record._replace(offset=len(self.control_records), appended_ms=self._clock())
        self.control_records.append(record)
        self.control = self.control.after(record, self._keyring)
        return record.offset

    def run(self) -> None:
        """Decide until nothing is left to decide at this time."""
        while any([self._turn(number) for number in range(self.partitions)]):  # noqa: C419
            pass

    def _turn(self, number: int) -> bool:
        partition, position = self._deciders[number]
        partition.lacks_worker = self.lacks_worker
        waiting = self.commands[number][position.next_command :]
        batch = partition.turn(waiting, self.control, self._clock())
        for record in batch.decisions:
            record = record._replace(offset=len(self.events[number]))
            self.events[number].append(record)
            for listener in self._listeners:
                listener(record)
        for order in batch.orders:
            for worker in self.workers:
                worker(order)
        for command in batch.commands:
            self.append(command)
        return bool(batch.decisions) or partition.has_nudges

    def listen(self, listener: Listener) -> None:
        self._listeners.append(listener)

    async def publish(self, record: Record) -> None:
        self.append(record)
        asyncio.get_running_loop().call_soon(self.run)

    def read_events(self) -> list[Record]:
        return [record for partition in self.events for record in partition]

    async def read_control(self, start: int) -> list[Record]:
        return self.control_records[start:]

    async def publish_control(self, record: Record) -> int:
        return self.append_control(record)
