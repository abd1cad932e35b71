import pytest

import remit
from remit.insight.suggest import Ruling, restrictions
from remit.insight.suggest.adopting import with_rule
from tests.insight.governed import BANK_POLICY, governed


def rulings(verdict, *calls, to=None, **fields):
    return [
        Ruling(
            **{"run": f"{verdict}{n}{args}", "agent": "support"} | fields,
            time_ms=n,
            tool="refund",
            rule="large",
            context={"args": args},
            verdict=verdict,
            edited_to=args | to if to else None,
        )
        for n, args in enumerate(calls)
    ]


def cents(*amounts, **more):
    return [{"cents": it} | more for it in amounts]


def decimal(text):
    return {"__extn": {"fn": "decimal", "arg": text}}


SMALL = rulings("approved", *cents(10, 20, 30))
CUT = rulings("edited", *cents(70, 80, 90), to={"cents": 50})
REJECTED = rulings("rejected", *cents(70, 80, 90))


def reasons(*histories):
    return [it.reason for it in restrictions([it for each in histories for it in each], least=3)]


async def test_what_is_always_cut_is_then_denied_and_the_agent_is_told_the_figure(tmp_path):
    async with governed(tmp_path) as it:
        sam = it.client.human("sam")
        for amount in (7_000, 8_000, 9_000):
            held = await it.refund(f"t{amount}", amount)
            cut = {"order_id": "A2", "cents": 6_000}
            await sam.approve(f"t{amount}", held.key, held.binding, args=cut)
        await it.runtime.advance()
        [rule] = it.trust.suggest(min_approvals=3).restrictions
        assert (rule.edited, rule.rejected, rule.accepted) == (3, 0, 3)

        admin = it.client.human("admin")
        await admin.stage(with_rule(BANK_POLICY, rule), percent=100)
        await admin.promote(it.trust.control().rollout.candidate.version)
        denied = await it.refund("over", 6_001)
        assert (denied.rule, denied.reason) == (
            rule.id,
            "When cents is above 6000, supervisors always change it to 6000.",
        )
        assert isinstance(await it.refund("colleague", 6_001, agent="other"), remit.Pending)
        held = await it.refund("at", 6_000)
        await sam.approve("at", held.key, held.binding, args={"order_id": "A2", "cents": 6_500})
        await it.runtime.advance()
        assert it.bank.amounts == [6_000, 6_000, 6_000, 6_500]
        assert it.trust.suggest(min_approvals=3).restrictions == ()


async def test_an_erasure_reaches_what_a_call_was_edited_to(tmp_path):
    async with governed(tmp_path) as it:
        held = await it.refund("t", 7_000, subject="ada")
        args = {"order_id": "A2", "cents": 6_123}
        await it.client.human("sam").approve("t", held.key, held.binding, args=args)
        await it.runtime.advance()
        with it.trust.store() as store:
            assert store.rulings("")[0].edited_to == args
            assert b'"cents"' not in store.db.execute("SELECT clear FROM rulings").fetchone()[0]


def test_rejections_deny_no_more_than_was_rejected():
    assert reasons(SMALL, REJECTED) == [
        "When cents is 70 or more, supervisors always reject the call."
    ]
    assert reasons(CUT, REJECTED) == [
        "When cents is above 50, supervisors reject the call or change it to 50."
    ]


@pytest.mark.parametrize("verdict", ["approved", "unattended"])
def test_one_such_call_that_went_ahead_for_any_agent_spoils_it(verdict):
    assert reasons(SMALL, CUT, rulings(verdict, *cents(85), agent="other")) == []


def test_an_edit_of_another_field_says_that_this_one_was_fine():
    calls = [{"cents": 70 + n, "memo": f"rude {n}"} for n in range(5)]
    assert reasons(SMALL, rulings("edited", *calls, to={"memo": "polite"})) == []


def test_one_run_that_keeps_asking_and_a_tool_that_nobody_accepts_earn_nothing():
    assert reasons(SMALL, rulings("rejected", *cents(70, 80, 90), run="stubborn")) == []
    assert reasons(REJECTED) == []


def test_a_choice_a_decimal_and_a_floor_are_found_too():
    fast = rulings("edited", *cents(1, 2, 3, by='air"'), to={"by": "post"})
    assert reasons(fast) == ['When by is air", supervisors always change it to post.']
    low = [{"kg": decimal(it)} for it in ("0.1", "0.2", "0.3")]
    [rule] = restrictions(rulings("edited", *low, to={"kg": decimal("10.0")}), least=3)
    assert 'context.args has kg && context.args.kg.lessThan(decimal("10.0000"))' in rule.cedar
    assert rule.reason == "When kg is below 10, supervisors always change it to 10."


def test_a_rule_keeps_to_the_currency_and_the_organisation_that_earned_it():
    euros = rulings("edited", *cents(70, 80, 90, currency="EUR"), to={"cents": 50}, org="acme")
    yen = rulings("approved", *cents(7_000, 8_000, 9_000, currency="JPY"))
    [rule] = restrictions(euros + yen, least=3)
    assert 'context.org == "acme"' in rule.cedar
    assert 'context.args.currency == "EUR"' in rule.cedar
