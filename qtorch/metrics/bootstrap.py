"""Errors from the finite test set, by the Bayesian bootstrap.

A replica multiplies each row's weight by an exponential random number. Those depend on the number of rows
alone, so the replicas of two models on one test set are paired, and their difference has its own error.
"""

from functools import cache, lru_cache

import numpy as np

REPLICAS = 1000
_BLOCKS = 2048  # More rows are resampled in random blocks, which leaves the variance of a sum as it is.


def resampled_means(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted mean of `values` (N,) in each replica, (REPLICAS,). Leave rows out by `weights` of 0.

    A rate of exactly 0 or 1 would have no error, however few its rows. It gets that of one row that differs.
    """
    blocks = _blocks(len(values))
    in_blocks = (np.bincount(blocks, each) for each in (values * weights, weights))
    # Not a matrix product, whose threads would wait for each other on a busy machine.
    sums, totals = (np.einsum("rb,b->r", _factors()[:, : len(each)], each) for each in in_blocks)
    counted = values[weights != 0]
    for rate in (0, 1):
        if len(counted) and np.allclose(counted, rate, rtol=0, atol=1e-12):
            other = _factors()[:, -1] * np.average(abs(weights), weights=abs(weights))
            return (sums + other * (1 - rate)) / (totals + other)
    return sums / totals


def resampled_auc(scores: np.ndarray, is_signal: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The AUC (REPLICAS,) of `scores` (N,), to first order in the resampling, which spares sorting again.

    It is the signal's mean share of background below it, and also the background's of signal above it.
    """
    ranks = np.unique(scores, return_inverse=True)[1]

    def share_below(own: np.ndarray) -> np.ndarray:
        tied = np.bincount(ranks, own)
        return ((tied.cumsum() - tied / 2) / own.sum())[ranks]

    signal, background = weights * is_signal, weights * ~is_signal
    beaten, beating = share_below(background), 1 - share_below(signal)
    auc = np.average(beaten, weights=signal)
    return resampled_means(beaten, signal) + resampled_means(beating, background) - auc


def standard_error(replicas: np.ndarray) -> float:
    """Half the central 68% interval of `replicas`. Signed weights can give a few of them any value."""
    low, high = np.quantile(replicas, [0.15866, 0.84134])
    return float(high - low) / 2


@cache
def _factors() -> np.ndarray:
    return np.random.default_rng(0).exponential(size=(REPLICAS, _BLOCKS))


@lru_cache(maxsize=1)
def _blocks(rows: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(rows) % _BLOCKS
