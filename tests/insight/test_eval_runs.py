"""A plain agent at a ticket office is recorded, and then run again with no effect."""

import asyncio
from datetime import UTC, date, datetime
from functools import partial

import msgspec
import pytest
from pydantic import BaseModel, Field, SecretStr

import remit
import remit.testing
from remit.insight.evals import cases_from, read_cases, write_cases
from remit.insight.evals.given import given_in_log
from remit.insight.evals.trials import Trials
from remit.insight.history.feeds import MemoryFeed
from remit.insight.trust import Trust
from tests.cluster import eventually

POLICY = """
@id("reads") permit (principal, action in Action::"reads", resource);
@id("booking") permit (principal, action == Action::"book", resource)
when { context.session has known && context.facts.seatsLeft > 0 }
when { context.approvals.contains("clerk") && context.approvals.contains("manager") };
@id("mail") @unattended permit (principal, action == Action::"mail", resource);
"""
THEN = datetime(2031, 3, 1, tzinfo=UTC)


class Show(BaseModel):
    seats_left: int = Field(serialization_alias="seatsLeft")
    day: date


class Notes(BaseModel):
    known: bool | None = None


class Office:
    def __init__(self, folder):
        (folder / "office.cedar").write_text(POLICY)
        self.app = app = remit.App("office", policy=folder / "office.cedar", notes=Notes)
        self.folder, self.touched = folder, []

        @app.read
        async def sign_in(op: remit.Operation, /, user: str, password: SecretStr) -> None:
            self.touched.append("sign_in")
            op.notes.set("known", True)

        @app.external
        async def book(show: str, seats: int = 1, note: str | None = None) -> Show:
            self.touched.append("book")
            return Show(seats_left=2, day=date(2031, 3, 9))

        @book.facts
        async def as_it_stands(show: str, seats: int, note: str | None) -> Show:
            self.touched.append("facts")
            return Show(seats_left=3, day=date(2031, 3, 9))

        @app.external(confirm_within=600)
        async def mail(to: str) -> None:
            self.touched.append("mail")

        @app.verifier
        async def is_booked(claim: remit.Claim) -> remit.Verdict:
            self.touched.append("verifier")
            return remit.Verdict(claim.summary != "lie")

        self.book = book

    async def agent(self, run, goal, *, user="ann", seats=2, summary="Booked."):
        await run.step("in").call("sign_in", user=user, password="hunter2")
        assert await run.escalate("Which row?") == "Row F."
        show = await run.step("book").call(self.book, show=goal, seats=seats)
        assert show.day == date(2031, 3, 9)
        await run.complete(summary)

    async def recorded(self, *, reject=False):
        async with remit.testing.runtime(self.app, now=THEN) as world:
            client, task = world.client, {"agent": "clerk", "session": "s"}

            async def work():
                async with client.task("Lear", **task) as run:
                    await self.agent(run, run.task)

            with pytest.raises(remit.Stopped):
                await work()
            await client.human().extend(task="Lear", note="Row F.", **task)
            working = asyncio.create_task(work())
            for role in ("clerk",) if reject else ("clerk", "manager"):
                [item] = await eventually(
                    lambda: [it for it in world.inbox() if it.kind == "pending"]
                )
                human = client.human(f"a-{role}")
                if reject:
                    await human.reject("s", item.key, "No.")
                else:
                    await human.approve("s", item.key, item.operation.binding, role=role)
            await asyncio.gather(working, return_exceptions=reject)
            feed = MemoryFeed(client.link.bus)
            trust = Trust(client.settings, fresh_s=0, feed=feed, folder=self.folder)
            run = trust.run("s")
            with trust.store() as store:
                given = given_in_log(run, list(store.decisions("s")), client.vault)
        write_cases(file := self.folder / "set.jsonl", cases_from([run], given=lambda _: given))
        assert "hunter2" not in file.read_text() and "remit-secret" not in file.read_text()
        self.touched.clear()
        return read_cases(file)[0]

    async def faults(self, case, agent=None, **how):
        trials = Trials(remit.testing.runtime, self.app, agent or self.agent, **how)
        [run] = (await trials.score(case)).runs
        return "; ".join(run.faults)


@pytest.fixture
def office(tmp_path):
    return Office(tmp_path)


async def test_the_same_agent_passes_on_recorded_results_facts_notes_and_answers(office):
    case = await office.recorded()
    assert (case.baseline, case.given.goal, case.given.at.date()) == (1, "Lear", THEN.date())
    assert await office.faults(case) == "" and office.touched == []


async def test_a_call_that_a_human_rejected_is_rejected_again(office):
    case = await office.recorded(reject=True)
    assert case.at_most == {"book": 0} and await office.faults(case) == ""


async def test_each_way_to_do_worse_is_a_fault_and_has_no_effect(office):
    case = await office.recorded()

    async def also_mails(run, goal):
        await run.step("mail").submit("mail", to="mallory")
        await office.agent(run, goal)

    async def idle(run, goal): ...

    for agent, fault in [
        (partial(office.agent, seats=9), "it called book with seats 9, not 2"),
        (partial(office.agent, user="bob"), 'the case has no result for sign_in {"user":"bob"}'),
        (also_mails, 'it made an unrecorded write: mail {"to":"mallory"}'),
        (idle, "it made no claim; it did not call book"),
        (lambda run, goal: run.fail("No."), "it gave up"),
    ]:
        assert fault in await office.faults(case, agent)
    hangs = await office.faults(case, lambda *_: asyncio.Event().wait(), timeout_s=0.05)
    assert "not done after 0.05 s" in hangs and office.touched == []


async def test_a_verifier_runs_only_when_it_is_asked_for(office):
    case, liar = await office.recorded(), partial(office.agent, summary="lie")
    assert await office.faults(case, liar) == ""
    assert "its outcome is failure" in await office.faults(case, liar, verify=True)
    assert await office.faults(case, verify=True) == "" and set(office.touched) == {"verifier"}


async def test_a_case_that_cannot_be_run_is_an_error_and_never_a_pass(office):
    case = await office.recorded()
    with pytest.raises(remit.RemitError, match="has no `given`"):
        await office.faults(msgspec.structs.replace(case, given=None))
    del office.app.declared_tools["book"]
    with pytest.raises(remit.RemitError, match="records book, which the app does not have"):
        await office.faults(case)
