import pytest

import remit
from tests.bank import bank_app
from tests.insight.governed import BANK_POLICY, governed


def forbidding(condition, action="refund"):
    rule = f'forbid (principal, action == Action::"{action}", resource) when {{ {condition} }};'
    return f'{BANK_POLICY}\n@id("new") {rule}'


def changes(report):
    return [(c.step, c.before, c.after, c.after_rule) for it in report.changes for c in it.calls]


@pytest.fixture
async def it(tmp_path):
    async with governed(tmp_path) as it:
        yield it


async def a_strangers_refund(it, **task):
    async with it.client.task("t1", agent="support", **task) as run:
        await run.step("who").call("identify", customer="c2")
        await run.step("theirs").submit("refund", order_id="A1", cents=300)
        await run.step("own").submit("refund", order_id="B1", cents=100)


async def test_the_unchanged_policy_changes_nothing(it):
    await a_strangers_refund(it)
    await it.refund("t2", 6_000, "approve", subject="ada")
    await it.refund("t3", 7_000, "reject")
    await it.refund("t4", 8_000)
    report = it.trust.whatif(BANK_POLICY)
    assert (report.calls, report.changes) == (6, ())
    assert (report.approvals_before, report.approvals_after) == (3, 3)


async def test_a_denied_call_leaves_no_notes_so_a_past_denial_may_be_lifted(it):
    await a_strangers_refund(it)
    report = it.trust.whatif(forbidding("true", "identify"))
    assert changes(report) == [
        ("who", "go", "deny", "new"),
        ("theirs", "deny", "go", "small-refund"),
    ]
    assert [call.step for call in report.divergences] == ["who"]


async def test_a_denied_call_spends_nothing(it):
    for cents in (600, 500, 300):
        await it.refund("t1", cents)
    report = it.trust.whatif(forbidding("context.spent + context.cost > 1000"))
    assert changes(report) == [("refund 500", "go", "deny", "new")]


async def test_a_freed_call_uses_up_the_tasks_budget(it):
    await a_strangers_refund(it, budget=remit.Budget(money=350))
    report = it.trust.whatif(BANK_POLICY.partition('@id("own-orders-only")')[0])
    assert changes(report) == [
        ("own", "go", "hold", "budget:money"),
        ("theirs", "deny", "go", "small-refund"),
    ]


async def test_a_lower_threshold_adds_to_the_approval_load(it):
    await it.refund("t1", 4_000)
    report = it.trust.whatif(BANK_POLICY.replace("5000", "1000"))
    assert (report.approvals_before, report.approvals_after) == (0, 1)


async def test_a_policy_that_does_not_fit_the_tools_is_refused(it):
    with pytest.raises(remit.RemitError, match="colour"):
        it.trust.whatif(forbidding("context.args.colour == 1"))


async def test_a_drafts_effect_is_set_apart_from_that_of_an_earlier_release(it, tmp_path):
    for cents in (500, 2_000, 4_000):
        await it.refund(f"t{cents}", cents)
    (file := tmp_path / "strict.cedar").write_text(BANK_POLICY.replace("5000", "1000"))
    await it.client.human("admin").apply(bank_app(it.bank, file))
    assert it.trust.whatif(file.read_text()).changes == ()

    report = it.trust.whatif(BANK_POLICY.replace("5000", "3000"))
    assert changes(report) == [("refund 2000", "hold", "go", "small-refund")]
    assert (report.approvals_before, report.approvals_after) == (2, 1)
    (earlier,) = report.earlier_changes
    assert (earlier.after, earlier.needs, earlier.runs) == ("hold", "supervisor", 2)


async def test_each_call_is_judged_at_its_own_time_and_a_wait_needs_no_approver(it):
    await it.refund("t1", 100)
    await it.runtime.advance(3_600)
    closed = f'context.now > datetime("{it.runtime.now:%Y-%m-%dT%H:%M:%SZ}")'
    await it.runtime.advance(3_600)
    await it.refund("t2", 200)
    report = it.trust.whatif(forbidding(closed).replace('@id("new")', '@id("new") @wait'))
    assert changes(report) == [("refund 200", "go", "hold", "new")]
    assert report.approvals_after == 0
