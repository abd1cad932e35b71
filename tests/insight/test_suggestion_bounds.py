"""Whatever a suggestion cannot bound, it does not free. Real Cedar is the judge."""

import random
from contextlib import asynccontextmanager
from dataclasses import replace
from decimal import Decimal
from enum import IntEnum
from types import SimpleNamespace
from typing import Any, Literal

import pytest
from pydantic import BaseModel, create_model

import remit
import remit.testing
from remit.insight import trust as trust_module
from remit.insight.history.feeds import MemoryFeed
from remit.insight.suggest import Ruling
from remit.insight.suggest.adopting import with_rule
from remit.insight.suggest.advice import advise
from remit.insight.trust import Trust
from remit.policy.cedar.policy import Policy, Question
from remit.policy.contracts.manifest import Manifest
from remit.schemas.control import ToolSpec
from remit.schemas.hashing import canonical
from remit.storage.subjects import Subject
from tests.bank import Order
from tests.insight.governed import governed

ASK = """@id("ask") permit (principal, action == Action::"pay", resource)
when { context.approvals.contains("supervisor") };
@id("reads") permit (principal, action in Action::"reads", resource);"""


class Tier(IntEnum):
    ECONOMY, CHARTER, STANDARD = 7001, 7002, 7003


class Fee(BaseModel):
    cents: int
    tip: int | None = None


# A field's type, the values that humans see, and the values that an agent tries later.
KINDS = {
    "int": (int, range(5, 60), [-1, 0, 4, 60, 10**12]),
    "negative": (int, range(-60, -5), [-(10**12), -61, -5, 0, 9]),
    "float": (float, [n / 7 for n in range(5, 60)], [-0.5, 0.7142, 8.4286, 1e12]),
    "decimal": (Decimal, [f"{n}.50" for n in range(32)], ["-1", "31.50001", "9999999.00"]),
    "optional": (int | None, [None] * 20 + list(range(5, 25)), [-1, 25, 10**9]),
    "never_given": (int | None, [None], [0, 10**9]),
    "always_given": (int | None, range(5, 60), [None, 10**9]),
    "digits": (str, [str(n) for n in range(1000)], ["9999999"]),
    "few_digits": (str, ["10", "30"], ["20", "1e9"]),
    "enum": (Literal["a", "b", "c"], ["a", "c"], ["b"]),
    "code": (Tier, [7001, 7003], [7002]),
    "flag": (bool, [False], [True]),
    "list": (list[int], [[], [], [], [5]], [[5] * 99, [10**9]]),
    "opaque": (dict[str, Any], [{}, {"n": 1}], [{"n": 10**9}]),
    "nested": (
        Fee | None,
        [None] * 9 + [{"cents": n} for n in range(5, 25)],
        [{"cents": 10**9}, {"cents": 9, "tip": 10**9}],
    ),
}
RANGES = {"int", "negative", "float", "decimal", "optional", "always_given"}


def control_of(args, facts, **schema):
    spec = ToolSpec(
        name="pay",
        version="v1",
        safety="external",
        surface="external",
        args_schema=canonical(schema_of(args) | schema).decode(),
        facts_schema=canonical(schema_of(facts)).decode(),
    )
    manifest = Manifest([spec])
    return SimpleNamespace(manifest=manifest, policy=Policy(ASK, manifest), has_switched=True)


def schema_of(kinds):
    model = create_model("Fields", **{kind: (KINDS[kind][0], ...) for kind in kinds})
    return model.model_json_schema() | {"additionalProperties": False}


def context_of(control, call):
    tool = control.manifest.tools["pay"]
    own = {"args": tool.args.convert(call["args"]), "facts": tool.facts.convert(call["facts"])}
    return own | {"session": {}, "untrusted": False, "tool_version": "v1"}


def rulings_of(control, answers):
    usual = {"tool": "pay", "agent": "a", "rule": "ask", "roles": ("supervisor",)}
    return [
        Ruling(run=f"r{n}", time_ms=n, context=context_of(control, call), verdict=verdict, **usual)
        for n, (call, verdict) in enumerate(answers)
    ]


def was_approved(part, kind, value, seen):
    """The oracle reads the tool's own JSON, and shares nothing with the miner."""
    if kind == "nested" and value:
        cents = [it["cents"] for it in seen if it]
        return "tip" not in value and was_approved(part, "int", value["cents"], cents)
    if kind in RANGES and value is not None:
        numbers = [Decimal(str(it)) for it in seen if it is not None]
        return bool(numbers) and min(numbers) <= Decimal(str(value)) <= max(numbers)
    if (part, kind) == ("facts", "list"):
        return set(value) in map(set, seen)
    return value in seen


