"""What the modules share that train one network on separate examples."""

import copy
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from qtorch.backends import resolve
from qtorch.data import ClassificationData
from qtorch.models.minimised import DEFAULT_LR, MinimisedModule, OptimizerFactory
from qtorch.nn import Preprocessing, QuantumLayer
from qtorch.nn.kernel import KernelMachine, WeightedBatch

log = logging.getLogger(__name__)

_FITTING_ROWS = 20_000


class NetworkModule(MinimisedModule):
    """Builds a `network`, fits each `Preprocessing` in it, and ends with the weights of the `chosen` step.

    A subclass sets `chosen` at each validation that `_is_better`. It has the `metrics` and the `state`.
    """

    def __init__(
        self,
        network: nn.Module | Callable[..., nn.Module],
        keep_best: bool,
        optimizer: OptimizerFactory | None,
        settings: Mapping[str, Any],
    ) -> None:
        if isinstance(network, nn.Module) and settings:
            raise ValueError(f"The network is already built, so it cannot take {sorted(settings)}.")
        built = network if isinstance(network, nn.Module) else network(**settings)
        super().__init__(optimizer or partial(torch.optim.Adam, lr=getattr(built, "default_lr", DEFAULT_LR)))
        self.network, self.keep_best = built, keep_best
        self.chosen: Any = None
        # A buffer, so that training a loaded model further does not change its preprocessing.
        self.prepared = nn.Buffer(torch.tensor(False))

    def prepare(self, data: ClassificationData) -> None:
        """Fit the preprocessing to the training set, unless that has been done."""
        if not self.prepared:
            self._fit_preprocessing(data.training_sample()[0])

    def setup(self, stage: str) -> None:
        if stage == "fit":
            self.chosen = None
            if isinstance(self._data, ClassificationData):
                self.prepare(self._data)

    def fix_objective(self) -> None:
        if isinstance(self._data, ClassificationData):
            self._data.batch_size = None

    def on_train_start(self) -> None:
        super().on_train_start()
        if self.fixed_objective and self.trainer.num_training_batches != 1:
            raise ValueError(
                "This optimizer needs the whole training set in one batch, but the loader has several. "
                "Change the loader, or use adam, sgd or spsa."
            )
        self._last_step = self.trainer.estimated_stepping_batches
        if not self.prepared and any(isinstance(module, Preprocessing) for module in self.modules()):
            self._fit_preprocessing(_first_inputs(self.trainer.train_dataloader))  # type: ignore[arg-type]

    def on_train_batch_end(self, *_: Any) -> None:
        if self.global_step >= self._last_step:
            self.trainer.should_stop = True  # Makes Lightning validate the last step too.

    def on_fit_end(self) -> None:
        if self.chosen is not None:
            self.load_state_dict(self.chosen.state)

    @property
    def _data(self) -> object:
        return self.trainer.datamodule  # type: ignore[attr-defined]

    def _fit_preprocessing(self, inputs: Tensor) -> None:
        # In `setup`, `self.device` already names the GPU that the module has yet to move to.
        inputs = inputs.to(self.prepared.device).to(self.dtype)
        for module in self.modules():
            if isinstance(module, Preprocessing):
                module.fit(inputs)
        self.prepared.fill_(True)

    def _kernel_rows(self, data: ClassificationData) -> WeightedBatch:
        """Prepare a `KernelMachine`, and return as many training examples as it takes."""
        assert isinstance(self.network, KernelMachine)
        training = data.training_sample(self.network.max_rows)
        if (used := len(training[0])) < len(data.training):
            log.warning(
                "The SVM uses %d of the %d training examples; see model.max_rows.", used, len(data.training)
            )
        self.prepare(data)
        return training

    def _is_better(self, metrics: Mapping[str, float]) -> bool:
        if self.chosen is None or not self.keep_best:
            return True
        return bool(metrics["val/loss"] < self.chosen.metrics["val/loss"])

    def _copied_state(self) -> dict[str, Tensor]:
        return {name: value.clone() for name, value in self.state_dict().items()}


def is_cheap(model: nn.Module) -> bool:
    """Whether circuits beyond the test's are harmless: not so on hardware, or on a slow simulation of it."""
    layers = [module for module in model.modules() if isinstance(module, QuantumLayer)]
    return all(resolve(layer.backend).capabilities.cost == "low" for layer in layers)


def _first_inputs(loader: Iterable[Sequence[Tensor]]) -> Tensor:
    """The inputs (rows, ...) of a loader's first batches."""
    batches, rows = [], 0
    for inputs, *_ in copy.copy(loader):  # A loader may count its passes as epochs.
        batches.append(inputs)
        if (rows := rows + len(inputs)) >= _FITTING_ROWS:
            break
    return torch.cat(batches)
