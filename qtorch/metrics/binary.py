"""Figures of merit of a two-class classifier."""

from dataclasses import dataclass

import numpy as np
import torch
from sklearn.metrics import roc_curve
from torch import Tensor
from torchmetrics.functional.classification import binary_roc, multiclass_confusion_matrix

from qtorch.metrics.bootstrap import resampled_auc, resampled_means
from qtorch.metrics.rates import bounded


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

    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The scores, labels and weights (N,) for NumPy. Without weights, each is 1."""
        weights = np.ones(len(self.labels)) if self.weights is None else self.weights.double().numpy()
        return self.scores.numpy(), self.labels.numpy(), weights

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
        """The area under the ROC curve. Negative weights can push it outside [0, 1]; see `summary`."""
        if len(self.labels.unique()) < 2:
            raise ValueError("The AUC is undefined, because the labels do not include both classes.")
        false_rate, true_rate = self.roc()
        return float(torch.trapezoid(true_rate.double(), false_rate.double()))

    def false_positive_rate(self, efficiency: float) -> float:
        """The share of the background that passes where the ROC curve first reaches `efficiency`."""
        false_rate, true_rate = self.roc()
        after = int((true_rate >= efficiency).int().argmax())
        segment = slice(max(after - 1, 0), after + 1)
        return float(np.interp(efficiency, true_rate[segment], false_rate[segment]))

    def rejection(self, efficiency: float = 0.5) -> float:
        """1 / the false positive rate at `efficiency`.

        If no background passes, this is the number of background examples: a lower limit, and not infinity.
        """
        rate = min(self.false_positive_rate(efficiency), 1.0)
        return float(1 / rate if rate > 0 else (self.labels == 0).sum())

    def summary(self) -> dict[str, float]:
        """Accuracy, AUC, efficiency (recall) and purity (precision; 0 when nothing is accepted).

        One that negative weights push outside [0, 1] is clipped, and gains the entry NAME_clipped.
        """
        (rejected, false_accepted), (missed, found) = self.confusion_matrix().tolist()
        rates = {
            "auc": self.auc(),
            "accuracy": (found + rejected) / (found + rejected + missed + false_accepted),
            "efficiency": found / (found + missed),
            "purity": found / (found + false_accepted or 1),
        }
        return bounded(rates)

    def resampled_auc(self) -> np.ndarray:
        """The AUC in each bootstrap replica, (replicas,). Those of one test set are paired."""
        scores, labels, weights = self.arrays()
        return resampled_auc(scores, labels == 1, weights)

    def resampled(self) -> dict[str, np.ndarray]:
        """The same for each entry of `summary`. The purity is left out if nothing is accepted."""
        _, labels, weights = self.arrays()
        accepted = self.decide(self.scores).numpy()
        replicas = {
            "auc": self.resampled_auc(),
            "accuracy": resampled_means(accepted == labels, weights),
            "efficiency": resampled_means(accepted, weights * labels),
        }
        if (weights * accepted).any():
            replicas["purity"] = resampled_means(labels, weights * accepted)
        return replicas
