"""Regression sets made from recorded runs, and candidates scored against them."""

from remit.insight.evals.cases import Case, read_cases, write_cases
from remit.insight.evals.judge import ModelJudge
from remit.insight.evals.recording import cases_from
from remit.insight.evals.scoring import Evaluation, evaluate

__all__ = [
    "Case",
    "Evaluation",
    "ModelJudge",
    "cases_from",
    "evaluate",
    "read_cases",
    "write_cases",
]
