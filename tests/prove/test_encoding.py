"""The encoding against real Cedar, in the real kernel. `make differential` runs it for longer."""

import os
from collections import Counter
from datetime import datetime
from decimal import Decimal
from fractions import Fraction
from random import Random

from remit.apps.prove.extensions import milliseconds
from remit.apps.prove.promises import proofs
from remit.apps.prove.replay import Replay, judged
from remit.apps.prove.terms import FALSE, TRUE, all_of, literal, negated, same
from remit.apps.prove.values import Record, Scalar, Set, listed
from remit.policy.cedar.dates import as_datetimes
from remit.policy.cedar.policy import Policy
from remit.policy.cedar.roles import counted
from remit.schemas.control import Promise
from tests.prove import generated

SEEDS = int(os.environ.get("REMIT_PROVE_SEEDS", 60))
CALLS = 10


def pinned(call, unknown, value):
    """That the unknown is this value, as the kernel shows it to Cedar."""
    if isinstance(unknown, Record):
        return all_of(
            *(
                all_of(it.present, pinned(call, it.value, value[name]))
                if name in value
                else negated(it.present)
                for name, it in list(unknown.read.items())
            )
        )
    if isinstance(unknown, Set):
        items = (Scalar(unknown.kind, literal(it)) for it in value)
        return call.sets.equal(unknown, listed(*items))
    if isinstance(value, dict) and "json" in value:
        is_huge = unknown.kind == "Long"
        return same(unknown.term, str(10**30)) if is_huge else unknown.odd
    if isinstance(value, dict):
        text, is_decimal = value["__extn"]["arg"], unknown.kind == "decimal"
        value = (
            Fraction(Decimal(text)) if is_decimal else milliseconds(datetime.fromisoformat(text))
        )
    return all_of(negated(unknown.odd), same(unknown.term, literal(value)))


def as_formula(case, example):
    question, call = Replay(example, case.control).question(), case.call
    reached = [
        it for it in generated.ROLES if example.approvals.count(counted(it)[0]) >= counted(it)[1]
    ]
    context = as_datetimes(question.context) | {"approvals": [*example.approvals, *reached]}
    return all_of(
        pinned(call, call.context, context),
        pinned(call, call.approvals, context["approvals"]),
        same(call.principal.term, literal(example.actor.removeprefix("agent:"))),
        same(call.variables["resource"].term, literal(example.session)),
    )


def is_judgeable(case, example):
    """A negative cost or amount is denied before Cedar is shown anything."""
    spec = case.call.tool.spec
    return example.args["cents"] >= 0 or not (spec.cost or spec.past)


def test_the_encoding_and_the_kernel_agree_on_every_generated_policy_and_call():
    seen = Counter()
    for seed in range(SEEDS):
        random = Random(seed)
        prover = generated.prover_for(random, source := generated.policy(random))
        case = prover.case(prover.manifest.tools["pay"])
        judging, problem = case.judging, case.call.problem
        for example in (generated.call(random) for _ in range(CALLS)):
            if not is_judgeable(case, example):
                assert not problem.is_possible(
                    all_of(judging.goes, f"(< {case.call.count_of('cents')} 0)")
                )
                continue
            real, this = judged(example, prover.control), as_formula(case, example)
            where = f"seed {seed}\n{source}\n{example}\n{real}"
            agrees = same(judging.goes, TRUE if real.effect == "go" else FALSE)
            if real.rule == "evaluation-error" and "approvals" not in source:  # or it may be later
                agrees = all_of(agrees, judging.fails)
            assert problem.is_possible(this), where
            assert not problem.is_possible(all_of(this, negated(agrees))), where
            seen["overflow" if "overflow" in real.reason else real.rule[:10]] += 1
            seen[real.effect] += 1
    for outcome in ("go", "hold", "deny", "overflow", "evaluation"):
        assert seen[outcome] >= SEEDS // 20, seen
    print({it: seen[it] for it in ("go", "hold", "deny", "overflow", "evaluation")})


def test_no_random_call_breaks_a_proved_promise_and_each_breach_is_real():
    seen = Counter()
    for seed in range(SEEDS // 2):
        random = Random(seed)
        never, other = (generated.expression(random, depth=2) for _ in range(2))
        guard = random.choice([never, f"{never} || {other}", f"{never} && {other}", other])
        source = (
            generated.policy(random) + f"forbid (principal, action, resource) when {{{guard}}};"
        )
        source += "// past" * ("past" in never)
        prover = generated.prover_for(random, source, (Promise("it", ("pay",), never),))
        [proof] = proofs(prover)
        seen[proof.finding] += 1
        everyone = "(principal, action, resource)"
        oracle = f"@unattended permit {everyone}; forbid {everyone} when {{ {never} }};"
        oracle = Policy(oracle, prover.manifest)

        def breaks(example, control=prover.control, oracle=oracle):
            goes = judged(example, control).effect == "go"
            return goes and oracle.judge(Replay(example, control).question()).effect == "deny"

        if proof.finding == "proved":
            assert not any(breaks(generated.call(random)) for _ in range(30)), seed
        assert proof.finding != "broken" or breaks(proof.example), seed
    print(dict(seen))
    assert seen["proved"] > SEEDS // 8 and seen["broken"] > SEEDS // 20, seen
    assert seen["not proved"] <= SEEDS // 50, seen
