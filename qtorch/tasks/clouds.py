"""The task of classifying clouds of particles."""

from copy import copy
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from qtorch.data import ParticleData
from qtorch.metrics import BinaryScores
from qtorch.nn import Preprocessing
from qtorch.tasks.classification import ClassificationTask, Model
from qtorch.tasks.scoring import SUMMED_PT


class CloudTask(ClassificationTask):
    """Classification of particle clouds, beside the untrained sum of their pT."""

    data_type = ParticleData

    def baselines(self, data: ParticleData) -> dict[str, Tensor]:
        """The training set decides only whether a high sum or a low one means signal."""
        inputs, labels, weights = data.training_sample()
        is_rising = BinaryScores(_summed_pt(inputs), labels, weights.double()).auc() > 0.5
        scores = _summed_pt(torch.as_tensor(data.test.inputs))
        return {SUMMED_PT: scores if is_rising else 1 - scores}

    def predict(self, model: Model, data: Any, source: Path) -> pd.DataFrame:
        if any(type(module) is Preprocessing for module in model.modules()):
            data = copy(data)  # A network such as `dnn` takes only as many particles as it was trained on.
            data.max_particles = data.input_shape[0]
        return super().predict(model, data, source)


def _summed_pt(clouds: Tensor) -> Tensor:
    """The sums (N,), squeezed between 0 and 1 as scores are."""
    sums = clouds[..., 0].sum(1, dtype=torch.float64)
    return sums / (1 + sums)
