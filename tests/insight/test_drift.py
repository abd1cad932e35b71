import random
from dataclasses import replace

import numpy as np
import pytest

from remit.insight.drift import compare_cohorts, compare_runs
from remit.insight.drift.pair import AlignedStep, Change
from remit.insight.drift.significance import holm, permutation_p
from remit.insight.runs import Run, Step, digest
from tests.insight.samples import EMAIL, LOOK, REFUND, recorded, runs


def run(*steps, **fields):
    return Run("r", steps=steps, **fields)


def significant(drift):
    return [finding.measure for finding in drift.findings if finding.significant]


def test_a_skipped_step_is_the_first_divergence_and_the_rest_still_line_up():
    drift = compare_runs(run(LOOK, REFUND, EMAIL), run(REFUND, EMAIL))
    assert drift.first_divergence == AlignedStep(
        "get_order", 0, None, (Change("tool", "get_order", None),)
    )
    assert [(s.a, s.b, s.changes) for s in drift.steps[1:]] == [(1, 0, ()), (2, 1, ())]


def test_the_divergence_says_what_changed_there():
    other = replace(REFUND, arguments={"order_id": "A1", "cents": 9}, status="denied")
    assert compare_runs(run(LOOK, REFUND), run(LOOK, other)).first_divergence.changes == (
        Change("arguments.cents", 4200, 9),
        Change("status", "ok", "denied"),
    )


def test_calls_of_one_tool_pair_by_their_arguments():
    drift = compare_runs(run(Step("get_order", {"order_id": "B2"}), LOOK), run(LOOK))
    assert [(step.a, step.b) for step in drift.steps] == [(0, None), (1, 0)]


def test_a_new_label_or_an_erased_result_is_not_drift():
    erased = replace(LOOK, result=None, result_digest=digest(LOOK.result))
    drift = compare_runs(run(LOOK, labels={"policy": "1"}), run(erased, labels={"policy": "2"}))
    assert not drift.drifted
    assert drift.changes == (Change("labels.policy", "1", "2"),)


def test_a_run_with_no_calls_can_be_compared():
    assert compare_runs(run(), run(LOOK)).drifted
    assert compare_runs(run(LOOK), run()).drifted
    assert not compare_runs(run(), run()).drifted


@pytest.mark.parametrize(
    ("measure", "step", "fields"),
    [
        ("evidence", {"evidence": ("faq",)}, {}),
        ("redaction", {"redactions": ("card",)}, {}),
        ("confidence", {"confidence": 0.4}, {}),
        ("actions", {"tool": "credit"}, {}),
        ("refusals", {"status": "denied"}, {}),
        ("policy", {}, {"labels": {"policy": "2"}}),
        ("cost", {}, {"cost": 2.0}),
        ("outcome", {}, {"outcome": "rollback"}),
    ],
)
def test_cohorts_differ_on_the_measure_that_changed_and_no_other(measure, step, fields):
    usual, refund = {"cost": 1.0, "outcome": "success"}, replace(REFUND, confidence=0.9)
    a = runs("a", 12, refund, **usual)
    drift = compare_cohorts(a, runs("b", 12, replace(refund, **step), **usual | fields))
    assert significant(drift) == [measure]
    assert all(difference.runs for difference in drift.findings[0].differences)


def test_two_runs_a_side_prove_nothing():
    assert not compare_cohorts(runs("a", 2, LOOK), runs("b", 2, REFUND)).drifted


def test_the_p_value_matches_the_exact_one():
    in_a = np.arange(6) < 3
    p_value = permutation_p(in_a[:, None].astype(float), in_a, np.zeros(6, dtype=int), seed=0)
    assert p_value == pytest.approx(2 / 20, abs=0.02)


def test_each_further_test_raises_the_bar():
    assert holm({"a": 0.01, "b": 0.04, "c": 0.03}) == {"a": 0.03, "c": 0.06, "b": 0.06}


def test_random_halves_rarely_raise_an_alarm_and_order_is_immaterial():
    chance = random.Random(0)
    cohort = [
        Run(
            str(n),
            steps=tuple(chance.choices([LOOK, REFUND, EMAIL], k=n % 5)),
            cost=chance.random(),
        )
        for n in range(30)
    ]
    halves = [chance.sample(cohort, 30) for _ in range(100)]
    assert sum(compare_cohorts(h[:15], h[15:]).drifted for h in halves) <= 9
    a, b = cohort[:15], cohort[15:]
    assert compare_cohorts(a, b) == compare_cohorts(a[::-1], b[::-1])


def test_an_empty_cohort_is_refused():
    with pytest.raises(ValueError, match="a cohort is empty"):
        compare_cohorts([], runs("b", 3))


def test_two_recorded_models_are_told_apart_without_their_outcomes():
    every = [replace(run, outcome="unknown") for run in recorded("agentdojo_*")]
    a, b = (
        [run for run in every if run.labels["model"].startswith(model)]
        for model in ("gpt-3.5-turbo", "claude-3-7-sonnet")
    )
    assert significant(compare_cohorts(a, b)) == ["evidence", "actions"]


@pytest.mark.parametrize(
    ("count", "drifted", "too_few"), [(1, False, True), (3, False, True), (4, True, False)]
)
def test_cohorts_too_small_for_any_difference_to_show_are_said_to_be(count, drifted, too_few):
    drift = compare_cohorts(runs("a", count, REFUND), runs("b", count, EMAIL))
    assert (drift.drifted, drift.too_few) == (drifted, too_few)


def test_runs_on_a_goal_that_the_other_cohort_lacks_are_counted():
    stray = Run("stray", goal="Something else")
    drift = compare_cohorts([*runs("a", 9, LOOK), stray], runs("b", 9, LOOK))
    assert (len(drift.a), drift.left_out, drift.too_few) == (9, 1, False)
