"""Figures of merit of a classifier with any number of classes."""

from dataclasses import dataclass

from torch import Tensor

from qtorch.metrics.binary import BinaryScores, confusion_matrix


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
        counts, areas = self.confusion_matrix(), [self.against_rest(i).auc() for i in range(self.classes)]
        return {"auc": sum(areas) / self.classes, "accuracy": counts.trace().item() / counts.sum().item()}
