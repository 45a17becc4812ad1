"""Training any network that predicts one or more quantities."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn

from qtorch.arguments import checked
from qtorch.data import ClassificationData, Examples
from qtorch.data.classification import EVALUATION_ROWS
from qtorch.models.minimised import OptimizerFactory, require_finite
from qtorch.models.network import NetworkModule
from qtorch.nn.regression import TargetUnits


class _Chosen(NamedTuple):
    metrics: dict[str, float]
    state: dict[str, Tensor]


class Regressor(NetworkModule):
    """Fits a network that maps inputs (batch, ...) to (batch, targets) to a `TableData` with `target`.

    The loss is the mean over rows and targets of a function of the pull: the residual over the target's
    error if the data has one, and otherwise over the target's spread in training.

    Args:
        network: The module, or a function that builds it from `settings`. Each `Preprocessing` and
            `TargetUnits` in it is fitted to the training set before the first step.
        loss: "square", which with errors is χ² per point, or "huber", which is linear beyond a pull of 1.
        keep_best: Whether training ends with the weights of the lowest validation loss, or with the last.
        optimizer: Builds the optimiser from the parameters. By default Adam, at the network's `default_lr`.
    """

    task = "qtorch.tasks.regression.RegressionTask"

    @checked
    def __init__(
        self,
        network: nn.Module | Callable[..., nn.Module],
        loss: Literal["square", "huber"] = "square",
        keep_best: bool = True,
        optimizer: OptimizerFactory | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(network, keep_best, optimizer, settings)
        self.loss_name = loss

    def forward(self, inputs: Tensor) -> Tensor:
        """The predictions (batch, targets) for raw `inputs`, in the targets' units."""
        return self.network(inputs.to(self.device).to(self.dtype)).reshape(inputs.shape[0], -1)

    @torch.no_grad()
    def predictions(self, examples: Examples) -> Tensor:
        """The predictions (N, targets) for any number of `examples`, in float64."""
        self.eval()
        parts = [self(inputs).cpu().double() for inputs in examples.input_batches(EVALUATION_ROWS)]
        return require_finite(torch.cat(parts))

    def loss(self, pulls: Tensor) -> Tensor:
        """The loss of each of the `pulls` (batch, targets)."""
        if self.loss_name == "square":
            return pulls.square()
        return 2 * nn.functional.huber_loss(pulls, torch.zeros_like(pulls), reduction="none")

    def prepare(self, data: ClassificationData) -> None:
        if data.purpose != "regression":
            raise ValueError("A Regressor needs targets. Name them, as in TableData(target=...).")
        for module in self.modules() if not self.prepared else ():
            if isinstance(module, TargetUnits):
                module.fit(data.training_sample()[1][..., 0])
        super().prepare(data)

    def training_step(self, batch: Sequence[Tensor]) -> Tensor:
        with torch.set_grad_enabled(self.uses_gradients):
            return self.record_training(len(batch[0]), self._mean_loss(*batch))

    def validation_step(self, batch: Sequence[Tensor] | None) -> None:
        if batch is not None:
            self.record_validation(len(batch[0]), loss=self._mean_loss(*batch))

    def on_validation_epoch_end(self) -> None:
        self.log_dict(metrics := self.joined_metrics())
        if self._is_better(metrics) and not self.trainer.sanity_checking:
            self.chosen = _Chosen({"val/loss": metrics["val/loss"]}, self._copied_state())

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        if self.chosen is not None:
            checkpoint["chosen"] = list(self.chosen)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        if "chosen" in checkpoint:
            self.chosen = _Chosen(*checkpoint["chosen"])

    def _mean_loss(self, inputs: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
        predictions, (targets, errors) = self(inputs), truth.unbind(2)
        if predictions.shape != targets.shape:
            raise ValueError(
                f"The network has {predictions.shape[1]} outputs for {targets.shape[1]} targets."
            )
        return (self.loss((predictions - targets) / errors).mean(1) * weights).mean()
