"""Figures of merit of a two-class classifier."""

from dataclasses import dataclass

from torch import Tensor
from torchmetrics.functional.classification import binary_auroc, binary_confusion_matrix, binary_roc


@dataclass(frozen=True)
class BinaryScores:
    """`scores` (N,) are probabilities of class 1, never logits. `labels` (N,) are the integers 0 and 1."""

    scores: Tensor
    labels: Tensor

    @staticmethod
    def decide(scores: Tensor) -> Tensor:
        """The more probable class, 0 or 1, for each score."""
        return (scores > 0.5).long()

    def confusion_matrix(self) -> Tensor:
        """Counts (2, 2), indexed by label and then prediction."""
        return binary_confusion_matrix(self.decide(self.scores), self.labels)

    def roc(self) -> tuple[Tensor, Tensor]:
        """False and true positive rates at every distinct threshold."""
        return binary_roc(self.scores, self.labels)[:2]

    def auc(self) -> float:
        """The area under the ROC curve."""
        if len(self.labels.unique()) < 2:
            raise ValueError("The AUC is undefined, because the labels do not include both classes.")
        return float(binary_auroc(self.scores, self.labels))

    def summary(self) -> dict[str, float]:
        """Accuracy, AUC, efficiency (recall) and purity (precision; 0 when nothing is accepted)."""
        (rejected, false_accepted), (missed, found) = self.confusion_matrix().tolist()
        return {
            "auc": self.auc(),
            "accuracy": (found + rejected) / len(self.labels),
            "efficiency": found / (found + missed),
            "purity": found / max(found + false_accepted, 1),
        }
