"""A prediction for one call, as the figures that policy reads and an approver is shown."""

from remit.insight.precedents.prediction import Prediction
from remit.schemas.forecasts import CallForecast, Score

_UNSCORED = "Not scored: the history has too few successes or failures to fit or test it."


def forecast_of(it: Prediction) -> CallForecast:
    return CallForecast(
        algorithm=it.algorithm,
        precedents=len(it.precedents),
        success=None if it.success is None else round(it.success * 100),
        confidence=round(it.confidence.score * 100),
        entities=it.blast_radius.most_entities,
        later_effects=tuple(
            share.value[:256] for share in it.blast_radius.later_effects if _is_a_name(share.value)
        ),
        score=it.score,
    )


def _is_a_name(tool: str) -> bool:
    """An imported trace may call its tools anything."""
    return bool(tool) and tool.isprintable()


def in_words(it: CallForecast) -> dict[str, str]:
    if not it.precedents:
        return {"success": "Unknown: no recorded run is like this one."}
    then = f"then called {', '.join(it.later_effects)}" if it.later_effects else "wrote no more"
    entities = "1 entity" if it.entities == 1 else f"{it.entities} entities"
    radius = {"blast radius": f"Like runs touched at most {entities} from here on, and {then}."}
    if it.success is None:
        return {"success": "Unknown: no like run has a recorded outcome."} | radius
    runs = "1 like run" if it.precedents == 1 else f"{it.precedents} like runs"
    return {
        "success": f"{it.success}% chance that the run succeeds",
        "confidence": f"{it.confidence}%, from {runs}",
        **radius,
        "score": score_in_words(it.score),
    }


def score_in_words(score: Score | None) -> str:
    return str(score or _UNSCORED)
