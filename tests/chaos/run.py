"""One run: release the work in shares, strike each share while it is in flight, then count."""

import asyncio
import random
import time
from collections import Counter
from contextlib import AsyncExitStack, suppress

import remit
from remit.kernel.timing import MAX_BACK_OFF_MS
from remit.projections.queries.reader import ViewBehind
from remit.projections.queries.views import Views
from tests.chaos.faults import FAULTS
from tests.chaos.human import Operator
from tests.chaos.stage import PARTITIONS, staged
from tests.chaos.subscriber import Subscriber
from tests.chaos.tally import tally
from tests.chaos.terms import WRITES_PER_TASK
from tests.cluster import eventually

PAUSE_S = 1.0
# A write whose probes keep timing out is probed ever more slowly, and is not stuck until then.
STUCK_AFTER_S = MAX_BACK_OFF_MS / 1000 + 30


async def run(folder, *, route, seed, writes, rounds, say=lambda _: None):
    """A round has one fault of each kind. The seed fixes the plan; the machine fixes the timing."""
    began_s, dice = time.monotonic(), random.Random(seed)
    plan = [kind for _ in range(rounds) for kind in dice.sample(list(FAULTS), len(FAULTS))]
    tasks, struck, background = -(-writes // WRITES_PER_TASK), Counter(), []

    def spawn(work):
        background.append(task := asyncio.create_task(work))
        return task

    async with (
        staged(folder, route, seed, 20) as stage,
        # The operator listens to every session, which only the topic gives.
        remit.connect(stage.settings.model_copy(update={"direct": False})) as client,
        AsyncExitStack() as stack,
    ):
        topic = stage.settings.topic("events")
        subscriber = stack.enter_context(
            Subscriber().following(stage.kafka.bootstrap, topic, PARTITIONS)
        )
        Operator(client, stage.ask_receiver, spawn)
        spawn(supervise(stage))
        striker = Striker(stage, spawn)
        try:
            for number, kind in enumerate(plan, 1):
                await striker.strike(
                    kind, tasks * number // len(plan), dice.random(), dice.random()
                )
                struck[kind] += 1
                done = len(stage.board.done()) * WRITES_PER_TASK
                say(f"{time.monotonic() - began_s:4.0f} s {done:6,} done  {number:3}. {kind}")
            endings = await asyncio.gather(*striker.healing, return_exceptions=True)
            stage.mishaps += [f"A fault did not heal: {each!r}" for each in endings if each]
            await drain(stage, tasks, say)
        finally:
            for task in background:
                task.cancel()
        counts = await stage.ask_receiver("counts")
        result = await asyncio.to_thread(tally, stage, tasks, counts)
        with suppress(AssertionError):
            result.views_healed = await eventually(lambda: views_show_done(stage, tasks), 120)
        with suppress(AssertionError):
            await eventually(lambda: subscriber.heard >= result.decisions)
        result.mishaps += subscriber.complaints[:10]
        if missed := (result.decisions - subscriber.heard).total():
            result.mishaps.append(f"The subscriber never got {missed:,} decisions.")
    result.faults = dict(struck) | {f"receiver {k}": n for k, n in counts["mischief"].items()}
    result.took_s = time.monotonic() - began_s
    return result


class Striker:
    def __init__(self, stage, spawn):
        self._stage, self._spawn = stage, spawn
        self._hurt, self.healing = set(), []

    async def strike(self, kind, release, choice, luck):
        fault, roles = FAULTS[kind]
        cast = self._stage.cast | {"kafka": [self._stage.kafka]}
        targets = [each for role in roles for each in cast[role]] or [kind]
        well = await eventually(lambda: [t for t in targets if t not in self._hurt], 300)
        self._hurt.add(target := well[int(choice * len(well))])
        await self._set_to_work(release)
        self.healing.append(task := self._spawn(fault(self._stage, target, luck)))
        task.add_done_callback(lambda _: self._hurt.discard(target))
        await asyncio.sleep(PAUSE_S)

    async def _set_to_work(self, release):
        """Return once writes are reaching the receiver, so that the fault has something to hit."""

        async def requests():
            return (await self._stage.ask_receiver("pulse"))["requests"]

        async def is_flowing():
            return await requests() >= before + 4

        before = await requests()
        self._stage.board.release(release)
        with suppress(AssertionError):
            await eventually(is_flowing, 30)


async def supervise(stage):
    while True:
        await asyncio.sleep(0.5)
        stage.revive()


async def drain(stage, tasks, say):
    """Until all is done and nothing can still land, or nothing more gets done."""
    say("The faults have healed. Waiting for what is left.")
    done, give_up_s = -1, 0
    while done < tasks or (await stage.ask_receiver("pulse"))["busy"]:
        await asyncio.sleep(0.25)
        if done < (done := len(stage.board.done())):
            give_up_s = time.monotonic() + STUCK_AFTER_S
        elif time.monotonic() > give_up_s:
            return


async def views_show_done(stage, tasks):
    with suppress(ViewBehind):
        async with Views(stage.settings) as views:
            return (await views.sessions(status="completed", limit=1)).total == tasks
