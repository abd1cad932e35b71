"""A client program, which runs under either release. It obeys one line of JSON at a time."""

import asyncio
import itertools
import json
import sys
from decimal import Decimal

import remit
from tests.upgrade import payables

PATIENCE_S = 90


class Desk:
    """`key` and `by` are tokens. Every task has one step, in a session of the task's name."""

    def __init__(self, client):
        self._client, self._waiting = client, {}
        self._payers, self._results, self._is_paying = [], {}, False

    async def source(self):
        return remit.__file__

    async def issue(self, actor, **terms):
        return (await self._client.governor.issue(actor, **terms)).token

    async def submit(self, key, task, tool, args, *, typed=False, subject=None):
        """Run the task, for the first time or again, and say how its step stands."""
        if typed:
            tool, args = getattr(payables, tool), _typed(args)
        async with self._client.using(key).task(task, subject=subject) as run:
            step = run.step("only")
            outcome = await step.submit(tool, **args)
            while isinstance(outcome, remit.Pending) and not outcome.roles:  # a worker is slow
                outcome = await step.submit(tool, **args)
        shown = ("key", "binding", "roles", "rule", "skipped", "result")
        fields = {name: getattr(outcome, name) for name in shown if hasattr(outcome, name)}
        return {"is": type(outcome).__name__, **fields}

    async def begin(self, key, task, tool, args):
        """Call the step, and leave the task waiting for its result."""
        step_key = asyncio.get_running_loop().create_future()

        async def call():
            async with self._client.using(key).task(task) as run:
                step_key.set_result((step := run.step("only")).key)
                return await step.call(tool, **args)

        self._waiting[task] = asyncio.create_task(call())
        return await step_key

    async def result(self, task):
        return await self._waiting[task]

    async def keep_paying(self, key, prefix):
        """Four callers, each in a session of its own, pay one new invoice after another."""

        async def pay(session):
            for number in itertools.takewhile(lambda _: self._is_paying, itertools.count()):
                invoice = f"{session}-{number}"
                try:
                    async with self._client.using(key).task(invoice, session=session) as run:
                        result = await run.step("only").call("pay", invoice_id=invoice, cents=1)
                except Exception as error:
                    result = repr(error)
                self._results[invoice] = result
                await asyncio.sleep(0.05)

        self._is_paying = True
        self._payers = [asyncio.create_task(pay(f"{prefix}-{number}")) for number in range(4)]

    async def paid(self):
        return len(self._results)

    async def stop_paying(self):
        """What each call gave or raised, by invoice."""
        self._is_paying = False
        await asyncio.gather(*self._payers)
        return self._results

    async def human(self, by, verb, *args, **kwargs):
        await getattr(self._client.using(by).human(), verb)(*args, **kwargs)

    async def apply(self, by):
        await self._client.using(by).human().apply(payables.app)

    async def view(self, key):
        """An operation, as the views have it once they hold all that has been decided."""
        async with remit.Views(self._client.settings) as views:
            await views.catch_up(timeout_s=PATIENCE_S)
            found = await views.operation(key)
            return found and await views.plain(found)

    async def inbox(self):
        async with remit.Views(self._client.settings) as views:
            await views.catch_up(timeout_s=PATIENCE_S)
            return [item.key for item in (await views.inbox()).items]


def _typed(args):
    types = {"payee": payables.Payee.model_validate, "amount": Decimal, "number": Decimal}
    return {name: types.get(name, lambda it: it)(value) for name, value in args.items()}


async def main():
    async with remit.connect() as client:
        desk = Desk(client)
        while line := await asyncio.to_thread(sys.stdin.readline):
            method, args, kwargs = json.loads(line)
            try:
                async with asyncio.timeout(PATIENCE_S):
                    answer = {"value": await getattr(desk, method)(*args, **kwargs)}
            except Exception as error:
                answer = {"error": f"{method}: {type(error).__name__}: {error}"}
            print(json.dumps(answer, default=str), flush=True)


if __name__ == "__main__":
    asyncio.run(main())
