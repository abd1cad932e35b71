from dataclasses import replace

import pytest

import remit
from remit.insight.provenance import trajectories


@pytest.fixture
def runs(client, history):
    return lambda **options: trajectories(history(), client.vault, **options)


def labelled(trajectory, *kinds):
    return [(step.kind, step.basis) for step in trajectory.steps if step.kind in kinds]


async def test_what_remit_saw_is_observed_and_what_the_agent_says_is_not(run, runs):
    await (look := run.step("look")).call("get_order", order_id="A1")
    await run.record("reply", lambda: "refund it")
    await run.trail.note("worth 40", rests_on=[look.key], confidence=0.9, alternatives=["ask"])
    await run.trail.note("the customer agreed")
    [trajectory] = runs()
    assert [(step.kind, step.basis) for step in trajectory.steps[1:]] == [
        ("Proposed", "observed"),
        ("Authorised", "observed"),
        ("Executed", "observed"),
        ("Journalled", "asserted"),
        ("Remarked", "inferred"),
        ("Remarked", "asserted"),
    ]
    inferred = trajectory.steps[-2]
    assert (inferred.confidence, inferred.contents["body"]["alternatives"]) == (0.9, ["ask"])


async def test_a_humans_edit_and_approval_are_overrides(client, run, runs):
    held = await run.step("large").submit("refund", order_id="A2", cents=90_000)
    edit = {"order_id": "A2", "cents": 9_000}
    await client.human("lead").approve("ticket", held.key, held.binding, args=edit)
    overrides = [step for step in runs()[0].steps if step.override]
    assert [(step.kind, step.actor) for step in overrides] == [
        ("Edited", "human:lead"),
        ("Approved", "human:lead"),
    ]
    assert overrides[0].contents["args"] == edit


async def test_a_claim_is_asserted_and_its_verdict_is_observed(run, runs):
    await run.complete("all done")
    assert labelled(runs()[0], "CompletionClaimed", "VerdictGiven") == [
        ("CompletionClaimed", "asserted"),
        ("VerdictGiven", "observed"),
    ]


async def test_each_run_has_its_own_trajectory(client, runs):
    for _ in range(2):
        async with client.task("ticket", agent="support") as run:
            await run.step("pay").call("refund", order_id="A1", cents=1)
    assert [(it.run, labelled(it, "Executed", "Skipped")) for it in runs()] == [
        (1, [("Executed", "observed")]),
        (2, [("Skipped", "observed")]),
    ]


async def test_a_changed_label_or_a_missing_step_breaks_the_chain(run, runs):
    for text in ("one", "two"):
        await run.trail.note(text)
    [whole] = runs()
    start, one, two = whole.steps
    assert whole.is_chained()
    assert not replace(whole, steps=(start, replace(one, basis="observed"), two)).is_chained()
    assert not replace(whole, steps=(start, two)).is_chained()


async def test_a_bounded_trajectory_keeps_its_chain_and_its_summary(run, runs):
    await run.trail.summarise("nothing so far")
    for number in range(5):
        await run.trail.note(f"thought {number}")
    [whole], [short] = runs(), runs(most=3)
    assert (short.dropped, short.steps) == (4, whole.steps[-3:])
    assert short.is_chained()
    assert short.summary.contents["body"]["text"] == "nothing so far"


async def test_an_outcome_extends_the_chain_and_leaves_its_past_alone(client, run, runs):
    await (pay := run.step("pay")).call("refund", order_id="A1", cents=1)
    [before] = runs()
    await client.human("lead").attach_outcome("ticket", "incident", agent="support", key=pay.key)
    monitor = client.using(await client.governor.issue("system:monitor"))
    await monitor.human().attach_outcome("ticket", "rollback", agent="support")
    [after] = runs()
    assert (after.outcomes, after.steps[:-2]) == (("incident", "rollback"), before.steps)


async def test_an_agent_cannot_attach_an_outcome(client, run, runs):
    agent = client.using(await client.identity.key("agent", "support"))
    with pytest.raises(remit.RefusalError, match="only_humans_supervise"):
        await agent.human().attach_outcome("ticket", "success", agent="support")
    assert runs()[0].outcomes == ()


async def test_an_outcome_needs_a_real_task_and_one_of_its_operations(client, run):
    async with client.task("second", agent="support", session="ticket") as second:
        await (look := second.step("look")).call("get_order", order_id="A1")
    attach = client.human("lead").attach_outcome
    with pytest.raises(remit.RefusalError, match="unknown_task"):
        await attach("ticket", "success", agent="sales")
    with pytest.raises(remit.RefusalError, match="unknown_operation"):
        await attach("ticket", "success", agent="support", key=look.key)
