"""Agents that restart and change their minds, and humans who act on what they last saw."""

import asyncio
from decimal import Decimal
from typing import NamedTuple

from remit.kernel.state.rows import UNSENT, Task, row_key
from remit.schemas import intents
from remit.schemas.delegation import Delegate
from remit.schemas.hashing import operation_key
from remit.schemas.partitions import partition_of
from remit.schemas.sending import command_for, signed
from remit.schemas.tasks import StartRun
from remit.streams.link.requests import Unanswered
from tests.simulation.app import KINDS, kind_of
from tests.simulation.callers import link_for
from tests.simulation.diary import Card
from tests.simulation.loop import Process, later
from tests.simulation.topics import AGENT, CHIEF, KEYRING, LEAD, OWNER, PARTITIONS, SUBJECT, VAULT

TASK = "task"
TIPS = (*["0"] * 12, "1.5", "2", "2.00001", "3.5", "5.00001", "9")


class Step(NamedTuple):
    name: str
    kind: str
    order: str
    cents: int
    tip: str
    by_name: bool  # whether the tip goes by its field's name, in place of its alias


class Actor:
    def __init__(self, topics, routes, dice):
        self._topics, self._dice, self._diary = topics, dice, topics.diary
        self._link = link_for(routes, process := Process(dice.skew_ms()))
        self._clock, self._asking = process.clock, set()

    def _send(self, actor, session, intent, **more):
        """Return the command's id."""
        id, key = self._dice.new_id(), self._topics.keys[actor]
        command = command_for(session, intent, id=id, actor=actor, now_ms=self._clock(), **more)
        self._link.bus.present(key)
        asking = self._ask(signed(command, key, KEYRING.namespace, PARTITIONS))
        self._asking.add(task := asyncio.create_task(asking))
        task.add_done_callback(self._asking.discard)
        return id

    async def _ask(self, record):
        was_calm = self._dice.is_calm
        try:
            await self._link.exchange(record)
        except Unanswered:
            if was_calm:
                self._dice.report(AssertionError("with no fault left, a command got no answer"))


class Agent(Actor):
    """It says that it acts for the owner, who then cannot approve, or for the chief."""

    def __init__(self, topics, routes, dice, session):
        super().__init__(topics, routes, dice)
        self._nature = nature = dice.apart(session)
        self._session, self._calls = session, {}
        self._store = topics.replicas[partition_of(session, PARTITIONS)].store
        self._user = topics.diary.users[session] = nature.choice([OWNER, "human:Owner", CHIEF])
        self._key_id = SUBJECT if nature.random() < 0.4 else None  # which needs the blob store
        if self._user == CHIEF and nature.random() < 0.6:
            topics.diary.delegated.add(session)

    async def run(self):
        dice, session = self._dice, self._session
        steps, pace_s = self._plan()
        await asyncio.sleep(dice.up_to(5))
        while not all(map(self._op, steps)) or dice.strikes("rerun", 0.3):
            if session in self._diary.delegated:
                self._send(CHIEF, session, Delegate("support", TASK))
            self._send(AGENT, session, StartRun(TASK, self._key_id), on_behalf_of=self._user)
            await asyncio.sleep(0.5)
            for step in steps:
                if task := self._store.get(session, Task.kind, row_key("support", TASK)):
                    if task.stopped:
                        return
                    self._propose(step, task.run)
                    self._withdraw_from_a_fenced_run(step, task.run)
                await asyncio.sleep(dice.up_to(pace_s))
            await asyncio.sleep(5)

    def _plan(self):
        """The steps, and the longest pause between two."""
        dice = self._nature
        favourite, roll = dice.choice(KINDS), dice.random()
        steps = [self._step(f"step-{n}", favourite) for n in range(dice.randint(3, 7))]
        if roll < 0.2:  # a burst on a tool with no limit, which makes workers offer claims
            return [it._replace(kind="fence", cents=5, by_name=False) for it in steps], 0.3
        if roll < 0.4:  # one order, again and again, so that releases fall between the tries
            same = {"kind": "lookup", "cents": 5, "tip": "0"}
            return [it._replace(order=it.order[0] + "0", **same) for it in steps], 25
        return steps, dice.choice([0.2, 1, 6])

    def _step(self, name, favourite):
        dice = self._nature
        kind = dice.choice([*KINDS, favourite, favourite, favourite, "price"])
        cents = dice.choice([5, 5, 5, 10, 20, 20, 20, 60, 90, 250, 500, 950, -1])
        order = f"{dice.choice('AAa')}{dice.randrange(12)}"
        by_name = kind in ("lookup", "none") and dice.random() < 0.4
        return Step(name, kind, order, cents, dice.choice(TIPS), by_name)

    def _key(self, step):
        return operation_key(KEYRING.namespace, self._session, "support", TASK, step.name)

    def _op(self, step):
        return self._store.ops.get((self._session, self._key(step)))

    def _propose(self, step, run):
        release, key = self._topics.release, self._key(step)
        if self._dice.strikes("other arguments", 0.05):
            step = step._replace(cents=step.cents + 1)
        tool, field = release.tool_for(step.kind), release.field_for(step.kind)
        if self._calls.setdefault(key, (step, tool, field)) != (step, tool, field):
            self._diary.altered.add(key)
        args = {field: step.order, "cents": step.cents} | self._extras(step)
        proposal = intents.Propose(TASK, run, step.name, tool, VAULT.wrap(args, self._key_id))
        self._diary.proposals[self._send(AGENT, self._session, proposal)] = key

    def _extras(self, step):
        """One of the many ways to say the same tip."""
        dice, tip = self._dice, Decimal(step.tip)
        if step.by_name:  # only a worker can read this, so a rerun must spell it the same
            return {"extras": {"tip": step.tip}}
        if step.kind == "price" or (not tip and dice.random() < 0.7):
            return {}
        if not tip and dice.random() < 0.5:
            return {"extras": {}}
        return {"extras": {"tipAmount": dice.choice([step.tip, float(tip), f"{tip:.6f}"])}}

    def _withdraw_from_a_fenced_run(self, step, run):
        is_open = (op := self._op(step)) and op.status in UNSENT
        if is_open and run > 1 and self._dice.strikes("fenced withdrawal", 0.2):
            withdrawal = intents.Withdraw(op.key, self._dice.randrange(1, run))
            self._send(AGENT, self._session, withdrawal)


