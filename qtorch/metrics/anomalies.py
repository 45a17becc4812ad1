"""Figures of merit of an anomaly detector, whose scores may be any real numbers."""

from typing import NamedTuple

import numpy as np
import torch

from qtorch.metrics.binary import BinaryScores
from qtorch.metrics.bootstrap import resampled_means
from qtorch.metrics.separation import LEAST_BACKGROUND, expected_counts

_ROUNDING = 1e-6


class Improvement(NamedTuple):
    """Some cuts, their efficiencies, and the factor εS / √εB by which each raises S / √B. All are (cuts,)."""

    cut: np.ndarray
    signal: np.ndarray
    background: np.ndarray
    value: np.ndarray
    error: np.ndarray


def ranked(scores: np.ndarray, is_signal: np.ndarray, weights: np.ndarray | None) -> BinaryScores:
    """The `scores` (N,) as ranks between 0 and 1, which have the same ROC curve."""
    ranks = np.unique(scores, return_inverse=True)[1]
    return BinaryScores(
        torch.tensor((ranks + 1) / (ranks.max() + 2)),
        torch.tensor(is_signal).long(),
        None if weights is None else torch.tensor(weights),
    )


def improvement(result: BinaryScores, cuts: np.ndarray | None = None) -> Improvement:
    """That of the rising `cuts`, by default all. A cut is left out if too little background passes it."""
    cuts = np.append(0, np.unique(result.arrays()[0])) if cuts is None else cuts
    counts = expected_counts(result, np.ones(2), cuts)
    is_known = counts.background > np.sqrt((LEAST_BACKGROUND - _ROUNDING) * counts.background_variance)
    s, b, s_variance, b_variance = (each[is_known] for each in counts)
    s, b = s.clip(0, 1), b.clip(max=1)
    variance = s_variance * (1 - s) / b + s**2 * b_variance * (1 - b) / (4 * b**3)
    return Improvement(cuts[is_known], s, b, s / np.sqrt(b), np.sqrt(variance))


def resampled_improvement(result: BinaryScores) -> np.ndarray | None:
    """The bootstrap replicas of the improvement at the best cut, which stays fixed. None if there is none."""
    if not len((found := improvement(result)).cut):
        return None
    scores, labels, weights = result.arrays()
    passes = scores > found.cut[found.value.argmax()]
    signal, background = (resampled_means(passes, weights * (labels == side)) for side in (1, 0))
    return signal / np.sqrt(abs(background))  # Negative weights can turn the sign of a replica.


def cut_keeping(share: float, scores: np.ndarray, weights: np.ndarray) -> float:
    """The score above which about this `share` of the `scores` (N,) lie, by their positive `weights` (N,)."""
    return float(np.quantile(scores, 1 - share, weights=weights, method="inverted_cdf"))


def resampled_efficiency(passes: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """The weighted share of the rows that pass, and its bootstrap replicas. A weight of 0 leaves one out."""
    return float(np.average(passes, weights=weights)), resampled_means(passes, weights)
