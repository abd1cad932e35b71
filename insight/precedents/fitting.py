"""Logistic regression that stays near the starting weights until the examples say otherwise."""

import numpy as np

from remit.insight.precedents.signals import STARTING_WEIGHTS, Vector, log_odds
from remit.schemas.forecasts import Score

_FOLDS = 5
_STIFFNESSES = (256.0, 64.0, 16.0, 4.0, 1.0)
_MAX_STEPS = 50
_START = np.array([*STARTING_WEIGHTS.values()])


def starting_weights(base_rate: float) -> Vector:
    """The intercept, and then a weight for each signal."""
    return np.array([log_odds(base_rate), *_START])


def chances(weights: Vector, signals: Vector) -> Vector:
    found: Vector = (1 + np.tanh((weights[0] + signals @ weights[1:]) / 2)) / 2
    return found


def fit(signals: Vector, succeeded: Vector) -> Vector:
    """How stiffly to hold to the start is chosen too: by which makes the examples likeliest."""
    fits = (_fit(signals, succeeded, stiffness) for stiffness in _STIFFNESSES)
    return max(fits, key=lambda it: it[0])[1]


def _fit(signals: Vector, succeeded: Vector, stiffness: float) -> tuple[float, Vector]:
    """Newton's method. Returns Laplace's estimate of the log evidence, and the weights."""
    start = starting_weights(_rate(succeeded))
    inputs = np.column_stack([np.ones(len(signals)), signals])
    pull = np.array([0.01, *[stiffness] * len(_START)])  # the intercept is all but free

    def loss(weights: Vector) -> float:
        odds = inputs @ weights
        misfit = np.logaddexp(0, odds).sum() - succeeded @ odds
        return float(misfit + pull @ (weights - start) ** 2 / 2)

    weights = start
    for _ in range(_MAX_STEPS):
        said = chances(weights, signals)
        curvature = (inputs.T * (said * (1 - said))) @ inputs + np.diag(pull)
        step = np.linalg.solve(curvature, inputs.T @ (said - succeeded) + pull * (weights - start))
        while np.abs(step).max() > 1e-6 and loss(weights - step) > loss(weights):
            step /= 2
        weights = weights - step
        if np.abs(step).max() <= 1e-6:
            break
    return (np.log(pull).sum() - np.linalg.slogdet(curvature)[1]) / 2 - loss(weights), weights


def cross_validate(signals: Vector, succeeded: Vector) -> Score:
    """Successes and failures are each dealt evenly into the folds. There must be some of both."""
    folds = np.argsort(np.argsort(succeeded, kind="stable")) % _FOLDS
    said = np.zeros(len(succeeded))
    for held_out in (folds == fold for fold in range(_FOLDS)):
        said[held_out] = chances(fit(signals[~held_out], succeeded[~held_out]), signals[held_out])
    auc, brier = auc_and_brier(said, succeeded)
    return Score(len(said), round(auc, 3), round(brier, 4), round(float(succeeded.var()), 4))


def auc_and_brier(said: Vector, succeeded: Vector) -> tuple[float, float]:
    order = np.sign(said[succeeded == 1][:, None] - said[succeeded == 0])
    return float(order.mean() + 1) / 2, float(np.mean((said - succeeded) ** 2))


def _rate(succeeded: Vector) -> float:
    return float((succeeded.sum() + 1) / (len(succeeded) + 2))
