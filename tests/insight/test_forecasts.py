"""A forecast in policy, and with an answer. Payments are counted at the bank."""

import re
from pathlib import Path
from random import Random

import pytest

import remit
from remit.apps.prove.changes import loosenings
from remit.apps.prove.promises import proofs
from remit.apps.prove.replay import Example, judged
from remit.insight.provenance import why
from remit.insight.trust import Trust
from remit.policy.cedar.forecasts import supposed
from remit.schemas.errors import RefusalError
from tests.insight.governed import BANK_POLICY, governed
from tests.prove.support import SMALL, desk, prover_of

REFUNDS = '(principal, action == Action::"refund", resource)'
UNLESS = 'unless { context.approvals.contains("supervisor") };'


def hold_when(condition, unless=UNLESS, scope=REFUNDS):
    return (
        f'@id("doubtful") @reason("Such runs fail.") forbid {scope} when {{ {condition} }} {unless}'
    )


DOUBTFUL = hold_when("context.forecast.success < 50")


async def refund(it, session, order, answer=None):
    async with it.client.task(session, agent="support") as run:
        outcome = await run.step("pay").submit("refund", order_id=order, cents=90)
    if answer:
        await it.client.human("sam").approve(session, outcome.key, outcome.binding)
        await it.runtime.advance()
        await it.client.human("sam").attach_outcome(session, answer, agent="support")
    return outcome


async def test_a_call_like_those_that_failed_is_held_and_one_like_the_successes_goes(tmp_path):
    async with governed(tmp_path, BANK_POLICY + DOUBTFUL) as it:
        first = await refund(it, "first", "A1", "success")
        assert (first.rule, first.reason) == ("doubtful", "Such runs fail.")  # no history yet
        await it.client.human("admin").stage(BANK_POLICY + hold_when("true"), percent=100)
        for n in range(4):
            await refund(it, f"good{n}", "A1", "success")
            await refund(it, f"bad{n}", "B1", "failure")
        await it.client.human("admin").roll_back()
        it.bank.paid.clear()

        assert (await refund(it, "doomed", "B1")).rule == "doubtful"
        await refund(it, "promising", "A1")
        await it.runtime.advance()
        assert [order for _, order, _ in it.bank.paid] == ["A1"]
        [doomed], [promising] = (
            it.runtime.events(s, "ForecastMade") for s in ("doomed", "promising")
        )
        assert doomed.forecast.success < 50 < promising.forecast.success


async def test_the_rule_on_the_page_lets_go_what_the_history_knows_nothing_of(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "forecasts.md").read_text()
    [rule] = re.findall(r"```cedar\n(.*?)```", page, re.DOTALL)
    async with governed(tmp_path, BANK_POLICY + rule) as it:
        await refund(it, "t", "A1")
        assert it.bank.amounts == [90] and it.runtime.events("t", "ForecastMade")[0].forecast


async def test_a_policy_that_reads_no_forecast_asks_for_none(tmp_path):
    async with governed(tmp_path) as it:
        await refund(it, "t", "A1")
        assert it.bank.amounts == [90] and not it.runtime.events("t", "ForecastMade")


async def test_when_the_history_cannot_be_read_the_call_is_held_and_says_so(tmp_path, monkeypatch):
    def away(*_):
        raise remit.RemitError("Kafka is away")

    monkeypatch.setattr(Trust, "catch_up", away)
    only_if_sure = hold_when("context.forecast.confidence > 30 && context.forecast.success < 50")
    async with governed(tmp_path, BANK_POLICY + only_if_sure) as it:
        held = await refund(it, "t", "A1")
        assert held.rule == "forecast-unknown" and "No forecast could be made" in held.reason
        assert it.bank.amounts == []
        await it.client.human("sam").approve("t", held.key, held.binding)
        await it.runtime.advance()
        assert it.bank.amounts == [90]


async def test_a_dry_run_says_what_it_supposes_of_the_forecast(tmp_path):
    async with (
        governed(tmp_path, BANK_POLICY + DOUBTFUL) as it,
        it.client.task("t", agent="support") as run,
    ):
        facts = {"owner": "c1", "cents": 1}
        [told] = await run.dry_run(
            remit.Call("refund", {"order_id": "A1", "cents": 1}, facts=facts)
        )
    assert told.verdict == "go" and "best of forecasts" in told.assumed[0]


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        (f"permit {REFUNDS} when {{ context.forecast.success > 90 }};", "may only hold"),
        (f"permit {REFUNDS} when {{ context.forecast.success > 90 }} {UNLESS}", "may only hold"),
        (hold_when("context.forecast.success < 50", ";"), "may only hold"),
        (hold_when("true", "unless { context.forecast.success > 90 };"), "may only hold"),
        ("@wait " + DOUBTFUL, "may only hold"),
        (
            f"{DOUBTFUL} permit {REFUNDS} when {{ {{it: context}}.it.forecast.success > 90 }};",
            "whole context",
        ),
        (hold_when("context.forecast.sucess < 50"), "sucess"),
    ],
)
def test_no_policy_may_do_more_with_a_forecast_than_hold(tmp_path, rule, complaint):
    with pytest.raises(RefusalError, match=complaint):
        prover_of(desk(tmp_path, SMALL + rule).manifest())


