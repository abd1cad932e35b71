"""A permutation test, and Holm's correction for running several."""

import numpy as np
from numpy.typing import NDArray

PERMUTATIONS = 1999
_BATCH = 200


def permutation_p(
    figures: NDArray[np.float64], in_a: NDArray[np.bool_], strata: NDArray[np.int64], seed: int
) -> float:
    """How often shuffling runs between the cohorts, within a stratum, parts their means as far."""
    order = np.argsort(strata, kind="stable")
    figures, in_a, strata = figures[order], in_a[order], strata[order]
    for stratum in np.unique(strata):
        figures[strata == stratum] -= figures[strata == stratum].mean(axis=0)
    observed = np.square(in_a @ figures).sum()
    random, as_far = np.random.default_rng(seed), 0
    for done in range(0, PERMUTATIONS, _BATCH):
        noise = random.random((min(_BATCH, PERMUTATIONS - done), len(strata)))
        distances = np.square(in_a[np.argsort(strata + noise)] @ figures).sum(axis=1)
        # Ties count against significance, so rounding must not break them.
        as_far += int((distances >= observed * (1 - 1e-9) - 1e-9).sum())
    return (as_far + 1) / (PERMUTATIONS + 1)


def holm(p_values: dict[str, float]) -> dict[str, float]:
    """Adjust so that the chance of any false alarm at all stays under the chosen level."""
    adjusted, floor = {}, 0.0
    for rank, name in enumerate(sorted(p_values, key=p_values.__getitem__)):
        floor = adjusted[name] = min(1.0, max(floor, (len(p_values) - rank) * p_values[name]))
    return adjusted


def ranks(values: NDArray[np.float64]) -> NDArray[np.float64]:
    ordered = np.sort(values, axis=None)
    return (np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")) / 2.0
