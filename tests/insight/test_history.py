from dataclasses import dataclass

import pytest

import remit
import remit.testing
from remit.insight.drift import compare_runs
from remit.insight.history.feeds import MemoryFeed
from remit.insight.trust import Cohort, Trust
from remit.storage.subjects import Subject
from tests.insight.governed import BANK_POLICY, governed
from tests.policy.desk import ALLOW_ALL


@pytest.fixture
async def it(tmp_path):
    async with governed(tmp_path) as it:
        yield it


async def test_a_governed_task_becomes_a_run_with_all_that_drift_compares(it):
    async with it.client.task("t1", agent="support", labels={"model": "m1"}) as run:
        await run.step("look").call("get_order", order_id="A1")
        pay = run.step("pay", confidence=0.75, rests_on=[run.step("look").key])
        await pay.call("refund", order_id="A1", cents=400)
        await run.step("missing").submit("get_order", order_id="nope")
        await run.complete("done")
    await it.client.human("sam").attach_outcome("t1", "success", agent="support")

    found = it.trust.run("t1")
    assert [(s.tool, s.status, s.writes) for s in found.steps] == [
        ("get_order", "ok", False),
        ("refund", "ok", True),
        ("get_order", "refused", False),
    ]
    assert (found.steps[1].confidence, found.steps[1].result) == (0.75, "paid 400")
    assert found.steps[1].evidence[0].startswith("get_order#")
    assert (found.cost, found.outcome, found.answer) == (400, "success", "done")
    assert found.labels == {"model": "m1", "policy": it.trust.control().policy.version}


async def test_a_pending_call_carries_the_nearest_answers_and_what_came_of_them(it):
    first = await it.refund("t1", 6_000, "approve")
    assert it.trust.precedents(first.key).summary.startswith("No precedents")
    await it.refund("t2", 80_000, "reject")
    await it.client.human("sam").attach_outcome("t1", "incident", agent="support", key=first.key)
    pending = await it.refund("t3", 70_000)

    found = it.trust.precedents(pending.key)
    assert [(c.session, c.verdict, c.aftermath) for c in found.calls] == [
        ("t2", "rejected", None),
        ("t1", "approved", "incident"),
    ]
    assert (
        found.summary == "The 2 nearest calls: 1 approved, 1 rejected, 1 followed by an incident."
    )
    assert {p.name for p in it.trust.predict(pending.key[:8]).precedents} == {"t1", "t2"}


async def test_each_agent_has_its_own_unattended_share_and_cost(it):
    await it.refund("t1", 100)
    await it.refund("t2", 6_000, "approve")
    await it.refund("t3", 200, agent="night")
    shares = [
        (s.agent, s.unattended_share, s.cost, s.verified_success) for s in it.trust.agent_periods()
    ]
    assert shares == [("night", 1.0, 200, None), ("support", 0.5, 6_100, None)]


async def test_runs_are_chosen_by_label_and_compared(it):
    await it.refund("t1", 100, labels={"model": "a"})
    await it.refund("t2", 200, labels={"model": "b"})
    assert [run.name for run in it.trust.runs(Cohort.parse("model=b, agent=sup*"))] == ["t2"]
    assert it.trust.runs(Cohort.parse("until=2001-01-01")) == []
    drift = compare_runs(it.trust.run("t1"), it.trust.run("t2"))
    assert drift.first_divergence.changes[0].field == "arguments.cents"
    with pytest.raises(remit.RemitError, match="No run has the name"):
        it.trust.run("t9")


@pytest.mark.parametrize(
    ("words", "cause"), [("imported=maybe", "neither yes nor no"), ("model=a,model=b", "twice")]
)
async def test_a_cohort_that_could_be_misread_is_refused(it, words, cause):
    with pytest.raises(remit.RemitError, match=cause):
        it.trust.runs(Cohort.parse(words))


async def test_the_index_never_holds_a_subjects_data_and_an_erasure_needs_no_purge(it, tmp_path):
    it.bank.orders["ORDER-OF-ADA-77"] = it.bank.orders["A2"]
    await it.refund("t1", 6_000, "approve", order="ORDER-OF-ADA-77", subject="ada")
    assert it.trust.run("t1").steps[0].arguments["order_id"] == "ORDER-OF-ADA-77"
    files = [file for file in tmp_path.rglob("*") if file.is_file()]
    assert any(b"refund" in file.read_bytes() for file in files if "sqlite" in file.name)
    assert not any(b"ADA-77" in file.read_bytes() for file in files)

    subject = Subject(it.client.vault.blobs, it.client.settings.namespace, "ada")
    subject.destroy(subject.key_id())
    assert [(s.tool, s.arguments) for s in it.trust.run("t1").steps] == [("refund", {})]
    assert it.trust.whatif(BANK_POLICY).unreadable_sessions == 1


@dataclass
class Contract:
    text: str


async def test_a_lost_blob_is_told_of_and_read_once_it_is_back(tmp_path, caplog):
    (policy := tmp_path / "all.cedar").write_text(ALLOW_ALL)
    app, memo = remit.App("desk", policy=policy), "x" * 100_000

    @app.external
    async def pay(cents: int) -> str:
        return "paid"

    @pay.facts
    async def contract(cents: int) -> Contract:
        return Contract(memo)

    async with remit.testing.runtime(app) as runtime:
        client, blobs = runtime.client, runtime.client.vault.blobs
        trust = Trust(client.settings, fresh_s=0, feed=MemoryFeed(client.link.bus), folder=tmp_path)
        async with client.task("t1", agent="clerk") as run:
            await run.step("pay").call(pay, 5)
        [digest] = blobs.digests()
        kept = blobs.get(digest)
        blobs._storage.delete(f"sha256/{digest[:2]}/{digest}")  # Remit itself never deletes one
        replayed = trust.whatif(ALLOW_ALL)
        assert (replayed.unreadable_sessions, replayed.changes) == (1, ())
        assert "incomplete in 1 of its sessions, such as 't1'" in caplog.text

        blobs.put(kept)
        assert trust.whatif(ALLOW_ALL).calls == 1
        with trust.store() as store:
            assert store.rulings("")[0].context["facts"] == {"text": memo}


async def test_a_suggested_rule_keeps_the_holding_permits_principal_and_conditions(tmp_path):
    policy = """@id("big")
        permit (principal == Agent::"support", action == Action::"refund", resource)
        when { context.approvals.contains("supervisor") && context.args.order_id like "A*" }
        unless { context.session has customer };"""
    async with governed(tmp_path, policy) as it:
        for number in range(3):
            await it.refund(f"t{number}", 6_000 + number, "approve")
        (rule,) = it.trust.suggest(min_approvals=3).suggestions
        for kept in ('principal == Agent::"support"', 'like "A*"', "has customer"):
            assert kept in rule.cedar
        replayed = it.trust.whatif(policy + rule.cedar)
        assert (replayed.approvals_before, replayed.approvals_after) == (3, 0)


async def test_a_hold_that_is_written_as_a_forbid_is_said_to_be_unliftable(tmp_path):
    policy = """@unattended permit (principal, action, resource);
        @id("ask") forbid (principal, action, resource)
        unless { context.approvals.contains("supervisor") };"""
    async with governed(tmp_path, policy) as it:
        for number in range(3):
            await it.refund(f"t{number}", 6_000, "approve")
        advice = it.trust.suggest(min_approvals=3)
        assert advice.suggestions == ()
        assert [(o.rule, "forbid" in o.reason) for o in advice.obstacles] == [("ask", True)]
