import re
import subprocess
import sys
from datetime import date
from typing import Literal

import pytest

import remit
import remit.testing
from remit.apps.prove.exposure import exposures
from remit.apps.prove.prover import Prover
from remit.apps.prove.report import compared
from remit.apps.prove.wording import loosening_of
from remit.insight.suggest.exposure import exposure_of_suggestions
from remit.insight.suggest.suggestions import Suggestion
from remit.policy.cedar.policy import Policy
from remit.policy.contracts.manifest import Manifest
from tests.cluster import ROOT
from tests.prove.support import SMALL, SUPERVISED, alone_when, desk, forbid_when, prover_of

LOOSER = SMALL.replace("5000", "5001")
SAYS = "No refund above 5,000 without a supervisor"


def promising(folder, policy=SMALL, **options):
    app = desk(folder, policy, **options)
    app.promise(SAYS, of="refund", never="context.args.cents > 5000", without="supervisor")
    return app


async def test_a_policy_that_breaks_a_promise_is_neither_applied_nor_staged(tmp_path):
    async with remit.testing.runtime(promising(tmp_path)) as runtime:
        admin, governor = runtime.client.human("admin"), runtime.client.governor
        before = await governor.control()
        with pytest.raises(remit.PromiseNotKept, match=r"Rule small lets this go: .*cents=5001"):
            await admin.apply(promising(tmp_path, LOOSER))
        with pytest.raises(remit.PromiseNotKept, match=SAYS):
            await admin.stage(LOOSER)
        assert await governor.control() == before
        await admin.stage(SMALL.replace("5000", "4000"), percent=50)


async def test_no_candidate_or_rollback_gets_round_a_promise_that_was_made_later(tmp_path):
    async with remit.testing.runtime(desk(tmp_path, LOOSER)) as runtime:
        admin, governor = runtime.client.human("admin"), runtime.client.governor
        await admin.stage(SMALL)
        await admin.promote((await governor.control()).rollout.candidate.version)
        await admin.stage(LOOSER)
        with pytest.raises(remit.PromiseNotKept, match="remit rollout back"):
            await admin.apply(promising(tmp_path))
        await admin.roll_back()
        await admin.apply(promising(tmp_path))
        with pytest.raises(remit.PromiseNotKept):
            await admin.roll_back()


async def test_with_no_solver_nothing_is_applied_but_a_candidate_can_go(tmp_path, monkeypatch):
    async with remit.testing.runtime(promising(tmp_path)) as runtime:
        admin = runtime.client.human("admin")
        await admin.stage(SUPERVISED)
        monkeypatch.setitem(sys.modules, "z3", None)
        await admin.halt()
        await admin.roll_back()
        with pytest.raises(remit.RemitError, match=r"pip install 'remit\[prove\]'"):
            await admin.apply(promising(tmp_path, SUPERVISED))


