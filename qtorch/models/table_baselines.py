"""The simple methods that a regressor or a generator has to beat, and the trees that judge a generator."""

import warnings
from collections.abc import Callable

import numpy as np
import torch
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from qtorch.data import ClassificationData
from qtorch.metrics.generation import Sample
from qtorch.nn.marginals import NormalScores

_TRAINING_ROWS = 50_000
_MIXTURE_ROWS = 10_000
_COMPONENTS = (1, 2, 5, 10, 20, 40)


def linear_predictions(data: ClassificationData) -> np.ndarray:
    """The test set's predictions (N, targets) by weighted least squares on the training set."""
    inputs, targets, weights = _regression_rows(data.training_sample(_TRAINING_ROWS))
    scaler = StandardScaler().fit(inputs)
    known, tested = scaler.transform(inputs), scaler.transform(np.asarray(data.test.inputs, float))
    fits = (LinearRegression().fit(known, *pair) for pair in zip(targets, weights, strict=True))
    return np.column_stack([fit.predict(tested) for fit in fits])


def tree_predictions(data: ClassificationData) -> np.ndarray:
    """The same by boosted trees, whose number is chosen on the validation set."""
    inputs, targets, weights = _regression_rows(data.training_sample(_TRAINING_ROWS))
    held_inputs, held_targets, held_weights = _regression_rows(data.one_batch(data.validation))
    columns = []
    for own, shares, held, held_shares in zip(targets, weights, held_targets, held_weights, strict=True):
        centre, unit = own.mean(), own.std() or 1.0  # The trees work in single precision.
        trees = HistGradientBoostingRegressor(
            max_iter=500, min_samples_leaf=_leaf_rows(len(own)), early_stopping=True, random_state=0
        )
        validation = {"X_val": held_inputs, "y_val": (held - centre) / unit, "sample_weight_val": held_shares}
        with threadpool_limits(1, "openmp"):
            trees.fit(inputs, (own - centre) / unit, _unless_equal(shares), **validation)
            columns.append(centre + unit * trees.predict(np.asarray(data.test.inputs, float)))
    return np.column_stack(columns)


def mixture_events(data: ClassificationData, events: int) -> np.ndarray:
    """New events (events, columns) from a Gaussian mixture of the columns' normal scores.

    The number of Gaussians is the one with the best likelihood on the validation set.
    """
    training, _, weights = data.training_sample(_TRAINING_ROWS)
    held_out, _, held_weights = data.one_batch(data.validation)
    scores = NormalScores(training.shape[1])
    scores.fit(training, weights)
    if _unless_equal(weights.numpy()) is not None:  # The mixture takes no weights.
        training = training[torch.multinomial(weights, len(weights), replacement=True)]
    known, unseen = (scores(rows).double().numpy() for rows in (training, held_out))
    known, best, highest = known[:: 1 + len(known) // _MIXTURE_ROWS], None, -np.inf
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for count in (count for count in _COMPONENTS if count <= len(known)):
            mixture = GaussianMixture(count, reg_covar=1e-4, random_state=0).fit(known)
            if (likelihood := mixture.score_samples(unseen) @ held_weights.numpy()) < highest:
                break
            best, highest = mixture, likelihood
    assert best is not None
    drawn = torch.tensor(best.sample(events)[0]).float()
    return scores.inverse(drawn[torch.randperm(events)]).numpy()  # They come sorted by Gaussian.


def judging_trees(real: Sample, generated: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Boosted trees that learn to tell `real` from `generated` events. They score events (N, columns)."""
    labels = np.repeat([1, 0], [len(real.events), len(generated)])
    weights = np.concatenate([real.weights / real.weights.mean(), np.ones(len(generated))])
    trees = HistGradientBoostingClassifier(
        min_samples_leaf=_leaf_rows(len(labels)), early_stopping=False, random_state=0
    )
    with threadpool_limits(1, "openmp"):
        trees.fit(np.concatenate([real.events, generated]), labels, _unless_equal(weights))
    return threadpool_limits.wrap(limits=1, user_api="openmp")(trees.decision_function)


def _regression_rows(batch: tuple[torch.Tensor, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The inputs (N, features), and the targets and their weights in the loss, each (targets, N)."""
    inputs, truth, weights = (part.double().numpy() for part in batch)
    shares = weights / truth[..., 1].T ** 2
    return inputs, truth[..., 0].T, shares / shares.mean(axis=1, keepdims=True)


def _leaf_rows(rows: int) -> int:
    return min(20, max(1, rows // 10))


def _unless_equal(weights: np.ndarray) -> np.ndarray | None:
    """The trees bin their inputs many times more slowly with weights."""
    return weights if np.ptp(weights) else None
