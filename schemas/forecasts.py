"""What the history foretells of one call. It has figures and tools' names, and no user's data."""

from typing import Annotated

from msgspec import Meta

from remit.schemas.model import Event, Model, Name, schema

Percent = Annotated[int, Meta(ge=0, le=100)]
Tally = Annotated[int, Meta(ge=0, le=1_000_000)]
Fraction = Annotated[float, Meta(ge=0, le=1)]


class Score(Model, frozen=True):
    """How well a history's runs were foretold, each by weights that were fitted without it.

    `base_brier` is the Brier score of always answering with the base rate.
    """

    runs: Tally
    auc: Fraction
    brier: Fraction
    base_brier: Fraction

    def __str__(self) -> str:
        told = (
            f"Cross-validated on {self.runs} runs: AUC {self.auc:.2f}, "
            f"Brier score {self.brier:.3f} (the base rate scores {self.base_brier:.3f})."
        )
        return told if self.brier < self.base_brier else f"{told} That is no better than guessing."


class CallForecast(Model, frozen=True, kw_only=True):
    """How runs that made a call like this one went on."""

    algorithm: Name
    precedents: Tally
    success: Percent | None
    confidence: Percent
    entities: Tally
    later_effects: Annotated[tuple[Name, ...], Meta(max_length=10)]
    score: Score | None


@schema(750, since=2)
class ForecastMade(Event, frozen=True):
    """A worker's forecast, for a policy that reads one. None if it could not make one."""

    key: str
    forecast: CallForecast | None


@schema(751, since=2)
class ForecastShown(Event, frozen=True):
    """A human answered with this artifact, a forecast, in front of them."""

    key: str
    artifact: str
    by: str
