"""Training any network that sorts examples into classes."""

from collections.abc import Callable, Sequence, Sized
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot

from qtorch.arguments import NonNegative, checked
from qtorch.data import ClassificationData, Examples
from qtorch.data.classification import EVALUATION_ROWS
from qtorch.metrics import ClassScores
from qtorch.models.minimised import OptimizerFactory, gathered, require_finite
from qtorch.models.network import NetworkModule
from qtorch.nn import QSVM
from qtorch.nn.kernel import WeightedBatch


class Validation(NamedTuple):
    """The outcome of one pass over the validation set, and the weights that gave it."""

    metrics: dict[str, float]
    scores: ClassScores
    state: dict[str, Tensor]


class Classifier(NetworkModule):
    """Fits a network that maps inputs (batch, ...) to logits (batch, classes) to a `ClassificationData`.

    It also takes any loaders of (inputs, class indices) or (inputs, class indices, weights).

    Args:
        network: The module, or a function that builds it from `settings`. Each `Preprocessing` in it is
            fitted to the training inputs before the first step.
        loss: "cross_entropy", "square" for the squared error of the probabilities, or "least_squares" for
            that of the logits themselves against 0 and 1.
        sparsity: Training adds this, over the root of the training size, times the sum of the network's
            `feature_norms()` to the loss. This group lasso switches off features that carry only noise.
            By default it is the network's `default_sparsity`, or else 0.
        keep_best: Whether training ends with the weights of the lowest validation loss, or with the last.
        optimizer: Builds the optimiser from the parameters. By default Adam, at the network's `default_lr`.
    """

    task = "qtorch.tasks.ClassificationTask"

    @checked
    def __init__(
        self,
        network: nn.Module | Callable[..., nn.Module],
        loss: Literal["cross_entropy", "square", "least_squares"] = "cross_entropy",
        sparsity: NonNegative | None = None,
        keep_best: bool = True,
        optimizer: OptimizerFactory | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(network, keep_best, optimizer, settings)
        self.sparsity = getattr(self.network, "default_sparsity", 0.0) if sparsity is None else sparsity
        self.loss_name: str = loss
        self._penalty = 0.0
        self.chosen: Validation | None = None
        """The validation of the weights that training ends with"""
        self._validated: list[WeightedBatch] = []

    def forward(self, inputs: Tensor) -> Tensor:
        """Class probabilities (batch, classes) of raw `inputs`, in float64 so that sure ones do not tie."""
        return _probabilities(self.network(inputs.to(self.device).to(self.dtype)))

    @torch.no_grad()
    def probabilities(self, examples: Examples) -> Tensor:
        """Class probabilities (N, classes) of any number of `examples`."""
        self.eval()
        return require_finite(torch.cat([self(inputs) for inputs in examples.input_batches(EVALUATION_ROWS)]))

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        """The loss (batch,) of each example."""
        if self.loss_name == "cross_entropy":
            return cross_entropy(logits, labels, reduction="none")
        if self.loss_name == "least_squares":
            return (logits - one_hot(labels, logits.shape[1])).square().mean(1)
        # For two classes, this is the squared error of 2 P(1) − 1 against ±1.
        return 2 * (logits.softmax(1) - one_hot(labels, logits.shape[1])).square().sum(1)

    def solve(self, data: ClassificationData) -> None:
        """Fit a `QSVM`, which takes no steps and so needs no trainer."""
        assert isinstance(self.network, QSVM)
        training, validation = self._kernel_rows(data), data.one_batch(data.validation)
        self._judge(self.network.solve(training, validation), *validation[1:])

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if stage == "fit" and isinstance(self._data, ClassificationData):
            self._penalty = self.sparsity / len(self._data.training) ** 0.5

    def training_step(self, batch: Sequence[Tensor]) -> Tensor:
        inputs, labels, weights = self._weighted(batch)
        with torch.set_grad_enabled(self.uses_gradients):
            logits = self.network(inputs)
            loss = (self.loss(logits, labels) * weights).mean()
            if self._penalty and callable(norms := getattr(self.network, "feature_norms", None)):
                loss = loss + self._penalty * norms().sum()
        return self.record_training(len(labels), loss, error=((logits.argmax(1) != labels) * weights).mean())

    def on_train_start(self) -> None:
        super().on_train_start()
        if isinstance(examples := getattr(self.trainer.train_dataloader, "dataset", None), Sized):
            self._penalty = self.sparsity / len(examples) ** 0.5

    def validation_step(self, batch: Sequence[Tensor] | None) -> None:
        if batch is not None:
            inputs, labels, weights = self._weighted(batch)
            self._validated.append((self.network(inputs).cpu(), labels.cpu(), weights.cpu()))

    def on_validation_epoch_end(self) -> None:
        joined = self._joined_batches()
        if not self.trainer.sanity_checking:
            self.log_dict(self._judge(*joined) | self.joined_metrics())

    def on_test_epoch_end(self) -> None:
        logits, labels, weights = self._joined_batches()
        scores = ClassScores(_probabilities(logits), labels.cpu(), weights.cpu().double())
        metrics = self._means(logits, labels, weights)
        if len(labels.unique()) == scores.classes:  # An AUC needs every class.
            metrics |= scores.summary()
        self.log_dict({f"test/{name}": value for name, value in metrics.items()})

    def predict_step(self, batch: Tensor | Sequence[Tensor]) -> Tensor:
        """Class probabilities (batch, classes) of a batch's inputs, with or without labels."""
        return self(batch if isinstance(batch, Tensor) else batch[0])

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        if (chosen := self.chosen) is not None:
            scores = [chosen.scores.probabilities, chosen.scores.labels, chosen.scores.weights]
            checkpoint["chosen"] = [chosen.metrics, scores, chosen.state]

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        if "chosen" in checkpoint:
            metrics, scores, state = checkpoint["chosen"]
            self.chosen = Validation(metrics, ClassScores(*scores), state)

    def _weighted(self, batch: Sequence[Tensor]) -> WeightedBatch:
        """Inputs, class indices and weights, from a loader that may give no weights."""
        inputs, labels, *weights = batch
        inputs, labels = inputs.to(self.dtype), labels.long().flatten()
        return inputs, labels, weights[0].flatten() if weights else inputs.new_ones(len(labels))

    def _joined_batches(self) -> list[Tensor]:
        """The logits, labels and weights that all processes have seen since the last call."""
        batches, self._validated = gathered(self._validated), []
        return [torch.cat(parts).to(self.device) for parts in zip(*batches, strict=True)]

    def _means(self, logits: Tensor, labels: Tensor, weights: Tensor) -> dict[str, float]:
        values = {"loss": self.loss(logits, labels), "error": logits.argmax(1) != labels}
        return {name: float((value * weights).sum() / weights.sum()) for name, value in values.items()}

    def _judge(self, logits: Tensor, labels: Tensor, weights: Tensor) -> dict[str, float]:
        """The validation metrics of the present weights, which become the chosen ones if they are better."""
        metrics = {f"val/{name}": mean for name, mean in self._means(logits, labels, weights).items()}
        if self._is_better(metrics):
            scores = ClassScores(_probabilities(logits), labels.cpu(), weights.cpu().double())
            self.chosen = Validation(metrics, scores, self._copied_state())
        return metrics


def _probabilities(logits: Tensor) -> Tensor:
    return logits.cpu().double().softmax(1)
