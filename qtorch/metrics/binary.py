"""Figures of merit of a two-class classifier."""

from dataclasses import dataclass

import numpy as np
import torch
from sklearn.metrics import roc_curve
from torch import Tensor
from torchmetrics.functional.classification import binary_roc, multiclass_confusion_matrix


def confusion_matrix(predictions: Tensor, labels: Tensor, classes: int, weights: Tensor | None) -> Tensor:
    """Counts or summed `weights` (classes, classes), indexed by label and then prediction."""
    if weights is None:
        return multiclass_confusion_matrix(predictions, labels, classes)
    return (labels * classes + predictions).bincount(weights, classes**2).reshape(classes, classes)


@dataclass(frozen=True)
class BinaryScores:
    """`scores` (N,) are probabilities of class 1, never logits. `labels` (N,) are the integers 0 and 1.

    With event `weights` (N,), each example counts by its weight, sign included.
    """

    scores: Tensor
    labels: Tensor
    weights: Tensor | None = None

    @staticmethod
    def decide(scores: Tensor) -> Tensor:
        """The more probable class, 0 or 1, for each score."""
        return (scores > 0.5).long()

    def confusion_matrix(self) -> Tensor:
        """Counts (2, 2), indexed by label and then prediction."""
        return confusion_matrix(self.decide(self.scores), self.labels, 2, self.weights)

    def roc(self) -> tuple[Tensor, Tensor]:
        """False and true positive rates at every distinct threshold."""
        if self.weights is None:
            return binary_roc(self.scores, self.labels)[:2]
        # torchmetrics takes no weights.
        rates = roc_curve(self.labels, self.scores, sample_weight=self.weights, drop_intermediate=False)
        return torch.tensor(rates[0]), torch.tensor(rates[1])

    def auc(self) -> float:
        """The area under the ROC curve."""
        if len(self.labels.unique()) < 2:
            raise ValueError("The AUC is undefined, because the labels do not include both classes.")
        false_rate, true_rate = self.roc()
        return float(torch.trapezoid(true_rate.double(), false_rate.double()))

    def rejection(self, efficiency: float = 0.5) -> float:
        """1 / the false positive rate where the ROC curve first reaches `efficiency`.

        If no background passes, this is the number of background examples: a lower limit, and not infinity.
        """
        false_rate, true_rate = self.roc()
        after = int((true_rate >= efficiency).int().argmax())
        segment = slice(max(after - 1, 0), after + 1)
        rate = np.interp(efficiency, true_rate[segment], false_rate[segment])
        return float(1 / rate if rate > 0 else (self.labels == 0).sum())

    def summary(self) -> dict[str, float]:
        """Accuracy, AUC, efficiency (recall) and purity (precision; 0 when nothing is accepted)."""
        (rejected, false_accepted), (missed, found) = self.confusion_matrix().tolist()
        return {
            "auc": self.auc(),
            "accuracy": (found + rejected) / (found + rejected + missed + false_accepted),
            "efficiency": found / (found + missed),
            "purity": found / (found + false_accepted or 1),
        }
