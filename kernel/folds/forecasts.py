"""The latest forecast for each operation whose policy reads one."""

from remit.kernel.evolve import folds
from remit.kernel.state.session import Row, Session
from remit.schemas.forecasts import CallForecast, ForecastMade


class LatestForecast(Row, frozen=True, kw_only=True):
    """Under the operation's key."""

    forecast: CallForecast | None


@folds(ForecastMade)
def _forecast_made(session: Session, event: ForecastMade) -> None:
    session.put(LatestForecast(key=event.key, forecast=event.forecast))
