"""Agents that restart and change their minds, and humans who act on what they last saw."""

import asyncio

from remit.kernel.state.rows import UNSENT, Task, row_key
from remit.schemas import intents
from remit.schemas.hashing import operation_key
from remit.schemas.partitions import partition_of
from remit.schemas.sending import command_for, signed
from remit.schemas.tasks import StartRun
from tests.simulation.app import KINDS
from tests.simulation.loop import Process
from tests.simulation.topics import AGENT, KEYRING, LEAD, OWNER, PARTITIONS, VAULT

TASK = "task"


class Actor:
    def __init__(self, topics, dice):
        self._topics, self._dice = topics, dice
        self._clock = Process(dice.skew_ms()).clock

    def _send(self, key, session, intent, **more):
        command = command_for(
            session, intent, id=self._dice.new_id(), actor=key.actor, now_ms=self._clock(), **more
        )
        self._topics.send(signed(command, key, KEYRING.namespace, PARTITIONS))


class Agent(Actor):
    """It acts for OWNER, who therefore cannot approve."""

    async def run(self, session):
        dice = self._dice
        store = self._topics.replicas[partition_of(session, PARTITIONS)].store
        favourite, pace_s = dice.choice(KINDS), dice.choice([0.2, 1, 6])
        steps = [self._step(f"step-{n}", favourite) for n in range(dice.randint(3, 7))]
        if dice.random() < 0.2:  # a burst on a tool with no limit, which makes workers offer claims
            steps, pace_s = [(name, "fence", args | {"cents": 5}) for name, _, args in steps], 0.3
        keys = [operation_key(KEYRING.namespace, session, "support", TASK, s[0]) for s in steps]
        await asyncio.sleep(dice.up_to(5))
        while not all((session, key) in store.ops for key in keys) or dice.strikes("rerun", 0.3):
            self._send(AGENT, session, StartRun(TASK), on_behalf_of=OWNER.actor)
            await asyncio.sleep(0.5)
            for name, tool, args in steps:
                if dice.strikes("other arguments", 0.05):
                    args = args | {"cents": args["cents"] + 1}
                if task := store.get(session, Task.kind, row_key("support", TASK)):
                    proposal = intents.Propose(TASK, task.run, name, tool, VAULT.seal(args))
                    self._send(AGENT, session, proposal)
                await asyncio.sleep(dice.up_to(pace_s))
            await asyncio.sleep(5)

    def _step(self, name, favourite):
        dice = self._dice
        tool = dice.choice([*KINDS, favourite, favourite, favourite, "price"])
        cents = dice.choice([5, 5, 5, 10, 20, 20, 20, 60, 90, 250, 500, 950, -1])
        return name, tool, {"order": f"A{dice.randrange(16)}", "cents": cents}


class Human(Actor):
    async def run(self, receiver):
        while True:
            await asyncio.sleep(self._dice.uniform(1, 8))
            for (session, _), op in self._topics.ops.items():
                if not op.is_notice and (intent := self._answer(op, receiver)):
                    meddles = self._dice.strikes("meddling", 0.15)
                    key = self._dice.choice([AGENT, OWNER]) if meddles else LEAD
                    self._send(key, session, intent)

    def _answer(self, op, receiver):
        dice = self._dice
        if op.status == "pending" and dice.random() < 0.6:
            return self._ruling(op)
        if op.status == "ambiguous" and (op.escalated or dice.strikes("hasty human", 0.05)):
            happened = receiver.look(op.tool.removesuffix(".undo"), op.key, op.attempt)
            return intents.Resolve(op.key, op.attempt, happened, retry=dice.random() < 0.8)
        if op.status == "executed" and dice.strikes("undo", 0.025):
            return intents.Undo(op.key, whole_task=dice.random() < 0.5)
        if op.status in UNSENT and dice.strikes("withdrawal", 0.03):
            return intents.Withdraw(op.key)
        return None

    def _ruling(self, op):
        roll = self._dice.random()
        if roll < 0.15:
            return intents.Reject(op.key, VAULT.seal("no"))
        edit = VAULT.open(op.args) | {"cents": self._dice.choice([50, 200, 950])}
        return intents.Approve(op.key, op.binding, args=VAULT.seal(edit) if roll < 0.4 else None)
