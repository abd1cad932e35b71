"""Does `drift` tell two models apart, and how often does it cry wolf on halves of one cohort?

python -m benchmarks.drift [--splits 100]
"""

import argparse
import math
import random

from benchmarks.corpus import recorded_runs
from remit.insight.drift import compare_cohorts
from remit.insight.runs import Run


def report_false_alarms(title: str, alarms: list[bool]) -> None:
    error = 1.96 * math.sqrt(0.05 * 0.95 / len(alarms))
    share = sum(alarms) / len(alarms)
    print(f"{title}: {sum(alarms)} of {len(alarms)} alarms, {share:.1%} (limit 5% ± {error:.1%})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=100, help="random halves for each model")
    splits = parser.parse_args().splits
    cohorts: dict[str, list[Run]] = {}
    for run in recorded_runs("agentdojo_*"):
        cohorts.setdefault(run.labels["model"], []).append(run)
    a, b = cohorts["gpt-3.5-turbo-0125"], cohorts["claude-3-7-sonnet-20250219"]
    for same_goals in (None, False):
        drift = compare_cohorts(a, b, same_goals=same_goals)
        print(f"gpt-3.5-turbo against claude-3-7-sonnet, {same_goals=}: {drift.drifted=}")
        for finding in drift.findings:
            widest = "".join(
                f"{d.what}: {d.a:.2f} against {d.b:.2f}" for d in finding.differences[:1]
            )
            print(f"  {finding.measure:9} adjusted p {finding.adjusted_p_value:.3f}  {widest}")

    chance, halves, swaps = random.Random(0), [], []
    for runs in cohorts.values():
        for _ in range(splits):
            shuffled, half = chance.sample(runs, len(runs)), len(runs) // 2
            halves.append(compare_cohorts(shuffled[:half], shuffled[half:]).drifted)
    report_false_alarms("Random halves of one model's runs", halves)
    for _ in range(2 * splits):
        dealt = [chance.sample(pair, 2) for pair in zip(a, b, strict=True)]
        swaps.append(compare_cohorts(*zip(*dealt, strict=True), same_goals=True).drifted)
    report_false_alarms("Each task's two runs dealt at random, same_goals=True", swaps)


if __name__ == "__main__":
    main()
