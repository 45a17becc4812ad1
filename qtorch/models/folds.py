"""The models of a cross-validation, as one."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from qtorch.data import Examples


class CrossValidated(nn.Module):
    """A model for each fold, which was trained on the other folds. `model[i]` is that of fold i."""

    def __init__(self, members: Iterable[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    def __len__(self) -> int:
        return len(self.members)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, fold: int) -> Any:
        return self.members[fold]

    def forward(self, inputs: Tensor, folds: Tensor | None = None) -> Tensor:
        """The outputs (batch, ...) for raw `inputs`, each from the model of its fold (batch,)."""
        if folds is None:
            raise ValueError(
                "Each fold has its own model. Call model(inputs, folds), or one of them: model[0](inputs)."
            )
        folds = folds.cpu()
        parts = [self[fold](inputs[folds == fold]) for fold in folds.unique().tolist()]
        return torch.cat(parts)[folds.argsort(stable=True).argsort()]

    def probabilities(self, examples: Examples) -> Tensor:
        """Class probabilities (N, classes) of any number of `examples`, by their `folds`."""
        return self._by_fold("probabilities", examples)

    def scores(self, examples: Examples) -> Tensor:
        """The same for the anomaly scores (N,) of detectors."""
        return self._by_fold("scores", examples)

    def predictions(self, examples: Examples) -> Tensor:
        """The same for the predictions (N, targets) of regressors."""
        return self._by_fold("predictions", examples)

    def _by_fold(self, method: str, examples: Examples) -> Tensor:
        assert examples.folds is not None
        rows = {fold: np.flatnonzero(examples.folds == fold) for fold in np.unique(examples.folds).tolist()}
        parts = [getattr(self[fold], method)(Examples(examples.inputs[own])) for fold, own in rows.items()]
        return torch.cat(parts)[np.argsort(np.concatenate(list(rows.values())))]
