"""Training any network that sorts examples into classes."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot

from qtorch.checks import require_choice
from qtorch.data import ClassificationData, Examples
from qtorch.data.classification import EVALUATION_ROWS
from qtorch.metrics import ClassScores
from qtorch.models.minimised import DEFAULT_LR, MinimisedModule, OptimizerFactory, gathered, require_finite
from qtorch.nn import QSVM, Preprocessing
from qtorch.nn.kernel import Batch

log = logging.getLogger(__name__)


class Validation(NamedTuple):
    """The outcome of one pass over the validation set, and the weights that gave it."""

    metrics: dict[str, float]
    scores: ClassScores
    state: dict[str, Tensor]


class Classifier(MinimisedModule):
    """Fits a network that maps inputs (batch, ...) to logits (batch, classes) to a `ClassificationData`.

    Args:
        network: The module, or a function that builds it from `settings`. Each `Preprocessing` in it is
            fitted to the training inputs before the first step.
        loss: "cross_entropy", or "square" for the squared error of the probabilities.
        sparsity: Training adds this, over the root of the training size, times the sum of the network's
            `feature_norms()` to the loss. This group lasso switches off features that carry only noise.
            By default it is the network's `default_sparsity`, or else 0.
        keep_best: Whether training ends with the weights of the lowest validation loss, or with the last.
        optimizer: Builds the optimiser from the parameters. By default Adam, at the network's `default_lr`.
    """

    task = "classification"

    def __init__(
        self,
        network: nn.Module | Callable[..., nn.Module],
        loss: str = "cross_entropy",
        sparsity: float | None = None,
        keep_best: bool = True,
        optimizer: OptimizerFactory | None = None,
        **settings: Any,
    ) -> None:
        require_choice(["cross_entropy", "square"], loss=loss)
        if isinstance(network, nn.Module) and settings:
            raise ValueError(f"The network is already built, so it cannot take {sorted(settings)}.")
        built = network if isinstance(network, nn.Module) else network(**settings)
        super().__init__(optimizer or partial(torch.optim.Adam, lr=getattr(built, "default_lr", DEFAULT_LR)))
        self.network = built
        sparsity = getattr(built, "default_sparsity", 0.0) if sparsity is None else sparsity
        if not isinstance(sparsity, int | float) or not sparsity >= 0:
            raise ValueError(f"sparsity must be a number of zero or more, not {sparsity!r}.")
        self.loss_name, self.sparsity, self.keep_best = loss, sparsity, keep_best
        self._penalty = 0.0
        self.chosen: Validation | None = None
        """The validation of the weights that training ends with"""
        # A buffer, so that training a loaded model further does not change its preprocessing.
        self.prepared = nn.Buffer(torch.tensor(False))
        self._validated: list[Batch] = []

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
        # For two classes, this is the squared error of 2 P(1) − 1 against ±1.
        return 2 * (logits.softmax(1) - one_hot(labels, logits.shape[1])).square().sum(1)

    def prepare(self, data: ClassificationData) -> None:
        """Fit the preprocessing to the training set, unless that has been done."""
        if not self.prepared:
            # In `setup`, `self.device` already names the GPU that the module has yet to move to.
            inputs = data.training_sample()[0].to(self.prepared.device).to(self.dtype)
            for module in self.modules():
                if isinstance(module, Preprocessing):
                    module.fit(inputs)
            self.prepared.fill_(True)

    def solve(self, data: ClassificationData) -> None:
        """Fit a `QSVM`, which takes no steps and so needs no trainer."""
        assert isinstance(self.network, QSVM)
        training = data.training_sample(self.network.max_rows)
        if (used := len(training[0])) < len(data.training):
            log.warning(
                "The SVM uses %d of the %d training examples; see model.max_rows.", used, len(data.training)
            )
        self.prepare(data)
        validation = data.one_batch(data.validation)
        self._judge(self.network.solve(training, validation), *validation[1:])

    def setup(self, stage: str) -> None:
        if stage == "fit":
            self.chosen = None
            if isinstance(self._data, ClassificationData):
                self.prepare(self._data)
                self._penalty = self.sparsity / len(self._data.training) ** 0.5

    def fix_objective(self) -> None:
        if isinstance(self._data, ClassificationData):
            self._data.batch_size = None

    def training_step(self, batch: Batch) -> Tensor:
        inputs, labels, weights = batch
        with torch.set_grad_enabled(self.uses_gradients):
            logits = self.network(inputs)
            loss = (self.loss(logits, labels) * weights).mean()
            if self._penalty and callable(norms := getattr(self.network, "feature_norms", None)):
                loss = loss + self._penalty * norms().sum()
        return self.record_training(len(labels), loss, error=((logits.argmax(1) != labels) * weights).mean())

    def on_train_batch_end(self, *_: Any) -> None:
        if self.global_step >= self._last_step:
            self.trainer.should_stop = True  # Makes Lightning validate the last step too.

    def on_train_start(self) -> None:
        super().on_train_start()
        if self.fixed_objective and self.trainer.num_training_batches != 1:
            raise ValueError(
                "This optimizer needs the whole training set in one batch, but the loader has several. "
                "Change the loader, or use adam, sgd or spsa."
            )
        self._last_step = self.trainer.estimated_stepping_batches

    def validation_step(self, batch: Batch | None) -> None:
        if batch is not None:
            self._validated.append((self.network(batch[0]).cpu(), batch[1].cpu(), batch[2].cpu()))

    def on_validation_epoch_end(self) -> None:
        batches, self._validated = gathered(self._validated), []
        if not self.trainer.sanity_checking:
            joined = (torch.cat(parts).to(self.device) for parts in zip(*batches, strict=True))
            self.log_dict(self._judge(*joined) | self.joined_metrics())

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

    def on_fit_end(self) -> None:
        if self.chosen is not None:
            self.load_state_dict(self.chosen.state)

    @property
    def _data(self) -> object:
        return self.trainer.datamodule  # type: ignore[attr-defined]

    def _judge(self, logits: Tensor, labels: Tensor, weights: Tensor) -> dict[str, float]:
        """The validation metrics of the present weights, which become the chosen ones if they are better."""
        values = {"val/loss": self.loss(logits, labels), "val/error": logits.argmax(1) != labels}
        metrics = {name: float((each * weights).sum() / weights.sum()) for name, each in values.items()}
        if self.chosen is None or not self.keep_best or metrics["val/loss"] < self.chosen.metrics["val/loss"]:
            scores = ClassScores(_probabilities(logits), labels.cpu(), weights.cpu().double())
            state = {name: value.clone() for name, value in self.state_dict().items()}
            self.chosen = Validation(metrics, scores, state)
        return metrics


def _probabilities(logits: Tensor) -> Tensor:
    return logits.cpu().double().softmax(1)
