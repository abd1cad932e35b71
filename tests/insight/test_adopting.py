"""From approvals to a rule in force, and out again, counted at the bank."""

import pytest

import remit
from benchmarks.earned_trust import trial
from benchmarks.supervisor import Supervisor
from remit.insight.suggest.adopting import with_rule, without_rule
from tests.insight.governed import BANK_POLICY, governed

FROZEN = """@id("frozen") forbid (principal, action, resource)
    when { context.org == "acme" && context.args has cents && context.args.cents == 6001 };"""


async def test_rules_from_the_first_half_spare_half_the_rest_and_pay_nothing_wrongly(tmp_path):
    it = await trial(Supervisor(42_000), 120, 0, tmp_path)
    assert 2 * it.spared >= it.approvals > 0
    assert it.wrongly_paid == 0


async def test_a_users_rule_serves_only_that_user_and_never_lifts_the_organisations_forbid(
    tmp_path,
):
    async with governed(tmp_path) as it:
        admin, everyone = it.client.human("admin"), it.client
        acme = everyone.using(
            await everyone.governor.issue("agent:support", org="acme", acts_for=["*"])
        )

        async def refund(session, cents, user):
            async with acme.task(session, on_behalf_of=user) as run:
                return await run.step("pay").submit("refund", order_id="A2", cents=cents)

        for cents in (6_000, 6_002, 6_004):
            held = await refund(f"t{cents}", cents, "ada")
            await admin.approve(f"t{cents}", held.key, held.binding)
        await it.runtime.advance()
        (rule,) = it.trust.suggest(min_approvals=3).suggestions
        assert (rule.level, rule.org, rule.user) == ("user", "acme", "ada")
        assert isinstance(await refund("unadopted", 6_003, "ada"), remit.Pending)

        await admin.stage(with_rule(BANK_POLICY + FROZEN, rule), percent=100)
        assert (await refund("frozen", 6_001, "ada")).rule == "frozen"
        assert isinstance(await refund("colleague", 6_003, "bob"), remit.Pending)
        await refund("earned", 6_003, "ada")
        assert it.bank.amounts == [6_000, 6_002, 6_004, 6_003]


@pytest.mark.parametrize(
    ("name", "left"),
    [
        ("a", '// Ours.\n\n@id("b") {P} // b;\n@id("c") @reason("x; y") {P}\n'),
        ("b", '// Ours.\n\n// Why a.\n@id("a") {P} // b;\n@id("c") @reason("x; y") {P}\n'),
        ("c", '// Ours.\n\n// Why a.\n@id("a") {P}\n\n@id("b") {P} // b;\n'),
    ],
)
def test_taking_a_rule_out_leaves_the_rest_of_the_file(name, left):
    whole = (
        '// Ours.\n\n// Why a.\n@id("a") {P}\n\n@id("b") {P} // b;\n@id("c") @reason("x; y") {P}\n'
    )
    permit = "permit (principal, action, resource);"
    assert without_rule(whole.format(P=permit), name) == left.format(P=permit)


@pytest.mark.parametrize(("name", "cause"), [("own-orders-only", "forbid"), ("nope", "no rule")])
def test_only_a_permit_that_exists_can_be_taken_back(name, cause):
    with pytest.raises(remit.RemitError, match=cause):
        without_rule(BANK_POLICY, name)
