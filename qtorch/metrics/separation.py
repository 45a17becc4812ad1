"""Comparing weighted distributions of scores, and the significance that a cut on them gives."""

from typing import NamedTuple

import numpy as np
from scipy.special import kolmogorov

from qtorch.metrics.binary import BinaryScores

LEAST_BACKGROUND = 10
"""The effective number of simulated background events that must pass a cut for its significance to count"""

_CUTS = 200


class Agreement(NamedTuple):
    """The largest distance between two cumulative distributions, and the chance of one as large."""

    distance: float
    p_value: float


def effective_size(weights: np.ndarray) -> float:
    """How many unweighted events are as precise as those with these `weights` (N,)."""
    return float(weights.sum() ** 2 / (np.square(weights).sum() or 1))


def kolmogorov_smirnov(
    first: np.ndarray, first_weights: np.ndarray, second: np.ndarray, second_weights: np.ndarray
) -> Agreement:
    """The unbinned two-sample test. With weights, the p-value is that of the effective sizes."""
    ranks = np.unique(np.concatenate([first, second]), return_inverse=True)[1]
    shares = np.concatenate([first_weights / first_weights.sum(), -second_weights / second_weights.sum()])
    distance = min(float(np.abs(np.bincount(ranks, shares).cumsum()).max()), 1.0)
    size = 1 / (1 / effective_size(first_weights) + 1 / effective_size(second_weights))
    # The limiting distribution errs towards a large p-value for few events, and so raises no false alarm.
    return Agreement(distance, float(kolmogorov(distance * np.sqrt(size))))


class Counts(NamedTuple):
    """The expected signal and background above each cut, (cuts,), with their simulation's variances."""

    signal: np.ndarray
    background: np.ndarray
    signal_variance: np.ndarray
    background_variance: np.ndarray

    def significance(self) -> tuple[np.ndarray, np.ndarray]:
        """Z = √(2 [(s + b) ln(1 + s/b) − s]) and its error from the simulation's size, each (cuts,).

        They are NaN where no signal passes, or too little simulated background to estimate b.
        """
        is_known = (self.background > np.sqrt(LEAST_BACKGROUND * self.background_variance)) & (
            self.signal > 0
        )
        s, b = (np.where(is_known, each, np.nan) for each in (self.signal, self.background))
        logarithm = np.log1p(s / b)
        z = np.sqrt(2 * np.maximum((s + b) * logarithm - s, np.finfo(float).tiny))
        variance = logarithm**2 * self.signal_variance + (logarithm - s / b) ** 2 * self.background_variance
        return z, np.sqrt(variance) / z


def expected_counts(result: BinaryScores, yields: np.ndarray, cuts: np.ndarray) -> Counts:
    """What has a score above each of the rising `cuts`, with the two classes scaled to their `yields`."""
    scores, labels, weights = result.arrays()
    weights = weights * (yields / np.bincount(labels, weights))[labels]
    passed = np.searchsorted(cuts, scores)

    def above(values: np.ndarray, label: int) -> np.ndarray:
        return np.bincount(passed, values * (labels == label), len(cuts) + 1)[::-1].cumsum()[::-1][1:]

    return Counts(above(weights, 1), above(weights, 0), above(weights**2, 1), above(weights**2, 0))


def candidate_cuts(scores: np.ndarray) -> np.ndarray:
    """Rising cuts from 0, spread evenly both in the score and among the `scores` (N,)."""
    levels = np.linspace(0, 1, _CUTS, endpoint=False)
    return np.union1d(levels, np.quantile(scores, levels))


def most_significant_cut(result: BinaryScores, yields: np.ndarray) -> float:
    """The cut with the largest significance less its error, or 0. Choose it on validation data."""
    cuts = candidate_cuts(result.arrays()[0])
    z, error = expected_counts(result, yields, cuts).significance()
    return float(cuts[np.nan_to_num(z - error, nan=-np.inf).argmax()])
