"""An isolation forest, the baseline that any anomaly detector has to beat."""

import numpy as np
import torch
from sklearn.ensemble import IsolationForest
from torch import Tensor

from qtorch.data import ClassificationData
from qtorch.data.classification import EVALUATION_ROWS
from qtorch.nn.whitening import RowPreprocessing

_DRAWN_ROWS = 20_000


def forest_scores(data: ClassificationData, particles: int) -> Tensor:
    """The anomaly score (N,) of each test example. A cloud is seen with so many of its `particles`."""
    rows = RowPreprocessing(data.input_shape, particles)
    inputs, _, weights = data.training_sample()
    if data.training.weights is not None:  # Its trees ignore weights, so the rows are drawn by theirs.
        generator = torch.Generator().manual_seed(0)
        inputs = inputs[weights.multinomial(_DRAWN_ROWS, replacement=True, generator=generator)]
    forest = IsolationForest(random_state=0).fit(rows(inputs).flatten(1).numpy())
    batches = (rows(each).flatten(1).numpy() for each in data.test.input_batches(16 * EVALUATION_ROWS))
    return -torch.tensor(np.concatenate([forest.score_samples(each) for each in batches]))
