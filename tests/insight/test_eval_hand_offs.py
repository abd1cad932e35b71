"""A library's desk hands a fine to the treasury. It is recorded, evaluated and replayed."""

import asyncio
from datetime import date
from functools import partial

import pytest

import remit
import remit.testing
from remit.agents import NotRecorded, replay
from remit.insight.evals import cases_from
from remit.insight.evals.families import topmost, whole
from remit.insight.evals.given import given_in_log
from remit.insight.evals.trials import Trials
from remit.insight.history.feeds import MemoryFeed
from remit.insight.trust import Cohort, Trust
from tests.cluster import eventually

POLICY = '@unattended permit (principal, action in Action::"writes", resource);'


class Library:
    def __init__(self, folder):
        (folder / "library.cedar").write_text(POLICY)
        self.app = app = remit.App("library", policy=folder / "library.cedar")
        self.folder, self.waived, self.questions = folder, [], ["Which card?"]

        @app.external
        async def waive(days: int, since: date, card: str | None = None) -> date:
            self.waived.append(days)
            return since

        @app.verifier
        async def is_waived(claim: remit.Claim) -> remit.Verdict:
            return remit.Verdict(True)

        @app.handler(agent="treasury", accepts=["desk"])
        async def treasury(run, goal=None):
            cards = [await run.escalate(question) for question in self.questions]
            days, since = run.input["days"], date(2031, 1, 5)
            await run.step("waive").call(waive, days=days, since=since, card=cards[0])
            await run.complete(days)

        self.treasury = treasury

    async def desk(self, run, goal, *, days=(3,)):
        for number, each in enumerate(days):
            verdict = await run.hand_off(f"fine-{number}", agent="treasury", input={"days": each})
        await run.complete(verdict.summary)
        return verdict.summary

    async def record(self, agent=None):
        async with remit.testing.runtime(self.app) as world:
            client = world.client
            async with client.task("loan", agent="desk") as run:
                working = asyncio.create_task(self.desk(run, ""))
                await eventually(world.inbox)
                await client.human().extend("loan", "loan/fine-0", agent="treasury", note="C7")
                await working
            feed = MemoryFeed(client.link.bus)
            trust = Trust(client.settings, fresh_s=0, feed=feed, folder=self.folder)
            cohort = Cohort.parse(f"agent={agent}") if agent else Cohort()
            with trust.store() as store:
                self.decisions, self.vault = list(store.decisions("loan")), client.vault
                runs = [whole(store, it) for it in topmost(trust.cohort(cohort))]
        self.waived.clear()
        [case] = cases_from(runs, given=lambda run: given_in_log(run, self.decisions, self.vault))
        return case

    async def faults(self, case, agent):
        [run] = (await Trials(remit.testing.runtime, self.app, agent).score(case)).runs
        assert self.waived == []
        return "; ".join(run.faults)


@pytest.fixture
def library(tmp_path):
    return Library(tmp_path)


async def test_a_case_is_held_to_the_writes_that_its_children_make(library):
    case = await library.record()
    assert await library.faults(case, library.desk) == ""
    assert "days 30, not 3" in await library.faults(case, partial(library.desk, days=[30]))

    async def waives_again(run, goal):
        async with run.child("more") as child:
            await child.step("waive").call("waive", days=3, since="2031-01-05")
            await child.complete()
        await library.desk(run, goal)

    assert "calls of waive: 2, against 1" in await library.faults(case, waives_again)


async def test_a_child_that_stops_with_no_recorded_answer_ends_the_run_at_once(library):
    case = await library.record()
    library.questions.append("Are you sure?")
    assert "loan/fine-0 stopped for a human" in await library.faults(case, library.desk)


async def test_a_handler_is_given_its_input_as_it_was_and_not_as_text(library):
    case = await library.record("treasury")
    assert await library.faults(case, library.treasury) == ""


async def test_a_replay_gives_back_a_hand_off_and_notices_a_change(library):
    await library.record()
    for agent, missing in [
        (partial(library.desk, days=[30]), "hand-off loan/fine-0 with this agent and input"),
        (lambda run, goal: run.fail("No."), "failure of loan"),
    ]:
        with pytest.raises(NotRecorded, match=missing):
            async with replay(library.decisions, library.vault, agent="desk") as run:
                await agent(run, "")
    async with replay(library.decisions, library.vault, agent="desk") as run:
        assert (await library.desk(run, ""), library.waived) == (3, [])


async def test_where_no_verifier_judged_a_candidate_must_still_complete_the_task(library):
    library.app.verifiers.clear()
    case = await library.record()

    async def gives_up(run, goal):
        await run.hand_off("fine-0", agent="treasury", input={"days": 3})
        await run.fail("I have changed my mind.")

    assert (case.outcome, await library.faults(case, library.desk)) == (None, "")
    assert await library.faults(case, gives_up) == "it did not complete its task"