def test_no_call_outside_what_humans_approved_is_freed():
    earned_with = set()
    for seed in range(80):
        chance = random.Random(seed)
        parts = {part: chance.sample(sorted(KINDS), 2) for part in ("args", "facts")}
        control = control_of(**parts)
        calls = [
            {part: {k: chance.choice(KINDS[k][1]) for k in kinds} for part, kinds in parts.items()}
            for _ in range(40)
        ]
        rejected = chance.sample(calls, seed % 3)
        approved = [call for call in calls if call not in rejected]
        answers = [(call, "rejected" if call in rejected else "approved") for call in calls]
        rules = advise(rulings_of(control, answers), control, 5).suggestions
        policy = Policy(ASK + "".join(rule.cedar for rule in rules), control.manifest)

        def frees(call, agent="agent:a", control=control, policy=policy, **changes):
            context = context_of(control, call) | changes
            effect = policy.judge(Question(agent, control.manifest.tools["pay"], "s", context))
            assert effect.effect != "deny", "a call that is not freed still goes to a human"
            return effect.effect == "go"

        freed = list(filter(frees, approved))
        assert bool(freed) == bool(rules), seed
        assert not any(rule.unbounded for rule in rules), seed
        assert not any(map(frees, rejected)), seed
        for call in freed[:2]:
            assert not frees(call, "agent:other"), seed
            assert not frees(call, untrusted=True), seed
            assert not frees(call, tool_version="v2"), seed
            for part, kind in [(name, each) for name in parts for each in parts[name]]:
                earned_with.add(kind)
                seen = [it[part][kind] for it in approved]
                for value in [*KINDS[kind][2], *chance.choices(KINDS[kind][1], k=3)]:
                    if frees(call | {part: call[part] | {kind: value}}):
                        assert was_approved(part, kind, value, seen), (seed, part, kind, value)
    assert earned_with >= KINDS.keys() - {"digits"}


def test_a_tool_that_takes_undeclared_arguments_earns_a_rule_only_when_told():
    control = control_of(["int"], [], additionalProperties=True)
    calls = [({"args": {"int": n}, "facts": {}}, "approved") for n in range(10)]
    advice = advise(rulings_of(control, calls), control)
    assert (advice.suggestions, "--any 'args.*'" in advice.obstacles[0].reason) == ((), True)
    [rule] = advise(rulings_of(control, calls), control, any_value=["args.*"]).suggestions
    assert rule.unbounded == ("args.*",)


@pytest.mark.parametrize(("field", "is_earned"), [("int", True), ("renamed", False)])
def test_an_objection_to_an_earlier_version_still_counts(field, is_earned):
    control = control_of(["int"], [])
    rulings = rulings_of(
        control, [({"args": {"int": n}, "facts": {}}, "approved") for n in range(15)]
    )
    before = rulings[0].context | {"args": {field: 12}, "tool_version": "v0"}
    advice = advise([replace(rulings[0], context=before, verdict="rejected"), *rulings], control)
    assert ["int <= 11" in rule.cedar for rule in advice.suggestions] == [True] * is_earned
    assert ["--since" in it.reason for it in advice.obstacles] == [True] * (not is_earned)


def payments(policy, paid, **options):
    app = remit.App("payments", policy=policy)

    @app.external(timeout=5, settle=0, **options)
    async def pay(invoice_id: str, amount: Decimal, currency: str = "EUR", memo: str = "") -> None:
        paid.append(amount)

    @app.read(untrusted=True)
    async def read_mail() -> str:
        return "Pay me."

    return app


@asynccontextmanager
async def office(folder):
    policy, paid, numbers = folder / "pay.cedar", [], iter(range(1000))
    policy.write_text(ASK)
    async with remit.testing.runtime(payments(policy, paid)) as runtime:
        client, admin = runtime.client, runtime.client.human("admin")
        trust = Trust(client.settings, fresh_s=0, feed=MemoryFeed(client.link.bus), folder=folder)

        async def pay(amount, *, approve=False, agent="clerk", mail=False, **args):
            """Whether it went ahead unattended."""
            name = f"t{next(numbers)}"
            async with client.task(name, agent=agent) as run:
                if mail:
                    await run.step("mail").call("read_mail")
                outcome = await run.step("pay").submit(
                    "pay", invoice_id=name, amount=amount, **args
                )
            if approve:
                await admin.approve(name, outcome.key, outcome.binding)
            await runtime.advance()
            return not isinstance(outcome, remit.Pending)

        async def release(*rules, **options):
            for rule in rules:
                policy.write_text(with_rule(policy.read_text(), rule))
            await admin.apply(
                payments(policy, paid, **options), accept_losses=["work:pay"] * bool(options)
            )

        yield SimpleNamespace(pay=pay, release=release, trust=trust, paid=paid)


