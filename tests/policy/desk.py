"""The smallest app that can pay, for any type of argument."""

import itertools
from contextlib import asynccontextmanager
from typing import Annotated

from pydantic import AfterValidator

import remit
import remit.testing

PERMIT = "permit (principal, action, resource)"
PAY = '(principal, action == Action::"pay", resource)'
ALLOW_ALL = f'@id("all") @unattended {PERMIT};'
HOLD_ALL = f'@id("held") {PERMIT};'
Lower = Annotated[str, AfterValidator(str.lower)]


class Desk:
    """An app with one tool, `pay`, of one argument, `it`."""

    def __init__(self, folder, kind, policy=ALLOW_ALL, notes=None, **options):
        (folder / "policy.cedar").write_text(policy)
        self.app = remit.App("desk", policy=folder / "policy.cedar", notes=notes)
        self.paid, self._steps = [], itertools.count()

        @self.app.external(**options)
        async def pay(it: kind) -> None:
            self.paid.append(it)

        self.tool = pay

    @asynccontextmanager
    async def open(self):
        async with (
            remit.testing.runtime(self.app) as self.runtime,
            self.runtime.client.task("s", agent="a") as self.run,
        ):
            yield self

    async def pay(self, it, step=None):
        return await self.run.step(step or f"step {next(self._steps)}").submit("pay", it=it)

    def card(self):
        [item] = self.runtime.inbox()
        return self.runtime.open(item.operation.args)

    async def approve(self, **edit):
        [item] = self.runtime.inbox()
        lead = self.runtime.client.human("lead")
        await lead.approve("s", item.key, item.operation.binding, args=edit or None)
        await self.runtime.advance()


def forbidding(condition):
    return f'{ALLOW_ALL} @id("no") forbid {PAY} when {{ {condition} }};'