async def test_a_rule_may_not_ask_for_the_forecast_of_a_read(tmp_path):
    everything = hold_when("context.forecast.success < 50", scope="(principal, action, resource)")
    with pytest.raises(remit.RemitError, match="gets none"):
        async with governed(tmp_path, BANK_POLICY + everything):
            pass


def test_a_bad_forecast_does_not_let_a_lesser_role_stand_in_for_the_supervisor(tmp_path):
    intern = hold_when("context.forecast.success < 50", UNLESS.replace("supervisor", "intern"))
    control = prover_of(desk(tmp_path, f"permit {REFUNDS};{intern}").manifest()).control
    call = Example(tool="refund", args={"order_id": "A1", "cents": 1}, forecast=supposed(0, 9, 0))
    assert judged(call, control).roles == ("supervisor",)


def test_whatever_the_forecast_no_call_goes_that_would_not_go_without_one(tmp_path):
    rule = hold_when("context.forecast.success < 50 || context.forecast.entities > 3")
    plain, wary = (prover_of(desk(tmp_path, SMALL + it).manifest()) for it in ("", rule))
    dice, fates = Random(0), set()
    for _ in range(200):
        forecast = supposed(dice.randrange(101), dice.randrange(101), dice.randrange(6))
        call = Example(
            tool="refund",
            args={"order_id": "A1", "cents": dice.choice([1, 9_000])},
            approvals=dice.choice([(), ("supervisor",)]),
            forecast=dice.choice([None, forecast, forecast]),
        )
        fates.add(tuple(judged(call, it.control).effect for it in (plain, wary)))
    assert fates == {("go", "go"), ("go", "hold"), ("hold", "hold")}
    assert loosenings(plain, wary) == []


@pytest.mark.parametrize("after", ["", hold_when("context.forecast.success < 40")])
def test_the_prover_sees_that_to_weaken_a_rule_on_the_forecast_is_looser(tmp_path, after):
    old, new = (prover_of(desk(tmp_path, SMALL + it).manifest()) for it in (DOUBTFUL, after))
    [found] = loosenings(old, new)
    assert (found.finding, found.was) == ("looser", ("hold", "doubtful"))
    assert found.example.forecast.success < 50


def test_the_prover_knows_that_a_forecast_may_fail_to_come(tmp_path):
    idle = hold_when("context.forecast.success > 100")
    old, new = (prover_of(desk(tmp_path, SMALL + it).manifest()) for it in (idle, ""))
    [found] = loosenings(old, new)
    assert (found.was, found.example.forecast) == (("hold", "forecast-unknown"), None)


def test_no_promise_is_proved_on_the_strength_of_a_forecast(tmp_path):
    app = desk(tmp_path, f"@unattended permit {REFUNDS};{DOUBTFUL}")
    app.promise("none alone", of="refund", without="supervisor")
    [proof] = proofs(prover_of(app.manifest()))
    assert proof.finding == "broken" and proof.example.forecast.success >= 50
    app.promise("none doubtful", of=["refund"], never="context.forecast.success < 50")
    with pytest.raises(remit.RemitError, match="must hold whatever that is"):
        proofs(prover_of(app.manifest()))


@pytest.mark.parametrize("answer", ["approve", "reject"])
async def test_the_forecast_that_a_human_had_is_an_artifact_beside_their_answer(tmp_path, answer):
    async with governed(tmp_path) as it:
        await it.refund("earlier", 6_000, "approve")
        await it.client.human("sam").attach_outcome("earlier", "success", agent="support")
        held = await it.refund("t", 6_000)
        shown = it.trust.forecast(held.key)
        said = held.binding if answer == "approve" else "no"
        await getattr(it.client.human("sam"), answer)("t", held.key, said, forecast=shown)
        it.trust.catch_up()
        with it.trust.store() as store:
            graph = why(list(store.decisions("t")), held.key, it.client.vault)
    [node] = [node for node in graph.nodes if node.kind == "forecast"]
    assert (node.contents["success"], node.contents["precedents"]) == (shown.success, 1)
    assert [it.id for it in it.runtime.events("t", "ArtifactRecorded")] == [node.id]
    assert [e.relation for e in graph.edges if e.target == node.id] == ["human:sam was shown"]


async def test_the_forecast_that_a_human_cites_is_never_the_one_that_policy_reads(tmp_path):
    two = hold_when("context.forecast.success < 50", UNLESS.replace("superv", "2 of superv"))
    async with governed(tmp_path, BANK_POLICY + two) as it:
        held = await refund(it, "t", "A1")
        rosy = supposed(100, 100, 0)
        await it.client.human("sam").approve("t", held.key, held.binding, forecast=rosy)
        await it.runtime.advance()
        assert it.bank.amounts == []