def test_an_app_with_no_promise_imports_no_solver(tmp_path):
    script = f"""
import asyncio, pathlib, sys, remit.testing
import remit.cli.plan, remit.cli.suggest, remit.console.service
from tests.prove.support import SUPERVISED, desk
async def main():
    async with remit.testing.runtime(desk(pathlib.Path({str(tmp_path)!r}))) as runtime:
        await runtime.client.human("admin").stage(SUPERVISED)
asyncio.run(main())
assert "z3" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


DAILY = {"limits": [remit.Limit("daily", 9000, sum="cents", per="day")]}
TWO = 'context.approvals.contains("2 of supervisor")'
TRUSTED = SMALL + forbid_when("context.untrusted")


@pytest.mark.parametrize(
    ("policy", "options", "promise", "finding"),
    [
        (TRUSTED, {}, {"of": "external_writes", "never": "context.untrusted"}, "proved"),
        (SMALL, {}, {"of": "external_writes", "never": "context.untrusted"}, "broken"),
        (SUPERVISED, {}, {"without": "supervisor"}, "proved"),
        (SUPERVISED, {}, {"without": ["supervisor", "finance"]}, "broken"),
        (SUPERVISED.replace('"sup', '"3 of sup'), {}, {"without": "2 of supervisor"}, "proved"),
        (SMALL, {}, {"never": "context.args.cents * 5000 == 1"}, "broken"),  # it overflows
        (alone_when('ip("::1").isLoopback()'), {}, {"without": "lead"}, "not proved"),
        (SMALL + "@wait" + forbid_when(TWO), {}, {"never": TWO}, "not proved"),
        (SMALL, DAILY, {"daily": 9000, "sum": "cents"}, "proved"),
        (SMALL, DAILY, {"daily": 8999, "sum": "cents"}, "not proved"),
        (SMALL, DAILY, {"daily": 9000}, "broken"),  # calls of 0 cents
        (SMALL, {}, {"daily": 9000, "sum": "cents"}, "broken"),
    ],
)
def test_each_promise_is_proved_broken_or_not_proved(tmp_path, policy, options, promise, finding):
    app = desk(tmp_path, policy, **options)
    app.promise("it", **{"of": "refund"} | promise)
    report = remit.prove(app)
    [proof] = report.promises
    assert (proof.finding, bool(proof.example)) == (finding, finding == "broken")
    if finding != "proved":
        with pytest.raises(remit.PromiseNotKept):
            report.require_kept()


@pytest.mark.parametrize(
    ("promise", "complaint"),
    [
        ({"of": "refnud", "never": "true"}, "is of refnud. Name one of: .*refund"),
        ({"of": "reads", "never": "true"}, "is of reads"),
        ({"of": "refund"}, "needs never= or without="),
        ({"of": "refund", "never": "context.args.cnets > 1"}, "does not fit the tools.*cnets"),
        ({"of": "refund", "never": "1 +"}, "does not fit the tools"),
        (
            {"of": "refund", "never": "false }; permit (principal, action, resource) when { true"},
            "one",
        ),
        ({"of": "writes", "daily": 1}, "is of one tool"),
        ({"of": "refund", "daily": 1, "sum": "cnets"}, "has no cnets"),
    ],
)
def test_a_mistyped_promise_is_an_error_and_never_kept(tmp_path, promise, complaint):
    app = desk(tmp_path)
    app.promise("it", **promise)
    with pytest.raises(remit.RemitError, match=complaint):
        remit.prove(app)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ({}, {"policy": SMALL.replace("<= 5000", "< 5001")}, []),
        ({}, {"policy": SMALL.replace("5000", "4000")}, []),
        ({}, {"policy": LOOSER}, ["is held by large today: refund(", "cents=5001"]),
        ({"policy": TRUSTED}, {}, ["is denied by no today", "after untrusted content"]),
        (DAILY, {}, ["Rule", "today"]),
        ({}, {"kind": Literal[1]}, ["Not proved for refund"]),
    ],
)
def test_a_change_is_shown_to_let_nothing_more_go_or_with_a_call(tmp_path, before, after, expected):
    control = prover_of(desk(tmp_path, **before).manifest()).control
    said = " ".join(
        map(loosening_of, compared(control, desk(tmp_path, **after).manifest()).loosenings)
    )
    assert bool(said) == bool(expected) and all(part in said for part in expected)


def test_a_suggested_rules_exposure_is_its_own_within_the_forbids_in_force(tmp_path):
    control = prover_of(
        desk(tmp_path, SMALL + forbid_when("context.args.cents > 70")).manifest()
    ).control
    cedar = alone_when('principal == Agent::"a" && context.args.cents <= 80', "earned")
    rule = Suggestion(
        "earned", "everyone", None, None, "refund", "large", (), cedar, None, agent="a"
    )
    exposure = exposure_of_suggestions(control, [rule])["earned"]
    assert (exposure.rules, exposure.amounts[0].call.most) == (("earned",), 70)


def test_a_rule_that_is_read_with_the_first_releases_types_is_not_proved(tmp_path):
    policy = alone_when('action == Action::"refund" && context.args.cents == "2027-01-01"')
    applied = desk(tmp_path, policy, date).manifest()
    manifest = Manifest.of(applied)
    [row] = exposures(
        Prover(applied, manifest, Policy(applied.policy, manifest, is_inherited=True))
    )
    assert row.alone == "not proved" and "0.1.0" in row.why


def test_the_manuals_promises_and_its_test_hold_of_a_capped_app(tmp_path):
    limit = remit.Limit("daily", 100_000, sum="cents", per="day")
    names = {"remit": remit, "app": desk(tmp_path, TRUSTED, limits=[limit])}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs/proofs.md").read_text(), re.S):
        exec(block, names)
    assert len(names["app"].promises) == 3
    names["test_the_agent_cannot_pay_much_alone"]()
