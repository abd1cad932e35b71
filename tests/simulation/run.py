"""One seed: a storm of faults, a calm in which everything must finish, then a full rewind."""

import asyncio
import hashlib
import logging
import random
from collections import Counter
from contextlib import AsyncExitStack
from types import SimpleNamespace
from typing import NamedTuple
from unittest.mock import patch

from remit.streams.link import requests
from tests.simulation import invariants, sagas
from tests.simulation.actors import Agent, Human
from tests.simulation.admin import Admin
from tests.simulation.app import EVERY_RELEASE, WITHOUT_VENDORS
from tests.simulation.callers import Routes, link_for
from tests.simulation.deciders import Deciders
from tests.simulation.dice import Dice
from tests.simulation.loop import Process, VirtualLoop, now_s
from tests.simulation.outages import Mount
from tests.simulation.receiver import RECEIVER, Receiver
from tests.simulation.topics import ADMIN, Topics
from tests.simulation.waits import DESKS, Clerk
from tests.simulation.wires import SESSION, Bank, Payer
from tests.simulation.witness import Watcher
from tests.simulation.workers import Fleet

STORM_S = 70
RECOVERY_S = 1_200
HEALING_S = 45  # for the last freeze, outage or takeover


class Summary(NamedTuple):
    digest: str  # of every decision's bytes
    seen: Counter  # faults, events and refusals, by name


class Violation(AssertionError):
    def __init__(self, seed, why):
        super().__init__(f"Seed {seed}: {why}\nRun it again with: make simulate SEED={seed}")


def simulate(seed):
    loop = VirtualLoop()
    logging.disable()
    ids = random.Random(seed)  # for the commands that a `Link` makes by itself
    seeded = SimpleNamespace(token_hex=lambda size: ids.randbytes(size).hex())
    try:
        with patch.object(requests, "secrets", seeded):
            return loop.run_until_complete(World(seed).run())
    except Exception as error:
        raise Violation(seed, error) from error
    finally:
        logging.disable(logging.NOTSET)
        loop.close()


class World:
    def __init__(self, seed):
        self._dice, self._has_saga = Dice(seed), seed % 10 == 6

    async def run(self):
        dice = self._dice
        self._topics, self._receiver = topics, receiver = Topics(dice), Receiver(dice)
        RECEIVER.set(receiver)
        self._admin = admin = Admin(topics, receiver, dice)
        nature = dice.apart("world")
        if nature.random() < 0.7:  # the others switch in the storm, or never
            admin.switch()
        self._mounts = deciders_mount, workers_mount = Mount(dice), Mount(dice)
        self._deciders = deciders = Deciders(topics, deciders_mount.vault, dice)
        routes = Routes(topics, deciders, dice)
        desks = DESKS if dice.apart("clerk").random() < 0.25 else ()
        app = EVERY_RELEASE if desks else WITHOUT_VENDORS
        self._fleet = Fleet(app, topics, routes, workers_mount.vault, dice)
        receiver.on_write = self._on_write
        self._bank = bank = Bank(topics, routes, dice, receiver)
        work = [Human(topics, routes, dice, admin).run(receiver), bank.run()]
        self._servers = [asyncio.create_task(each) for each in work]
        sessions = [f"ticket-{number}" for number in range(nature.randint(1, 3))]
        agents = [Agent(topics, routes, dice, session) for session in sessions]
        agents += [Payer(topics, routes, dice, SESSION)] * (nature.random() < 0.5)
        agents += [Clerk(topics, routes, dice, session) for session in desks]
        agents += [sagas.Quitter(topics, routes, dice, sagas.SESSION)] if self._has_saga else []
        self._agents = [asyncio.create_task(agent.run()) for agent in agents]
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._switch_off)
            link = link_for(routes, Process(0), nature.choice(["both", "direct"]))
            watcher = Watcher(link, topics.keys[ADMIN], sessions, stack)
            await self._storm()
            await self._recover()
            await self._rewind()
            invariants.check(topics, receiver, watcher, dice.seen)
            bank.check()
            deciders.check_replay()
        dice.seen.update(f"{effect.kind} effect" for effect in receiver.effects)
        dice.seen["decision"] = sum(map(len, topics.events))
        log = b"".join(record.value for events in topics.events for record in events)
        return Summary(hashlib.sha256(log).hexdigest(), +dice.seen)

    def _on_write(self, key):
        self._topics.release_overtaken(key)
        self._fleet.strike_the_writer()

    async def _storm(self):
        dice, topics, fleet, admin = self._dice, self._topics, self._fleet, self._admin
        faults = [
            ("decider crash", 0.01, self._deciders.crash),
            ("decider freeze", 0.01, self._deciders.freeze),
            ("deciders' rebalance", 0.03, self._deciders.rebalance),
            ("cut connection", 0.2, self._deciders.cut_a_connection),
            ("worker crash", 0.04, fleet.crash),
            ("worker freeze", 0.04, fleet.freeze),
            ("rebalance", 0.03, fleet.rebalance),
            ("rewound commands", 0.004, topics.rewind_commands),
            ("rewound outbox", 0.02, lambda: topics.rewind_outbox(dice.choice(topics.readers))),
            ("halt", 0.015, admin.halt),
            ("resume", 0.08, admin.resume),
            ("policy change", 0.012, admin.change_policy),
            ("release", 0.06, admin.release),
            ("switch", 0.04, admin.switch),
            ("agent's key revoked", 0.004, admin.replace_agents_key),
            ("approver's key revoked", 0.01, admin.replace_approvers_key),
            ("prices rise", 0.02, self._receiver.raise_prices),
            ("blob outage", 0.03, lambda: dice.choice(self._mounts).go_away()),
        ]
        while now_s() < STORM_S:
            await asyncio.sleep(dice.uniform(0, 1.5))
            for name, chance, inflict in faults:
                if dice.strikes(name, chance):
                    inflict()
            dice.raise_findings()
        dice.is_calm = True
        admin.resume()

    async def _recover(self):
        await asyncio.sleep(HEALING_S)
        while stuck := invariants.unfinished(self._topics) or self._busy():
            self._dice.raise_findings()
            invariants.at_most_one_effect_for_each_key(self._receiver)
            assert now_s() < STORM_S + RECOVERY_S, f"stuck: {stuck[0]}"
            await asyncio.sleep(10)

    def _busy(self):
        if now_s() < self._dice.all_arrived_s + 1:
            return ["a message is on its way"]
        return [task for task in (*self._agents, *self._bank.busy) if not task.done()]

    async def _rewind(self):
        before = len(self._receiver.requests)
        if self._dice.apart("rewind").random() < 0.25:  # it takes as long as all the rest
            self._topics.rewind_commands()
        for reader in self._topics.readers:
            self._topics.rewind_outbox(reader)
        await asyncio.sleep(20)
        invariants.at_most_one_effect_for_each_key(self._receiver)
        assert len(self._receiver.requests) == before, "a rewind caused a write"

    async def _switch_off(self):
        self._topics.readers.clear()
        findings = list(self._dice.findings)  # before the dead are woken
        ours = [*self._servers, *self._agents]
        errors = [task.exception() for task in ours if task.done() and task.exception()]
        self._receiver.on_write = lambda key: None
        for process, _ in self._fleet.ever:
            process.go_on()
        for host in self._deciders.ever:
            host.process.go_on()
        while others := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in others:
                task.cancel()
            await asyncio.wait(others)
        if causes := errors + findings:  # of whatever else was found
            raise causes[0]
