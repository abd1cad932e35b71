"""Staged policies and agents in shadow, counted at the bank."""

import pytest

import remit
from remit.insight.evals import cases_from, evaluate
from tests.insight.governed import BANK_POLICY, governed

STRICTER = BANK_POLICY.replace("5000", "1000")
LOOSER = BANK_POLICY.replace("5000", "9000")


@pytest.fixture
async def it(tmp_path):
    async with governed(tmp_path) as it:
        it.admin = it.client.human("admin")
        yield it


def staged(it):
    return it.trust.control().rollout.candidate.version


async def test_a_policy_in_shadow_is_recorded_and_not_enforced(it):
    await it.admin.stage(STRICTER)
    differing = await it.refund("t1", 2_000)
    await it.refund("t2", 500)
    assert it.bank.amounts == [2_000, 500]
    shadows = it.trust.shadows()
    assert shadows.judged == 2
    assert [(d.enforced, d.candidate, d.rule, d.keys) for d in shadows.disagreements] == [
        ("go", "hold", "large-refund", (differing.key,))
    ]


async def test_a_looser_policy_in_shadow_lets_nothing_through(it):
    await it.admin.stage(LOOSER)
    assert isinstance(await it.refund("t1", 8_000), remit.Pending)
    assert it.bank.paid == []


async def test_a_share_is_stable_across_restarts_and_only_gains_sessions_as_it_grows(it):
    async def freed(cents):
        before = len(it.bank.paid)
        outcomes = {n: await it.refund(f"t{n}", cents) for n in range(30)}
        done = {n for n, outcome in outcomes.items() if isinstance(outcome, remit.Done)}
        assert len(it.bank.paid) - before == len(done)
        return done

    await it.admin.stage(LOOSER, percent=25)
    few = await freed(8_000)
    await it.runtime.restart()
    assert await freed(8_001) == few
    await it.admin.stage(LOOSER, percent=75)
    assert set() < few < await freed(8_002) < set(range(30))
    assert it.trust.run(f"t{min(few)}").labels["policy"] == staged(it)


async def test_a_promotion_governs_everywhere_until_it_is_rolled_back(it):
    await it.admin.stage(LOOSER)
    with pytest.raises(remit.RefusalError, match="no_rollout"):
        await it.admin.promote("another-version")
    await it.admin.promote(staged(it))
    await it.refund("t1", 8_000)
    await it.admin.roll_back()
    await it.refund("t2", 8_001)
    assert it.bank.amounts == [8_000]
    with pytest.raises(remit.RefusalError, match="no_rollout"):
        await it.admin.roll_back()


async def test_a_rollback_stops_a_call_that_the_candidate_allowed_but_is_not_yet_sent(it):
    await it.admin.stage(LOOSER, percent=100)
    await it.admin.halt()
    await it.refund("t1", 8_000)
    await it.admin.roll_back()
    await it.admin.resume()
    await it.runtime.advance(120)
    assert it.bank.paid == []
    assert [item.operation.status for item in it.runtime.inbox()] == ["pending"]


async def test_an_agent_in_shadow_reads_but_its_writes_are_recorded_and_never_sent(it):
    await it.admin.shadow("trainee")
    async with it.client.task("t1", agent="trainee") as run:
        assert (await run.step("look").call("get_order", order_id="A1"))["cents"] == 4_000
    small = await it.refund("t1", 100, agent="trainee")
    large = await it.refund("t1", 8_000, agent="trainee")
    await it.refund("t2", 200)
    assert (small.rule, large.rule, it.runtime.inbox()) == ("shadow", "shadow", [])
    assert "waited for a human" in large.reason
    assert [(w.agent, w.keys) for w in it.trust.shadows().withheld] == [
        ("trainee", (small.key, large.key))
    ]
    assert [step.status for step in it.trust.run("t1").steps] == ["ok", "withheld", "withheld"]

    await it.admin.shadow("trainee", on=False)
    await it.refund("t1", 100, agent="trainee")
    await it.refund("t1", 300, agent="trainee")
    assert it.bank.amounts == [200, 300]


async def test_a_shadow_is_scored_by_its_calls_and_not_failed_for_effects_withheld(tmp_path):
    async def was_paid(claim: remit.Claim) -> remit.Verdict:
        return remit.Verdict(bool(claim.receipts), "Look for the payment.")

    async with governed(tmp_path, verifier=was_paid) as it:
        await it.client.human("admin").shadow("trainee")
        tries = {"live": ("support", 100), "same": ("trainee", 100), "more": ("trainee", 200)}
        for session, (agent, cents) in tries.items():
            async with it.client.task("kettle", session=session, agent=agent) as run:
                await run.step("pay").submit("refund", order_id="A1", cents=cents)
                assert (await run.complete("done")).passed == (agent == "support")
        live, same, more = map(it.trust.run, tries)
        assert (live.outcome, same.outcome) == ("success", "unknown")
        assert [row.verified_success for row in it.trust.agent_periods()] == [1, None]
    cases = cases_from([live])
    assert [evaluate(cases, [run]).score for run in (same, more)] == [1, 0]


async def test_an_approval_cannot_send_the_write_of_an_agent_since_put_in_shadow(it):
    waiting = await it.refund("t1", 8_000)
    await it.admin.shadow("support")
    await it.client.human("sam").approve("t1", waiting.key, waiting.binding)
    await it.runtime.advance(120)
    assert it.bank.paid == []


@pytest.mark.parametrize("actor", ["agent:support", "human:intern"])
async def test_only_a_human_admin_stages_a_policy_or_lifts_a_shadow(it, actor):
    other = it.client.using(await it.client.governor.issue(actor)).human()
    for change in (other.stage(LOOSER), other.shadow("support", on=False), other.roll_back()):
        with pytest.raises(remit.RefusalError, match=r"only_humans|role_not_granted"):
            await change


async def test_a_candidate_that_is_broken_or_a_share_that_is_none_is_refused(it):
    with pytest.raises(remit.RefusalError, match="invalid_policy"):
        await it.admin.stage("permit (")
    with pytest.raises(remit.RemitError, match="percent"):
        await it.admin.stage(LOOSER, percent=101)
    assert it.trust.control().rollout is None
