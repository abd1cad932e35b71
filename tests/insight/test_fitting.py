"""Made-up histories, in each of which something else decides success."""

import random
from dataclasses import replace

import pytest

from remit.insight.precedents import Index, predict, success_estimate
from remit.insight.runs import Run, Step


def ticket(number, looks, outcome="unknown"):
    steps = [Step("get_order", {"order_id": f"A{number}-{n}"}, f"{number}") for n in range(looks)]
    steps.append(Step("refund", {"order_id": f"A{number}-0"}, f"done {number}", writes=True))
    return Run(f"t{number}.", goal=f"refund ticket {number}", steps=tuple(steps), outcome=outcome)


def history(succeeds, count=80, seed=0):
    dice = random.Random(seed)
    looks = [dice.randint(1, 6) for _ in range(count)]
    return [
        ticket(n, it, "success" if succeeds(it, dice) else "failure") for n, it in enumerate(looks)
    ]


def indexed(runs, path=None):
    index = Index(path)
    index.add(runs)
    return index


def test_each_history_fits_its_own_weights_and_is_told_its_score():
    with indexed(history(lambda looks, _: looks > 3)) as thorough:
        short, long = (predict(thorough, ticket(999, looks)) for looks in (1, 6))
    assert short.success < 0.15 < 0.85 < long.success
    assert long.score.runs == 80 and long.score.auc > 0.95
    assert long.score.brier < long.score.base_brier / 3
    with indexed(history(lambda looks, _: looks <= 3)) as brisk:
        assert predict(brisk, ticket(999, 6)).success < 0.15


def test_where_outcomes_are_luck_the_score_says_so():
    scores = []
    for seed in range(4):
        with indexed(history(lambda _, dice: dice.random() < 0.6, seed=seed)) as index:
            scores.append(predict(index, ticket(999, 3)).score)
    assert sum(it.auc for it in scores) / 4 < 0.6
    assert sum(it.brier - it.base_brier for it in scores) / 4 > -0.01
    assert "no better than guessing" in str(max(scores, key=lambda it: it.brier - it.base_brier))


def test_a_history_with_too_few_failures_gives_a_chance_and_no_score():
    with indexed([ticket(n, 2, "failure" if n < 9 else "success") for n in range(60)]) as index:
        prediction = predict(index, ticket(999, 2))
    assert prediction.success > 0.5 and prediction.score is None


def test_a_call_that_waits_is_scored_on_runs_cut_short_at_a_write():
    """Only the last call tells, and a forecast for a write is made before it."""
    ends = {"success": Step("thank", writes=False), "failure": Step("apologise", writes=False)}
    luck = history(lambda _, dice: dice.random() < 0.5)
    with indexed(replace(it, steps=(*it.steps, ends[it.outcome])) for it in luck) as index:
        new = ticket(999, 2)
        assert predict(index, replace(new, steps=(*new.steps, ends["success"]))).score.auc > 0.95
        assert predict(index, new.so_far(2), new.steps[2]).score.auc < 0.7


def test_a_run_is_no_example_for_its_own_forecast(monkeypatch):
    runs, sizes = history(lambda looks, _: looks > 3), []
    with indexed(runs) as index:
        predict(index, ticket(999, 2))
        fit = success_estimate.fitting.fit
        monkeypatch.setattr(
            success_estimate.fitting,
            "fit",
            lambda *table: sizes.append(len(table[0])) or fit(*table),
        )
        predict(index, runs[0])
    assert sizes == [79]


def test_weights_are_kept_until_a_tenth_of_the_outcomes_are_new_or_a_run_is_removed(tmp_path):
    runs, path = history(lambda looks, _: looks > 3, count=70), tmp_path / "runs.db"

    def examples(more):
        with indexed(more, path) as index:
            return predict(index, ticket(999, 2)).score.runs

    assert [examples(it) for it in (runs[:60], runs[60:66], runs[66:])] == [60, 60, 70]
    with Index(path) as index:
        index.remove(runs[0].id)
    assert examples([]) == 69


@pytest.mark.parametrize("steps", [(), (Step("ping"),)])
def test_runs_with_no_goal_and_no_arguments_are_fitted_too(steps):
    bare = [
        Run(f"r{n}", agent=f"a{n % 2}", steps=steps, outcome=("success", "failure")[n % 2])
        for n in range(40)
    ]
    with indexed(bare) as index:
        success = predict(index, Run("new", agent="a0", steps=steps)).success
    assert success > 0.9 if steps else success is None
