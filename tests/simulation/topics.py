"""The four topics, behind a network that loses, delays and repeats messages."""

import asyncio
from functools import cache, partial

from remit.kernel.memory import MemoryStore
from remit.kernel.partition.ledger import BrokenLedger, Ledger, Position
from remit.kernel.state.past_rows import Consultation
from remit.kernel.state.rows import Op
from remit.policy.control.state import Control
from remit.schemas.control import Granted
from remit.schemas.keys import Keyring
from remit.schemas.sending import signed_change
from remit.schemas.vault import key_name
from remit.storage.vault import KEY_BYTES
from tests.outage import marked_vault
from tests.simulation.app import Release
from tests.simulation.diary import Diary
from tests.simulation.kafka import EventsPartition
from tests.simulation.loop import EPOCH_MS, later
from tests.simulation.witness import Witness

PARTITIONS = 2
KEYRING = Keyring("0" * 64, "simulation")
AGENT, WORKER = "agent:support", "system:worker"
ADMIN, CHIEF, LEAD, OWNER = "human:admin", "human:chief", "human:lead", "human:owner"
FIRST_KEYS = {it: KEYRING.key(f"{it}:1") for it in (AGENT, WORKER, ADMIN, CHIEF, LEAD, OWNER)}

VAULT = marked_vault("memory://simulation", KEYRING.namespace)  # people's, which is never away
SUBJECT = "a-subjects-key"
VAULT.blobs.write(key_name(SUBJECT), bytes(range(KEY_BYTES)))


def granted(key_id):
    roles = {"agent": (), "system": ("worker",), "human": ("*",)}[key_id.partition(":")[0]]
    return Granted(key_id=key_id, roles=roles)


def _after(control, change, key):
    record = signed_change(change, control.offset, key, KEYRING.namespace, EPOCH_MS)
    control = control.after(record._replace(offset=control.offset + 1), KEYRING)
    assert not control.voids, control.voids
    return control


@cache
def _first_control():
    control = Control()
    for key in FIRST_KEYS.values():
        control = _after(control, granted(key.id), KEYRING.root)
    return _after(control, Release().manifest, FIRST_KEYS[ADMIN])


class Replica(MemoryStore):
    """What replay alone makes of the committed decisions. People act on it, as on a view."""

    def __init__(self):
        super().__init__()
        self.ops = {}  # by session and key
        self.untimed = []

    def write(self, session, changes):
        super().write(session, changes)
        for row in changes.values():
            if isinstance(row, Op):
                self.ops[session, row.key] = row
        for key in (key for kind, key in changes if kind in (Op.kind, Consultation.kind)):
            if (op := self.ops[session, key]).is_final == self._has_timer(session, op):
                self.untimed.append(op)

    def _has_timer(self, session, op):
        """While its pasts are read for a judgement, the timer is the one that asks them again."""
        asked = self.get(session, Consultation.kind, op.key) if op.status == "proposed" else None
        return op.due_ms is not None or bool(asked and asked.is_for_judgement and asked.due_ms)


class Topics:
    """It is also the deciders' `Relay`. `events` holds only what is committed."""

    def __init__(self, dice):
        self._dice = dice
        self.commands, self.events, self.outbox = ([[] for _ in range(PARTITIONS)] for _ in "ceo")
        self.event_logs = [EventsPartition(partial(self._read, n)) for n in range(PARTITIONS)]
        self.witness = Witness()
        self.control = _first_control()
        self.controls = {self.control.offset: self.control}
        self.keys, self.release = dict(FIRST_KEYS), Release()
        self.diary = Diary([(self.control.offset, self.release)])
        self.has_news = [asyncio.Event() for _ in range(PARTITIONS)]
        self.replicas = [Ledger(n, KEYRING, Replica(), Position()) for n in range(PARTITIONS)]
        self.readers = []
        self._overtaken, self._misled = [], set()

    @property
    def ops(self):
        return {at: op for ledger in self.replicas for at, op in ledger.store.ops.items()}

    def apply(self, release):
        self.change(release.manifest)
        self.release = release
        self.diary.changes.append((self.control.offset, release))

    def change(self, change, by=FIRST_KEYS[ADMIN]):
        self.control = _after(self.control, change, by)
        self.diary.changes.append((self.control.offset, change))
        self.controls[self.control.offset] = self.control

    def command(self, record):
        self.witness.commands[record.value] = None
        self.send(record)

    def order(self, record):
        self.witness.orders[record.value] = None
        self.outbox[record.partition].append(record)
        for reader in self.readers:
            self._carry("order", reader, record)

    def send(self, record):
        if not self.holds_back(record):
            self._carry("command", self.append, record)

    def holds_back(self, record):
        """A report may be on its way by the topic while later ones go past it."""
        if b"remit.Report" not in record.value:
            return False
        misled = {key for key in self._misled if key in record.value}
        self._misled -= misled
        if is_held := bool(misled) or self._dice.strikes("overtaken report", 0.2):
            self._overtaken.append(record)
            later(self._dice.late_s(30), self._release, record)
        return is_held

    def release_overtaken(self, key):
        """Called as a write starts, which is when an old report does most harm.

        The write's own report is then held back, or it would put things right too soon.
        """
        for record in [each for each in self._overtaken if key.encode() in each.value]:
            self._release(record)
            self._misled.add(key.encode())

    def _release(self, record):
        if record in self._overtaken:
            self._overtaken.remove(record)
            self.append(record)

    def append(self, record):
        commands = self.commands[record.partition]
        commands.append(record._replace(offset=len(commands)))
        self.has_news[record.partition].set()
        self.has_news[record.partition].clear()

    def _read(self, number, records):
        """As a stock consumer does. Replay refuses a gap, a repeat or a break in the chain."""
        self.events[number] += records
        try:
            for record in records:
                self.replicas[number].restore(record)
        except BrokenLedger as error:
            self._dice.report(AssertionError(f"a committed reader sees a broken chain: {error}"))

    def rewind_commands(self):
        for record in [record for commands in self.commands for record in commands]:
            self.append(record)

    def rewind_outbox(self, reader):
        for order in [order for orders in self.outbox for order in orders]:
            reader(order)

    def _carry(self, what, deliver, record):
        dice = self._dice
        if not dice.strikes(f"lost {what}", 0.05):
            later(dice.delay_s(f"late {what}"), deliver, record)
        if dice.strikes(f"repeated {what}", 0.08):
            later(dice.delay_s(f"late repeated {what}", 0.5), deliver, record)
