"""Mine rules from the first half of a supervised history, and let Cedar judge the second half.

python -m benchmarks.suggest [--seeds 50]
"""

import argparse

import cedarpy

from benchmarks.supervisor import HELD_WHEN, Supervisor, supervised_history
from remit.insight.suggest import Ruling, Suggestion, suggest

SUPERVISORS = {
    "one threshold": Supervisor(42_000),
    "by organisation": Supervisor(42_000, {"acme": 90_000, "initech": 20_000}),
    "by organisation and user": Supervisor(42_000, {"acme": 90_000}, {"globex-1": 150_000}),
}


def let_through(suggestions: list[Suggestion], rulings: list[Ruling]) -> list[Ruling]:
    requests = [
        {
            "principal": {"type": "Agent", "id": ruling.agent},
            "action": {"type": "Action", "id": ruling.tool},
            "resource": {"type": "Tool", "id": ruling.tool},
            "context": ruling.context,
        }
        for ruling in rulings
    ]
    answers = cedarpy.is_authorized_batch(requests, "\n".join(s.cedar for s in suggestions), [])
    assert not any(answer.diagnostics.errors for answer in answers)
    return [ruling for ruling, answer in zip(rulings, answers, strict=True) if answer.allowed]


def trial(supervisor: Supervisor, calls: int, seed: int) -> tuple[float, int, int]:
    """The share of approval requests spared, how many that is, and how many of them wrongly."""
    history = supervised_history(supervisor, calls, seed)
    earlier, later = history[: calls // 2], history[calls // 2 :]
    through = let_through(suggest(earlier, HELD_WHEN), later)
    return len(through) / len(later), len(through), sum(r.objectionable for r in through)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=50)
    seeds = range(parser.parse_args().seeds)
    print(f"{'Supervisor':26}Calls  Requests spared (mean, worst)  Wrongly let through")
    for name, supervisor in SUPERVISORS.items():
        for calls in (100, 1000):
            shares, through, wrong = zip(*(trial(supervisor, calls, s) for s in seeds), strict=True)
            spared = f"{sum(shares) / len(shares):.0%}, {min(shares):.0%}"
            print(f"{name:26}{calls:5}  {spared:31}{sum(wrong)} of {sum(through)}")
    example = suggest(supervised_history(SUPERVISORS["by organisation"], 500, 0), HELD_WHEN)[1]
    test = example.backtest
    print(f"\n{example.cedar}\n// {test.let_through} of {test.supervised} calls, ", end="")
    print(f"error at most {test.error_bound:.1%}")


if __name__ == "__main__":
    main()
