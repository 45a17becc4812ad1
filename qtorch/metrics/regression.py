"""How far predictions lie from their targets."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from qtorch.metrics.bootstrap import resampled_means
from qtorch.metrics.separation import effective_size
from qtorch.nn.marginals import weighted_quantiles

_ONE_SIGMA = np.array([0.15866, 0.84134])
_MOST_BINS, _ROWS_PER_BIN = 12, 15
_RESOLUTION_ERROR = 0.96  # Of the central interval's half-width, in σ/√N, for a Gaussian.


class Residuals(NamedTuple):
    """`targets`, `predictions` and any `errors`, each (N, targets), with the events' `weights` (N,)."""

    targets: np.ndarray
    predictions: np.ndarray
    weights: np.ndarray
    errors: np.ndarray | None = None

    def summary(self, names: list[str]) -> dict[str, float]:
        """`rms`, `bias` and `resolution` of each target, their mean `r2`, and with errors `chi2` per point.

        With several targets, the first three are named as `rms/NAME`.
        """
        means = self._means(names, lambda values: np.average(values, weights=self.weights))
        for suffix, residuals in zip(suffixes(names, "/"), (self.predictions - self.targets).T, strict=True):
            means[f"resolution{suffix}"] = resolution(residuals, self.weights)
        return {name: float(value) for name, value in means.items()}

    def resampled(self, names: list[str]) -> dict[str, np.ndarray]:
        """The bootstrap replicas of the `summary`, but for the resolutions."""
        return self._means(names, lambda values: resampled_means(values, self.weights))

    def profile(self, column: int) -> pd.DataFrame:
        """The bias and the resolution of one target, in bins of it that hold equally many rows."""
        targets, rows = self.targets[:, column], []
        count = min(_MOST_BINS, max(1, len(targets) // _ROWS_PER_BIN))
        edges = np.unique(np.quantile(targets, np.arange(count) / count, method="lower"))
        bins = np.searchsorted(edges, targets, side="right")
        for own in (bins == each for each in np.unique(bins)):
            residuals, weights = (self.predictions[:, column] - targets)[own], self.weights[own]
            if weights.sum() > 0:
                bias, width = np.average(residuals, weights=weights), resolution(residuals, weights)
                bias_error = np.sqrt(np.square(weights * (residuals - bias)).sum()) / weights.sum()
                width_error = _RESOLUTION_ERROR * width / np.sqrt(effective_size(weights))
                place = targets[own].min(), targets[own].max(), targets[own].mean(), own.sum()
                rows.append((*place, bias, bias_error, width, width_error))
        names = ["low", "high", "mean", "rows", "bias", "bias_error", "resolution", "resolution_error"]
        return pd.DataFrame(rows, columns=names)

    def _means(self, names: list[str], mean: Callable[[np.ndarray], Any]) -> dict[str, Any]:
        residuals, found, explained = self.predictions - self.targets, {}, []
        if self.errors is not None:
            found["chi2"] = mean(np.square(residuals / self.errors).mean(axis=1))
        for suffix, own, targets in zip(suffixes(names, "/"), residuals.T, self.targets.T, strict=True):
            # In the target's spread, so that no unit makes a residual look like zero.
            unit = targets.std() or 1.0
            square = np.maximum(mean(np.square(own / unit)), 0)  # Negative weights can push it below.
            found |= {f"rms{suffix}": unit * np.sqrt(square), f"bias{suffix}": unit * mean(own / unit)}
            spreads = np.square((targets - np.average(targets, weights=self.weights)) / unit)
            if np.average(spreads, weights=self.weights) > 0:
                explained.append(1 - square / mean(spreads))
        return ({"r2": np.mean(explained, axis=0)} if explained else {}) | found


def resolution(residuals: np.ndarray, weights: np.ndarray) -> float:
    """Half the width of the interval that holds the central 68% of the `residuals` (N,)."""
    low, high = weighted_quantiles(residuals, weights, _ONE_SIGMA)
    return float(high - low) / 2


def suffixes(names: list[str], separator: str) -> list[str]:
    """What tells each target's metrics or columns apart. A single target needs nothing."""
    return [""] if len(names) == 1 else [separator + name for name in names]
