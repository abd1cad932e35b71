"""What happened in runs like this one."""

from remit.insight.precedents.index import Index
from remit.insight.precedents.prediction import Prediction, predict

__all__ = ["Index", "Prediction", "predict"]
