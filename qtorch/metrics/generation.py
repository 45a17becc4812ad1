"""How far generated events lie from real ones."""

from typing import NamedTuple

import numpy as np

BINS = 100
_PSEUDO_COUNT = 0.5  # Without it, one real event in an empty bin would make the divergence infinite.


class Sample(NamedTuple):
    """`events` (N, columns) and their `weights` (N,)."""

    events: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, events: object, weights: np.ndarray | None = None) -> "Sample":
        """From any array or tensor. Without `weights`, each event counts once."""
        values = np.asarray(events).astype(float)
        return cls(values, np.ones(len(values)) if weights is None else weights)

    def correlations(self) -> np.ndarray:
        """Pearson's coefficients (columns, columns). A constant column has 0."""
        centred = self.events - np.average(self.events, axis=0, weights=self.weights)
        covariance = (centred.T * self.weights) @ centred / self.weights.sum()
        spreads = np.sqrt(np.where(np.diag(covariance) > 0, np.diag(covariance), np.inf))
        return covariance / np.outer(spreads, spreads)


def kl_divergences(real: Sample, generated: Sample) -> np.ndarray:
    """KL(real ‖ generated) of each column, (columns,), in 100 equal bins over the real events' range.

    The outer bins take what lies beyond it. Finite samples of one distribution give about 50 / N.
    """
    found = []
    for own, other in zip(real.events.T, generated.events.T, strict=True):
        edges = np.linspace(own.min(), own.max(), BINS + 1)[1:-1]
        p, q = (
            np.bincount(np.searchsorted(edges, values), weights / weights.mean(), BINS).clip(min=0)
            for values, weights in ((own, real.weights), (other, generated.weights))
        )
        p, q = p / p.sum(), np.maximum(q, _PSEUDO_COUNT) / q.sum()
        found.append(p[p > 0] @ np.log(p[p > 0] / q[p > 0]))
    return np.array(found)


def correlation_gap(real: Sample, generated: Sample) -> float:
    """The largest difference between a correlation coefficient of the two samples."""
    return float(np.abs(real.correlations() - generated.correlations()).max())


def shares_below(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each of the `scores` (N,), the share of the `others` below it. Their mean is the AUC."""
    ordered = np.sort(others)
    return (np.searchsorted(ordered, scores, "left") + np.searchsorted(ordered, scores, "right")) / (
        2 * len(others)
    )