class Caller(Actor):
    """An agent of one session, which calls the tools that come with the switch."""

    def __init__(self, topics, routes, dice, session):
        super().__init__(topics, routes, dice)
        self._session = session
        self._store = topics.replicas[partition_of(session, PARTITIONS)].store

    async def _call(self, step, tool, args):
        """Propose it until it is in the log, unless the task has been stopped."""
        session, store = self._session, self._store
        key = operation_key(KEYRING.namespace, session, "support", TASK, step)
        while self._topics.control.has_switched and (session, key) not in store.ops:
            if not (task := store.get(session, Task.kind, row_key("support", TASK))):
                self._send(AGENT, session, StartRun(TASK, None))
            elif task.stopped:
                return
            else:
                proposal = intents.Propose(TASK, task.run, step, tool, VAULT.wrap(args, None))
                self._send(AGENT, session, proposal)
            await asyncio.sleep(3)


class Human(Actor):
    def __init__(self, topics, routes, dice, admin):
        super().__init__(topics, routes, dice)
        self._admin = admin

    async def run(self, receiver):
        while True:
            await asyncio.sleep(self._dice.uniform(1, 8))
            for (session, _), op in self._topics.ops.items():
                if not op.is_notice and (intent := self._answer(op, receiver)):
                    meddles = self._dice.strikes("meddling", 0.15)
                    actor = self._dice.choice([AGENT, OWNER]) if meddles else LEAD
                    if actor == AGENT and isinstance(intent, intents.Withdraw):
                        continue  # so that every withdrawal by the agent is from a fenced run
                    id = self._send(actor, session, intent)
                    if isinstance(intent, intents.Approve):
                        self._approved(id, op, intent)

    def _approved(self, id, op, approval):
        args, facts = VAULT.open(approval.args or op.args), VAULT.open(op.facts)
        self._diary.cards[id] = Card.of(args, facts)
        if self._dice.strikes("key lost after approving", 0.15):
            later(self._dice.uniform(0.02, 0.1), self._admin.replace_approvers_key)

    def _answer(self, op, receiver):
        dice = self._dice
        if op.status == "pending" and dice.random() < 0.6:
            return self._ruling(op)
        if op.status == "ambiguous" and (op.escalated or dice.strikes("hasty human", 0.05)):
            happened = receiver.look(kind_of(op.tool), op.key, op.attempt)
            if not (retry := dice.random() < 0.8):
                self._diary.given_up.add(op.key)
            return intents.Resolve(op.key, op.attempt, happened, retry=retry)
        if op.status == "executed" and dice.strikes("undo", 0.025):
            return intents.Undo(op.key, whole_task=dice.random() < 0.5)
        if op.status in UNSENT and dice.strikes("withdrawal", 0.03):
            return intents.Withdraw(op.key)
        return None

    def _ruling(self, op):
        roll, key_id = self._dice.random(), op.args.key_id
        if roll < 0.15:
            return intents.Reject(op.key, VAULT.wrap("no", key_id))
        edit = VAULT.open(op.args) | {"cents": self._dice.choice([50, 200, 950])}
        edited = VAULT.wrap(edit, key_id) if roll < 0.4 else None
        return intents.Approve(op.key, op.binding, args=edited)
