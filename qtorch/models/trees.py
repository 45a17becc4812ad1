"""Boosted decision trees, the baseline that any classifier of a table has to beat."""

import numpy as np
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits
from torch import Tensor

from qtorch.data import ClassificationData
from qtorch.data.classification import EVALUATION_ROWS

_DEPTHS = (1, 2, 4, 8)
_MAX_TREES = 500
_TRAINING_ROWS = 100_000


def boosted_tree_scores(data: ClassificationData) -> Tensor:
    """The probability (N,) of class 1 for each test example, from trees grown on the same training set.

    Their depth and number are chosen on the validation set.
    """
    inputs, labels, weights = (part.numpy() for part in data.training_sample(_TRAINING_ROWS))
    held_out = dict(
        zip(
            ("X_val", "y_val", "sample_weight_val"),
            map(np.asarray, data.one_batch(data.validation)),
            strict=True,
        )
    )

    def grow(depth: int, count: int = _MAX_TREES) -> HistGradientBoostingClassifier:
        trees = HistGradientBoostingClassifier(
            max_depth=depth,
            max_iter=count,
            min_samples_leaf=min(20, max(1, len(labels) // 10)),
            early_stopping=True,
            n_iter_no_change=20,
            random_state=0,
        )
        # Binning is many times slower with weights, even if they are all 1.
        return trees.fit(inputs, labels, None if data.training.loss_weights is None else weights, **held_out)

    # On data of this size, OpenMP's waiting threads cost more than they give.
    with threadpool_limits(1, "openmp"):
        best = max(map(grow, _DEPTHS), key=lambda trees: trees.validation_score_.max())
        # Early stopping keeps the trees that came after the best.
        best = grow(best.max_depth, max(1, int(best.validation_score_.argmax())))
        scores = [
            best.predict_proba(rows.numpy())[:, 1] for rows in data.test.input_batches(16 * EVALUATION_ROWS)
        ]
    return torch.tensor(np.concatenate(scores))
