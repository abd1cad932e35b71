"""What changed between two runs, or two cohorts of runs."""

from remit.insight.drift.cohorts import CohortDrift, compare_cohorts
from remit.insight.drift.pair import RunDrift, compare_runs

__all__ = ["CohortDrift", "RunDrift", "compare_cohorts", "compare_runs"]
