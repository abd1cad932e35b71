"""Given, when, then for the kernel: one partition, no worker, and a clock that the test moves.

    scene = Scene().given(StartRun("ticket"))
    scene.when(propose("refund", cents=5)).then(Proposed, Authorised(key(), "small", 5), Dispatched)

`then` wants every event, in order. An instance must be equal; a class stands for any of its own.
"""

import itertools
from dataclasses import dataclass, field

import msgspec

from remit.kernel.memory import MemoryStore
from remit.kernel.partition.intake import intent_of
from remit.kernel.partition.ledger import Ledger, Position
from remit.kernel.partition.lookups import AtOnce
from remit.kernel.partition.turns import Partition
from remit.kernel.state.rows import Op
from remit.policy.control.state import Control
from remit.schemas.codec import decode, events_of
from remit.schemas.control import Applied, Granted, ToolSpec
from remit.schemas.envelopes import Command, Decision, Order
from remit.schemas.formats import FORMAT, Switched
from remit.schemas.hashing import canonical, operation_key
from remit.schemas.intents import Propose
from remit.schemas.keys import WORKER, Keyring, name_of
from remit.schemas.payloads import wrap
from remit.schemas.sending import command_for, signed, signed_change
from remit.schemas.stops import Rebuffed
from tests.outage import marked_vault

START_MS = 1_800_000_000_000
NAMESPACE = "test"
SESSION = TASK = "ticket"
AGENT, OTHER_AGENT = "agent:support", "agent:sales"
ADMIN, LEAD, FINANCE, CLERK = "human:admin", "human:lead", "human:finance", "human:clerk"
ROLES = {
    ADMIN: ("*",),
    LEAD: ("supervisor", "operator"),
    FINANCE: ("finance",),
    CLERK: (),
    AGENT: (),
    OTHER_AGENT: (),
    WORKER: ("worker",),
}
ALLOW_ALL = '@id("all") @unattended permit (principal, action, resource);'
CENTS = '{"type": "object", "properties": {"cents": {"type": "integer"}}, "required": ["cents"]}'

_stores = itertools.count()


def value(json):
    return wrap(canonical(json))


def tool(name="refund", **fields):
    """A manifest entry, by default an external write of `cents` with a look-up."""
    usual = {
        "version": f"{name}-1",
        "safety": "external",
        "surface": "external",
        "receiver": "lookup",
        "args_schema": CENTS,
        "timeout_ms": 10_000,
    }
    return ToolSpec(name=name, **usual | fields)


def propose(tool="refund", /, *, step="step", run=1, **args):
    return Propose(TASK, run, step, tool, value(args))


def key(step="step", session=SESSION, agent=AGENT, task=TASK):
    return operation_key(NAMESPACE, session, name_of(agent), task, step)


@dataclass
class Then:
    """What one turn wrote."""

    decisions: list = field(default_factory=list)
    orders: list = field(default_factory=list)

    @property
    def events(self):
        return [event for decision in self.decisions for event in events_of(decision)]

    @property
    def refusals(self):
        return [decision.refusal for decision in self.decisions if decision.refusal]

    def then(self, *expected):
        assert not self.refusals, [(each.refusal, each.detail) for each in self.decisions]
        padded = itertools.zip_longest(self.events, expected)
        seen = [type(got) if type(got) is want else got for got, want in padded if got]
        assert seen == list(expected), f"\nexpected {list(expected)}\nbut got  {seen}"
        return self

    def then_refused(self, code):
        """And nothing happened, except that the refusal may be counted towards a loop."""
        events = [event for event in self.events if type(event) is not Rebuffed]
        assert (self.refusals, events) == ([code], []), (self.refusals, self.events)
        return self

    def ordering(self, *kinds):
        assert [order.kind for order in self.orders] == list(kinds), self.orders
        return self

    def event(self, kind):
        (found,) = (event for event in self.events if type(event) is kind)
        return found


