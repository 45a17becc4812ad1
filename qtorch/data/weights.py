"""From physical event weights, which may be negative or differ vastly between classes, to the loss's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from qtorch.data.examples import Examples

_FITTING_VALUES = 2**22
_MOST_FITTING_ROWS = 200_000
_LEAST_SHARE = 1e-3  # Not zero, since some solvers drop such rows and renumber the rest.
_ROWS_PER_LEAF = 50
_ROWS_PER_BATCH = 2**15


def positive_weights(parts: Sequence[Examples], classes: Sequence[np.ndarray]) -> list[np.ndarray]:
    """For each of the `parts`, positive weights (N,) that describe the same distributions as its signed ones.

    A negative weight in a loss rewards a mistake without limit. So each event keeps the size of its weight,
    times the mean sign of the events of its class around it, as boosted trees learn it from the first part.
    `classes` holds the class indices (N,) of each part.
    """
    results = [np.ones(len(part)) if part.weights is None else np.abs(part.weights) for part in parts]
    training, signed = parts[0], parts[0].weights
    for index in () if signed is None else np.unique(classes[0][signed < 0]):
        trees = _fit_mean_sign(training.take(np.flatnonzero(classes[0] == index)))
        for part, own_classes, result in zip(parts, classes, results, strict=True):
            rows = np.flatnonzero(own_classes == index)
            for batch in np.array_split(rows, 1 + len(rows) // _ROWS_PER_BATCH) if len(rows) else ():
                result[batch] *= trees.predict(_flat(part, batch)).clip(_LEAST_SHARE, 1)
    return results


def balanced(weights: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """`weights` (N,), scaled so that each of the `classes` (N,) has the same total."""
    return weights / np.bincount(classes, weights)[classes]


def _fit_mean_sign(examples: Examples) -> Any:
    from sklearn.ensemble import HistGradientBoostingRegressor

    assert examples.weights is not None
    most = min(_MOST_FITTING_ROWS, max(1000, _FITTING_VALUES // int(np.prod(examples.inputs.shape[1:]))))
    rows = np.arange(0, len(examples), 1 + len(examples) // most)
    weights = examples.weights[rows]
    trees = HistGradientBoostingRegressor(
        max_iter=300,
        max_leaf_nodes=8,
        min_samples_leaf=_ROWS_PER_LEAF,
        early_stopping=len(rows) >= 2 * _ROWS_PER_LEAF,  # With fewer there is no split, only the mean.
        validation_fraction=0.2,
        random_state=0,
    )
    # On data of this size, OpenMP's waiting threads cost more than they give.
    with threadpool_limits(1, "openmp"):
        return trees.fit(_flat(examples, rows), np.sign(weights), np.abs(weights) / np.abs(weights).mean())


def _flat(examples: Examples, rows: np.ndarray) -> np.ndarray:
    """Missing values go below all others, since the trees cannot bin a feature that has no value at all."""
    values = np.asarray(examples.inputs[rows]).reshape(len(rows), -1)
    if examples.targets is not None:  # The sign may depend on them, too.
        values = np.column_stack([values, examples.targets[rows]])
    return np.nan_to_num(values, nan=float(np.finfo(np.float32).min))
