"""Training any network that tells true track segments from fake ones."""

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from qtorch.data.tracking.trackml import GraphBatch
from qtorch.models.minimised import ADAM, MinimisedModule, OptimizerFactory
from qtorch.nn import Graph


class EdgeClassifier(MinimisedModule):
    """Fits `network`, which maps a `Graph` to logits (E, rounds). The last column is its answer.

    With `balance_classes`, the loss weights each class by N / (2 N_class), counted on the training set.
    With `constant_rate`, the optimiser keeps its own settings in place of a one-cycle schedule.
    """

    task = "qtorch.tasks.tracking.TrackingTask"

    def __init__(
        self,
        network: nn.Module,
        optimizer: OptimizerFactory = ADAM,
        balance_classes: bool = False,
        constant_rate: bool = False,
    ) -> None:
        super().__init__(optimizer)
        self.network = network
        self.balance_classes, self.constant_rate = balance_classes, constant_rate
        self.class_weights = (1.0, 1.0)

    def forward(self, graph: Graph) -> Tensor:
        """The probability (E,) that each edge is true, in float64 so that sure edges do not tie at 1."""
        return self._logits(graph)[:, -1].cpu().double().sigmoid()

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Cross-entropy of `logits` (E, rounds) against `labels` (E,), averaged over edges and rounds.

        Every round is trained, because its scores weight the messages of the next.
        """
        weights = logits.new_tensor(self.class_weights)[labels, None] if self.balance_classes else None
        targets = labels.to(logits.dtype)[:, None].expand_as(logits)
        return binary_cross_entropy_with_logits(logits, targets, weights)

    def on_fit_start(self) -> None:
        if self.balance_classes:
            purity = self.trainer.datamodule.purity("training")  # type: ignore[attr-defined]
            self.class_weights = (0.5 / (1 - purity), 0.5 / purity)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        configured = super().configure_optimizers()
        if not (self.constant_rate and isinstance(configured, dict)):
            return configured
        optimizer = configured["optimizer"]
        for group in optimizer.param_groups:
            group.update(optimizer.defaults)  # Undoes the first step of the schedule.
        return optimizer

    def training_step(self, batch: GraphBatch) -> Tensor:
        with torch.set_grad_enabled(self.uses_gradients):
            return self.record_training(len(batch[1]), **self._means(*batch))

    def validation_step(self, batch: GraphBatch | None) -> None:
        if batch is not None:
            self.record_validation(len(batch[1]), **self._means(*batch))

    def predict_step(self, batch: GraphBatch | Graph) -> Tensor:
        """The probability (E,) that each edge of a graph is true, with or without its labels."""
        return self(batch if isinstance(batch, Graph) else batch[0])

    def _logits(self, graph: Graph) -> Tensor:
        parts = (part.to(self.dtype) if part.is_floating_point() else part for part in graph)
        return self.network(Graph(*(part.to(self.device) for part in parts)))

    def _means(self, graph: Graph, labels: Tensor) -> dict[str, Tensor]:
        logits = self._logits(graph)
        return {"loss": self.loss(logits, labels), "error": ((logits[:, -1] > 0) != labels).float().mean()}
