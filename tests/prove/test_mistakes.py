"""The examples keep their promises, and each mistake that is planted in them is caught."""

from functools import cache

import pytest
from msgspec.structs import replace

import remit
from examples.payables.promises import app as payables
from remit.apps.prove.mistakes import mistakes
from remit.apps.prove.promises import proofs
from remit.apps.prove.replay import judged
from remit.shop.promises import app as shop
from tests.prove.support import SMALL, alone_when, desk, forbid_when, prover_of

manifest_of = cache(lambda app: app.manifest())
WRITES = 'permit (principal, action in Action::"writes", resource)'
PAY = '(principal, action == Action::"pay", resource)'

# The text, what it becomes, and the words of the promise or the kind of mistake that catches it.
IN_THE_SHOP = [
    ("<= 50000", "<= 500000", "above $500"),
    ("<= 50000", "<= 50001", "above $500"),
    ("<= 50000", ">= 50000", "above $500"),
    ("<= 50000", '<= 50000 || context.user == "ceo"', "above $500"),
    ('contains("supervisor")', 'contains("supervisr")', "above $500"),
    ("when { context.approvals", "unless { context.approvals", "above $500"),
    ('action in Action::"reads"', "action", "above $500"),
    ("owner != context", "owner == context", "one customer"),
    ("context.facts has owner &&", "context.facts has owner && !context.edited &&", "one customer"),
    ("unless { context.session has customer }", "when { false }", "one customer"),
    ("orders_seen", "orders_fresh", "unseen"),
    ("contains(context.args.order_id)", "isEmpty() == false", "unseen"),
    ('in Action::"order_writes"', '== Action::"cancel_pending_order"', "unseen"),
    (
        '@id("look-first")',
        f'{WRITES} when {{ context.facts.refund_cents < 9 }}; @id("l")',
        "shadowed",
    ),
]
IN_PAYABLES = [
    ('lessThan(decimal("1000.00"))', 'lessThanOrEqual(decimal("1000.00"))', "1,000 or more"),
    ('decimal("10000.00")) &&', 'decimal("10000.00")) ||', "1,000 or more"),
    ('"10000.00"', '"100000.00"', "two managers"),
    ('"2 of manager"', '"manager"', "two managers"),
    (
        'action == Action::"mail_remittance", resource);',
        "action, resource);",
        "bank details change",
    ),
    ("amount != context.facts.owed", "amount.greaterThan(context.facts.owed)", "bill"),
    ('["sat", "sun"]', '["sat"]', "business hours"),
    (">= 17", "> 17", "business hours"),
    ("< 9 ||", "< 9 &&", "business hours"),
    ('duration("48h")', 'duration("48m")', "48 hours"),
    ("context.now < context.past", "context.now > context.past", "48 hours"),
    ("count > context.past", "count >= context.past", "remittance"),
    ('@id("as-billed")', f'forbid {PAY} when {{ context.local.hour == 3 }}; @id("b")', "shadowed"),
]


@pytest.mark.parametrize("app", [shop, payables], ids=lambda it: it.name)
def test_the_example_keeps_its_promises_and_has_no_mistake(app):
    report = remit.prove(app)
    assert {it.finding for it in report.promises} == {"proved"} and len(report.promises) >= 3
    assert report.mistakes == []
    assert {it.alone for it in report.exposure} <= {"yes", "never"}


@pytest.mark.parametrize(
    ("app", "text", "mistaken", "catcher"),
    [*((shop, *it) for it in IN_THE_SHOP), *((payables, *it) for it in IN_PAYABLES)],
    ids=lambda it: getattr(it, "name", None),
)
def test_a_planted_mistake_is_caught_with_a_call(app, text, mistaken, catcher):
    applied = manifest_of(app)
    assert text in applied.policy
    prover = prover_of(replace(applied, policy=applied.policy.replace(text, mistaken, 1)))
    if catcher == "shadowed":
        assert [(it.kind, bool(it.example)) for it in mistakes(prover)] == [(catcher, True)]
        return
    [proof] = (it for it in proofs(prover) if catcher in it.promise)
    assert proof.finding == "broken"
    assert judged(proof.example, prover.control).effect == "go"
    assert judged(proof.example, prover_of(applied).control).effect != "go"


OPTIONAL = alone_when("true") + forbid_when("context.args has cents && context.args.cents > 9")
POSITIVE = SMALL + forbid_when("context.args.cents < 0")


@pytest.mark.parametrize(
    ("policy", "kind", "expected"),
    [
        (POSITIVE, int, []),
        (SMALL, int, [("negative amount", "small")]),
        (OPTIONAL, int | None, [("omitted field", "no"), ("negative amount", "small")]),
        (POSITIVE + alone_when("context.args.cents < 9", "tiny"), int, [("shadowed", "tiny")]),
        (
            POSITIVE + alone_when("context.local.hour > 23", "late"),
            int,
            [("never matches", "late")],
        ),
        (alone_when('ip("::1").isLoopback()'), int, [("not checked", "small")]),
    ],
)
def test_a_likely_mistake_names_its_rule(tmp_path, policy, kind, expected):
    found = remit.prove(desk(tmp_path, policy, kind)).mistakes
    assert [(it.kind, it.rule) for it in found] == expected
    for it in found:
        if it.kind == "omitted field":
            assert it.example.args["cents"] is None
        if it.kind == "negative amount":
            assert it.example.args["cents"] < 0
