"""Figures of merit of a classifier with any number of classes."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from qtorch.metrics.binary import BinaryScores, confusion_matrix
from qtorch.metrics.bootstrap import resampled_means
from qtorch.metrics.rates import bounded
from qtorch.metrics.separation import kolmogorov_smirnov


@dataclass(frozen=True)
class ClassScores:
    """`probabilities` (N, classes), with true class indices `labels` (N,) and any event `weights` (N,)."""

    probabilities: Tensor
    labels: Tensor
    weights: Tensor | None = None

    @property
    def classes(self) -> int:
        """The number of classes."""
        return self.probabilities.shape[1]

    def against_rest(self, index: int) -> BinaryScores:
        """The scores of one class as signal, and all others as background."""
        return BinaryScores(self.probabilities[:, index], (self.labels == index).long(), self.weights)

    def confusion_matrix(self) -> Tensor:
        """Counts (classes, classes), indexed by label and then prediction."""
        return confusion_matrix(self.probabilities.argmax(1), self.labels, self.classes, self.weights)

    def summary(self) -> dict[str, float]:
        """For two classes, that of `BinaryScores`. For more, accuracy and mean one-against-rest AUC."""
        if self.classes == 2:
            return self.against_rest(1).summary()
        counts = self.confusion_matrix()
        return bounded({"auc": self.auc(), "accuracy": counts.trace().item() / counts.sum().item()})

    def has_every_class(self) -> bool:
        """Whether each class has a positive total weight, without which no rate is defined."""
        return len(self.labels) > 0 and bool((self.labels.bincount(self.weights, self.classes) > 0).all())

    def auc(self) -> float:
        """For more than two classes, the mean of each against the rest."""
        return float(np.mean([each.auc() for each in self._signals()]))

    def resampled_auc(self) -> np.ndarray:
        """The AUC in each bootstrap replica, (replicas,). Those of one test set are paired."""
        return np.mean([each.resampled_auc() for each in self._signals()], axis=0)

    def resampled(self) -> dict[str, np.ndarray]:
        """The same for each entry of `summary`."""
        if self.classes == 2:
            return self.against_rest(1).resampled()
        is_right = (self.probabilities.argmax(1) == self.labels).numpy()
        accuracy = resampled_means(is_right, self.against_rest(0).arrays()[2])
        return {"auc": self.resampled_auc(), "accuracy": accuracy}

    def agreement(self, other: "ClassScores") -> list[float]:
        """For each class, the KS test's p-value for its own probability here and in `other`."""
        p_values = []
        for index in range(self.classes):
            samples = []
            for scores, labels, weights in (each.against_rest(index).arrays() for each in (self, other)):
                samples += [scores[labels == 1], weights[labels == 1]]
            p_values.append(kolmogorov_smirnov(*samples).p_value)
        return p_values

    def _signals(self) -> list[BinaryScores]:
        return [self.against_rest(index) for index in ([1] if self.classes == 2 else range(self.classes))]