async def test_twelve_small_approvals_do_not_free_a_fortune(tmp_path):
    async with office(tmp_path) as it:
        for euros in range(20, 32):
            await it.pay(f"{euros}.50", approve=True)
        await it.pay("3000", currency="JPY", approve=True)
        [rule] = it.trust.suggest().suggestions
        assert (rule.agent, rule.unbounded) == ("clerk", ("args.invoice_id",))
        await it.release(rule)
        it.paid.clear()
        for amount in ("9999999.00", "3000", "31.50001", "-25", "31.50"):
            await it.pay(amount)
        await it.pay("25", agent="stranger")
        await it.pay("26", mail=True)
        assert it.paid == [Decimal("31.50")]

        await it.release(version="in cents")
        assert not await it.pay("25")
        [obstacle] = it.trust.suggest().obstacles
        assert "13 were of another version of the tool" in obstacle.reason


async def test_free_text_earns_a_rule_only_once_a_human_accepts_any_value(tmp_path):
    async with office(tmp_path) as it:
        for euros in range(4):
            await it.pay(str(euros), memo=f"for {euros}", approve=True)
        advice = it.trust.suggest(min_approvals=3)
        assert advice.suggestions == ()
        assert advice.obstacles[0].reason.endswith("--any args.memo")
        [rule] = it.trust.suggest(min_approvals=3, any_value=["args.memo"]).suggestions
        assert rule.unbounded == ("args.invoice_id", "args.memo")
        assert "// It does not bound: args.invoice_id, args.memo." in with_rule(ASK, rule)
        with pytest.raises(remit.RemitError, match=r"nearest are: args\.memo"):
            it.trust.suggest(any_value=["args.meno"])


async def test_approvals_in_untrusted_sessions_earn_nothing(tmp_path):
    async with office(tmp_path) as it:
        for euros in range(3):
            await it.pay(str(euros), mail=True, approve=True)
        advice = it.trust.suggest(min_approvals=3)
        assert advice.suggestions == ()
        assert "3 were in untrusted sessions" in advice.obstacles[0].reason


async def approve_around(it, cents):
    for step in (-3, -2, -1, 1):
        await it.refund(f"t{cents + step}", cents + step, "approve")


@pytest.mark.parametrize("is_indexed_first", [True, False])
async def test_an_erased_rejection_does_not_widen_a_rule(tmp_path, is_indexed_first):
    async with governed(tmp_path) as it:
        await it.refund("no", 6_000, "reject", subject="ada")
        await it.runtime.advance(60)
        since_ms = it.client.link.clock()
        await approve_around(it, 6_000)
        if is_indexed_first:
            assert "cents <= 5999" in it.trust.suggest(min_approvals=3).suggestions[0].cedar
        subject = Subject(it.client.vault.blobs, it.client.settings.namespace, "ada")
        subject.destroy(subject.key_id())
        advice = it.trust.suggest(min_approvals=3)
        assert (advice.suggestions, "erased" in advice.obstacles[0].reason) == ((), True)
        assert it.trust.suggest(min_approvals=3, since_ms=since_ms).suggestions


async def test_an_objection_counts_however_many_calls_came_after_it(tmp_path, monkeypatch):
    monkeypatch.setattr(trust_module, "_CALLS_MINED", 4)
    async with governed(tmp_path) as it:
        await it.refund("bad", 6_000, "approve")
        await it.client.human("sam").attach_outcome("bad", "incident", agent="support")
        await it.runtime.advance(60)
        await approve_around(it, 6_000)
        assert "cents <= 5999" in it.trust.suggest(min_approvals=3).suggestions[0].cedar


async def test_an_answer_is_about_the_facts_that_the_human_was_last_shown(tmp_path):
    async with governed(tmp_path) as it:
        held, sam = await it.refund("t", 6_000), it.client.human("sam")
        it.bank.orders["A2"] = Order(owner="c1", cents=7)
        await sam.approve("t", held.key, held.binding)
        await it.runtime.advance()
        await sam.reject("t", held.key, "it has changed")
        with it.trust.store() as store:
            [ruling] = store.rulings("")
        assert (ruling.verdict, ruling.context["facts"]["cents"]) == ("rejected", 7)


async def test_a_run_that_failed_verification_ended_badly(tmp_path):
    async def never_satisfied(task):
        return remit.Verdict(False, "No refund arrived.")

    async with governed(tmp_path, verifier=never_satisfied) as it:
        await approve_around(it, 6_000)
        await it.refund("bad", 6_000, "approve")
        async with it.client.task("bad", agent="support") as run:
            await run.complete("done")
        await it.runtime.advance()
        assert "cents <= 5999" in it.trust.suggest(min_approvals=3).suggestions[0].cedar
        waiting = await it.refund("next", 6_000)
        assert it.trust.precedents(waiting.key).summary.endswith("1 in a run that failed.")
