"""The models of a cross-validation, as one."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor, nn

from qtorch.data import Examples
from qtorch.models.classifier import Classifier


class CrossValidated(nn.Module):
    """A `Classifier` for each fold, which was trained on the other folds. `model[i]` is that of fold i."""

    def __init__(self, members: Iterable[Classifier]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    def __len__(self) -> int:
        return len(self.members)

    def __iter__(self) -> Iterator[Classifier]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, fold: int) -> Classifier:
        member = self.members[fold]
        assert isinstance(member, Classifier)
        return member

    def forward(self, inputs: Tensor, folds: Tensor | None = None) -> Tensor:
        """Class probabilities (batch, classes) of raw `inputs`, each from the model of its fold (batch,)."""
        if folds is None:
            raise ValueError(
                "Each fold has its own model. Call model(inputs, folds), or one of them: model[0](inputs)."
            )
        folds = folds.cpu()
        parts = [self[fold](inputs[folds == fold]) for fold in folds.unique().tolist()]
        return torch.cat(parts)[folds.argsort(stable=True).argsort()]

    def probabilities(self, examples: Examples) -> Tensor:
        """Class probabilities (N, classes) of any number of `examples`, by their `folds`."""
        assert examples.folds is not None
        rows = {fold: np.flatnonzero(examples.folds == fold) for fold in np.unique(examples.folds).tolist()}
        parts = [self[fold].probabilities(Examples(examples.inputs[own])) for fold, own in rows.items()]
        return torch.cat(parts)[np.argsort(np.concatenate(list(rows.values())))]
