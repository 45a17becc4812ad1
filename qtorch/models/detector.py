"""Training any network that learns a background and scores how anomalous an example is."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from qtorch.arguments import checked
from qtorch.data import ClassificationData, Examples
from qtorch.data.classification import EVALUATION_ROWS
from qtorch.models.minimised import OptimizerFactory, gathered, require_finite
from qtorch.models.network import NetworkModule
from qtorch.nn.detectors import OneClassMachine
from qtorch.nn.whitening import RowPreprocessing


class Validation(NamedTuple):
    """One pass over the validation background: its `scores` and `weights` (N,), and the model's `state`."""

    metrics: dict[str, float]
    scores: Tensor
    weights: Tensor
    state: dict[str, Tensor]


class Detector(NetworkModule):
    """Fits a network that maps inputs (batch, ...) to scores (batch,), by lowering the background's mean.

    It also takes any loaders of (inputs,), (inputs, labels) or (inputs, labels, weights). Labels are ignored.

    Args:
        network: The module, or a function that builds it from `settings`. Each `Preprocessing` in it is
            fitted to the training inputs before the first step.
        keep_best: Whether training ends with the weights of the lowest validation loss, or with the last.
        robust: Whether events far from the background's peak count less in the loss, so that neither its
            tails nor any anomalies among it pull the model towards them. It applies to `QAE`, `OneClassQSVM`
            and `Autoencoder`.
        optimizer: Builds the optimiser from the parameters. By default Adam, at the network's `default_lr`.
    """

    task = "qtorch.tasks.anomalies.AnomalyTask"

    @checked
    def __init__(
        self,
        network: nn.Module | Callable[..., nn.Module],
        keep_best: bool = True,
        robust: bool = True,
        optimizer: OptimizerFactory | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(network, keep_best, optimizer, settings)
        self.robust = robust
        self.chosen: Validation | None = None
        """The validation of the weights that training ends with"""
        self._validated: list[tuple[Tensor, Tensor, Tensor]] = []

    def forward(self, inputs: Tensor) -> Tensor:
        """The scores (batch,) of raw `inputs`. A higher one is more anomalous."""
        return self.network(inputs.to(self.device).to(self.dtype))

    @torch.no_grad()
    def scores(self, examples: Examples) -> Tensor:
        """The scores (N,) of any number of `examples`, in float64."""
        self.eval()
        batches = [self(inputs).cpu().double() for inputs in examples.input_batches(EVALUATION_ROWS)]
        return require_finite(torch.cat(batches))

    def solve(self, data: ClassificationData) -> None:
        """Fit a one-class SVM, which takes no steps and so needs no trainer."""
        assert isinstance(self.network, OneClassMachine)
        inputs, _, weights = self._kernel_rows(data)
        self.network.solve(inputs, weights * self._emphasis(inputs))
        inputs, _, weights = data.one_batch(data.validation)
        self._judge(self.scores(data.validation), weights, self._emphasis(inputs))

    def training_step(self, batch: Sequence[Tensor]) -> Tensor:
        with torch.set_grad_enabled(self.uses_gradients):
            losses = self(batch[0]) * self._emphasis(batch[0])
            return self.record_training(len(losses), (losses * _weights(batch)).mean())

    def validation_step(self, batch: Sequence[Tensor] | None) -> None:
        if batch is not None:
            self._validated.append(
                (self(batch[0]).cpu(), _weights(batch).cpu(), self._emphasis(batch[0]).cpu())
            )

    def on_validation_epoch_end(self) -> None:
        joined = self._joined_batches()
        if not self.trainer.sanity_checking:
            self.log_dict(self._judge(*joined) | self.joined_metrics())

    def on_test_epoch_end(self) -> None:
        self.log("test/mean_score", _mean(*self._joined_batches()[:2]))

    def predict_step(self, batch: Tensor | Sequence[Tensor]) -> Tensor:
        """The scores (batch,) of a batch's inputs."""
        return self(batch if isinstance(batch, Tensor) else batch[0])

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        if self.chosen is not None:
            checkpoint["chosen"] = list(self.chosen)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        if "chosen" in checkpoint:
            self.chosen = Validation(*checkpoint["chosen"])

    def _emphasis(self, inputs: Tensor) -> Tensor:
        """The factor (batch,) on each event's score in the loss."""
        if self.robust and isinstance(rows := getattr(self.network, "preprocess", None), RowPreprocessing):
            return rows.emphasis(inputs.to(self.device).to(self.dtype)).to(inputs.device)
        return inputs.new_ones(len(inputs))

    def _joined_batches(self) -> list[Tensor]:
        """The scores, weights and emphases that all processes have seen since the last call."""
        batches, self._validated = gathered(self._validated), []
        return [torch.cat(parts) for parts in zip(*batches, strict=True)]

    def _judge(self, scores: Tensor, weights: Tensor, emphasis: Tensor) -> dict[str, float]:
        if self._is_better(metrics := {"val/loss": _mean(scores * emphasis, weights)}):
            self.chosen = Validation(metrics, scores.double(), weights.double(), self._copied_state())
        return metrics


def _weights(batch: Sequence[Tensor]) -> Tensor:
    return batch[2].flatten() if len(batch) > 2 else batch[0].new_ones(len(batch[0]))


def _mean(scores: Tensor, weights: Tensor) -> float:
    return float(scores.double() @ weights.double() / weights.double().sum())
