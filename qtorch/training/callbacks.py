"""Lightning callbacks that watch a run."""

import logging
import math
import time
from datetime import timedelta
from typing import Any

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import ProgressBar
from tqdm import tqdm

from qtorch.engine.crowding import CROWDING
from qtorch.training.internals import LeanCallback, validate_after_batch

log = logging.getLogger(__name__)


class History(LeanCallback):
    """Keeps the logged values at every validation, with its step, for the learning curves."""

    def __init__(self) -> None:
        self.epochs: list[dict[str, float]] = []

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not trainer.sanity_checking:
            self.epochs.append({"step": trainer.global_step})
            self.on_train_epoch_end(trainer, pl_module)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # Means over an epoch are logged only after its validation.
        if self.is_current(trainer):
            self.epochs[-1].update({name: float(value) for name, value in trainer.callback_metrics.items()})

    def is_current(self, trainer: Trainer) -> bool:
        """Whether the latest step has been validated."""
        return bool(self.epochs) and self.epochs[-1]["step"] == trainer.global_step

    def state_dict(self) -> dict[str, Any]:
        return {"epochs": self.epochs}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.epochs = state_dict["epochs"]


class ValidationInSteps(LeanCallback):
    """Validates every `interval` steps. Lightning counts batches, and accumulated gradients take several."""

    def __init__(self, interval: int) -> None:
        self._interval, self._step_before = interval, 0

    def on_train_batch_start(self, trainer: Trainer, *_: Any) -> None:
        self._step_before = trainer.global_step

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        is_due = trainer.global_step // self._interval > self._step_before // self._interval
        validate_after_batch(trainer, is_due)


class CoreSharing(LeanCallback):
    """Lets a model without circuits, too, give way when other programs need the cores."""

    def on_train_batch_start(self, *_: Any) -> None:
        CROWDING.look(time.perf_counter())


class DivergenceGuard(LeanCallback):
    """Fails a run whose loss stops being finite, or ends far above where it began."""

    MAX_GROWTH = 10.0
    GPU_STEPS_PER_CHECK = 25  # Reading a loss makes the host wait for the card.

    def __init__(self) -> None:
        self.first_loss: float | None = None
        self._latest = torch.tensor(math.inf)

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any) -> None:
        if "loss" not in (outputs or {}):  # A module that steps its own optimisers need not return one.
            return
        self._latest = outputs["loss"]
        if self.first_loss is None:
            self.first_loss = float(self._latest)
        is_due = self._latest.is_cpu or trainer.global_step % self.GPU_STEPS_PER_CHECK == 0
        if is_due and not math.isfinite(loss := float(self._latest)):
            self._fail(trainer, loss)

    def state_dict(self) -> dict[str, Any]:
        return {"first_loss": self.first_loss}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.first_loss = state_dict["first_loss"]

    def check_final(self, trainer: Trainer, loss: float) -> None:
        """Judge the trained model's validation loss. Bounded circuits can diverge without reaching NaN.

        If only the validation loss has grown, the model has overfitted, which is no failure.
        """
        if self.first_loss is None:
            return
        # A ratio says nothing of a loss that can be negative, such as an energy.
        if not math.isfinite(loss) or min(loss, float(self._latest)) > self.MAX_GROWTH * self.first_loss > 0:
            self._fail(trainer, loss)

    def _fail(self, trainer: Trainer, loss: float) -> None:
        raise FloatingPointError(
            f"Training diverged: the loss went from {self.first_loss:.3g} to {loss:.3g} "
            f"by step {trainer.global_step}. Try a smaller optimizer.lr."
        )


class RunTimeEstimate(LeanCallback):
    """Says how long a slow run will take, as soon as its steps show it."""

    WATCH_SECONDS, WORTH_SAYING_SECONDS = 3.0, 60.0

    def __init__(self) -> None:
        self._first: tuple[float, int] | None = None
        self._done = False

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        now, step = time.perf_counter(), trainer.global_step
        # The clock starts after the first step, which also compiles.
        began, first_step = self._first = self._first or (now, step)
        if not self._done and step > first_step and now - began >= self.WATCH_SECONDS:
            self._done, step_seconds = True, (now - began) / (step - first_step)
            left = step_seconds * (trainer.estimated_stepping_batches - step)
            if self.WORTH_SAYING_SECONDS <= left < math.inf:
                log.info(
                    "At %.2g s a step, training will take about %s more.",
                    step_seconds,
                    timedelta(seconds=round(left)),
                )


class RunProgressBar(ProgressBar):
    """One bar for the whole run. Lightning's own restarts at each epoch, and ours last about a second."""

    def __init__(self) -> None:
        super().__init__()
        self._enabled = True
        self._bar = tqdm(disable=True)

    def disable(self) -> None:
        self._enabled = False

    def enable(self) -> None:
        self._enabled = True

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        steps = trainer.estimated_stepping_batches
        self._bar = tqdm(desc="Training", total=steps, unit="step", mininterval=1, disable=not self._enabled)

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        self._bar.update(trainer.global_step - self._bar.n)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        logged = trainer.callback_metrics.items()
        self._bar.set_postfix({name: float(value) for name, value in logged if "val/" in name}, refresh=False)

    def on_train_end(self, *_: Any) -> None:
        self._bar.close()

    def on_exception(self, *_: Any) -> None:
        self._bar.close()
