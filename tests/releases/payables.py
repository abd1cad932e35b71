"""Releases of an app that pays invoices, in front of a receiver that never deduplicates."""

import itertools

import pytest

import remit
from remit.streams.client.releases import LossesNotAccepted

PERMIT = """
@id("all") @unattended
permit (principal, action, resource);
"""
HOLD = """
@id("approved")
permit (principal, action, resource) when { context.approvals.contains("lead") };
"""
_tasks = itertools.count()


class Payables:
    def __init__(self, folder):
        self.folder, self.paid, self.undone = folder, [], []

    def empty(self, policy=PERMIT, *, name="payables", notes=None):
        (path := self.folder / f"{next(_tasks)}.cedar").write_text(policy)
        return remit.App(name, policy=path, notes=notes)

    def app(self, tool="pay", field="invoice_id", kind="string", *, to=None, undo=False, **options):
        """One tool that pays, in a new app or added `to` one."""
        app = to or self.empty()
        properties = {field: {"type": kind}, "cents": {"type": "integer"}}
        properties |= {"payee": {"type": "string"}, "fee": {"type": "integer"}}
        schema = {"type": "object", "properties": properties, "required": [field]}

        @app.external(name=tool, schema=schema, **options)
        async def pay(**args) -> str:
            if args.get("payee") == "silent":
                raise TimeoutError
            self.paid.append(args[field])
            return "paid"

        async def take_back(**args) -> str:
            self.undone.append(args[field])
            return "taken back"

        if undo:
            pay.undo(take_back)
        return app


async def submit(runtime, tool="pay", *, session=None, client=None, **args):
    """In a task of its own, so that only a limit can tell that it is a repeat."""
    task = f"task-{next(_tasks)}"
    agent = None if client else "clerk"
    async with (client or runtime.client).task(task, agent=agent, session=session) as run:
        outcome = await run.step("step").submit(tool, **args)
    await runtime.advance()
    return outcome


async def losses(runtime, app, **how):
    """What a release is refused for: the counts of each loss, by its name."""
    before = (await runtime.client.governor.control()).applied
    with pytest.raises(LossesNotAccepted) as refused:
        await runtime.restart(app, **how)
    assert (await runtime.client.governor.control()).applied == before
    return {loss.name: loss.counts for loss in refused.value.losses}


def renamed(app, *renames):
    for kind, old, new in renames:
        app.renamed(kind, old, to=new)
    return app
