"""Training any network that tells true track segments from fake ones."""

from collections.abc import Callable, Iterable

import torch
from lightning import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.optim import Optimizer
from torch.optim.lr_scheduler import OneCycleLR

from qtorch.nn import Graph

_WARM_UP_FRACTION = 0.15


class EdgeClassifier(LightningModule):
    """Fits `network`, which maps a `Graph` to logits (E, rounds). The last column is its answer.

    `optimizer` builds the optimiser from the parameters. Its learning rate is the peak of one cycle.
    """

    def __init__(
        self, network: nn.Module, optimizer: Callable[[Iterable[nn.Parameter]], Optimizer] = torch.optim.Adam
    ) -> None:
        super().__init__()
        self.network = network
        self.make_optimizer = optimizer

    def forward(self, graph: Graph) -> Tensor:
        """The probability (E,) that each edge is true, in float64 so that sure edges do not tie at 1."""
        return self._logits(graph)[:, -1].cpu().double().sigmoid()

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Cross-entropy of `logits` (E, rounds) against `labels` (E,), averaged over edges and rounds.

        Every round is trained, because its scores weight the messages of the next.
        """
        return binary_cross_entropy_with_logits(logits, labels.to(logits.dtype)[:, None].expand_as(logits))

    def training_step(self, batch: tuple[Graph, Tensor]) -> Tensor:
        return self._step("train", *batch)

    def validation_step(self, batch: tuple[Graph, Tensor]) -> Tensor:
        return self._step("val", *batch)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        steps = self.trainer.estimated_stepping_batches
        if not 1 <= steps < float("inf"):
            raise ValueError("Set trainer.max_steps or trainer.max_epochs to a positive number.")
        optimizer = self.make_optimizer(self.parameters())
        schedule = OneCycleLR(optimizer, optimizer.defaults["lr"], int(steps), pct_start=_WARM_UP_FRACTION)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def _logits(self, graph: Graph) -> Tensor:
        return self.network(
            Graph(*(part.to(self.dtype) if part.is_floating_point() else part for part in graph))
        )

    def _step(self, stage: str, graph: Graph, labels: Tensor) -> Tensor:
        logits = self._logits(graph)
        loss = self.loss(logits, labels)
        error = ((logits[:, -1] > 0) != labels).float().mean()
        values = {f"{stage}/loss": loss, f"{stage}/error": error}
        self.log_dict(values, on_step=False, on_epoch=True, batch_size=len(labels))
        return loss
