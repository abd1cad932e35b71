"""Rules that supervision has earned, and rules to take back. A human adopts either."""

from remit.insight.suggest.oversight import Autonomy, Withdrawal, autonomy, withdrawals
from remit.insight.suggest.restrictions import Restriction, restrictions
from remit.insight.suggest.rulings import Ruling
from remit.insight.suggest.suggestions import Suggestion, suggest

__all__ = [
    "Autonomy",
    "Restriction",
    "Ruling",
    "Suggestion",
    "Withdrawal",
    "autonomy",
    "restrictions",
    "suggest",
    "withdrawals",
]