class Scene:
    """Give it tool specs and Cedar text, or an `app`. Every actor of ROLES has a key."""

    def __init__(self, *tools, policy=ALLOW_ALL, app=None, switched=True, **applied):
        self.now_ms = START_MS
        self.keyring = Keyring("0" * 64, NAMESPACE)
        self.vault = marked_vault(f"memory://scene-{next(_stores)}", NAMESPACE)
        self.control = Control()
        self.log = []  # every decision, as stored
        self.mail = []  # commands to other sessions, until they are delivered
        self._offsets = itertools.count()
        if switched:
            self.switch()
        for actor, roles in ROLES.items():
            self.grant(actor, roles=roles)
        usual = Applied(app="test", policy=policy, tools=tools or (tool(),), **applied)
        self.change(app.manifest() if app else usual)
        self.restart()

    def restart(self):
        """A new decider on an empty disk. It orders again whatever waits for a worker."""
        self.store = MemoryStore()
        ledger = Ledger(0, self.keyring, self.store, Position())
        for record in self.log:
            ledger.restore(record)
        self._partition = Partition(ledger, 1, AtOnce(self.vault, lambda: self.control))
        return self.after(0)

    def switch(self):
        return self.change(Switched(FORMAT), by="system:root")

    def key_of(self, actor):
        return self.keyring.key(f"{actor}:1")

    def grant(self, actor, **terms):
        return self.change(Granted(key_id=f"{actor}:1", **terms), by="system:root")

    def change(self, change, by=ADMIN):
        before = self.control
        record = signed_change(change, before.offset, self.key_of(by), NAMESPACE, self.now_ms)
        record = record._replace(offset=before.offset + 1, appended_ms=self.now_ms)
        self.control = before.after(record, self.keyring)
        if void := self.control.voids.get(record.offset):
            raise void
        return self

    def apply(self, **fields):
        """Apply the app again, with another `policy` or other `tools`."""
        return self.change(msgspec.structs.replace(self.control.applied, **fields))

    def record(self, intent, by=AGENT, session=SESSION, **envelope):
        usual = {"id": f"c{next(self._offsets)}", "actor": by, "now_ms": self.now_ms}
        command = command_for(session, intent, **usual | envelope)
        return signed(command, self.key_of(by), NAMESPACE, 1)

    def given(self, *intents, **how):
        for intent in intents:
            refused = [(each.refusal, each.detail) for each in self.when(intent, **how).decisions]
            assert refused == [(None, None)], f"{intent} was refused: {refused}"
        return self

    def when(self, intent, by=AGENT, session=SESSION, **envelope):
        """No timer fires, however late it is."""
        return self.receives(self.record(intent, by, session, **envelope))

    def receives(self, *records):
        return self._turn(records, timers=False)

    def after(self, wait_ms):
        """Move the clock, and fire once each timer that is then due."""
        self.now_ms += wait_ms
        return self._turn([], timers=True)

    def at_next_timer(self):
        return self.after(max(0, self.store.next_due_ms - self.now_ms))

    def deliver(self):
        """Pass the waiting commands on to their sessions. Their answers wait in turn."""
        waiting, self.mail = self.mail, []
        return self.receives(*waiting)

    def deliver_all(self):
        while self.mail:
            self.deliver()
        return self

    @property
    def waiting_mail(self):
        commands = (decode(record.value, Command) for record in self.mail)
        return [(each.session, intent_of(each)) for each in commands]

    def session(self, name=SESSION):
        return Ledger(0, self.keyring, self.store, Position()).session(name)

    def op(self, step="step", session=SESSION):
        return self.session(session).get(Op, key(step, session))

    def _turn(self, records, timers):
        records = [record._replace(offset=next(self._offsets)) for record in records]
        batch = self._partition.turn(records, self.control, self.now_ms, timers=timers)
        self.log += batch.decisions
        self.mail += batch.commands
        decisions = [decode(record.value, Decision) for record in batch.decisions]
        return Then(decisions, [decode(record.value, Order) for record in batch.orders])
