"""Running Lightning's trainer, or a model's own steps, so that a stopped run can continue."""

import copy
import logging
import math
import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from lightning import Callback, LightningDataModule, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint, ModelSummary, ProgressBar
from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities.exceptions import MisconfigurationException, SIGTERMException

from qtorch.checks import NotFiniteError
from qtorch.models.minimised import gathered, is_trainable
from qtorch.models.stepwise import StepwiseModule
from qtorch.training.callbacks import (
    CoreSharing,
    DivergenceGuard,
    History,
    RunProgressBar,
    RunTimeEstimate,
    ValidationInSteps,
)
from qtorch.training.checkpointing import Checkpointer, ExactResume, plain_numbers, restoring
from qtorch.training.placement import Placement
from qtorch.training.processes import KnownPlacement, ReproducibleDDP
from qtorch.training.randomness import SeededSteps, StepSeeds, seeded

log = logging.getLogger(__name__)


class Fit(NamedTuple):
    """How training went."""

    validation: dict[str, float]
    """The validation scores after the last step"""
    epochs: list[dict[str, float]]
    """What was logged up to each validation"""
    seconds: float
    device: torch.device = torch.device("cpu")
    """Where it trained. Afterwards the model is on the CPU"""


class FitOptions(NamedTuple):
    """What a run gives a task to train with. It serves for any number of fits, as in cross-validation."""

    trainer: Mapping[str, Any]
    """The arguments of Lightning's trainer. Each fit gets its own copy of the callbacks among them"""
    logger: Logger | bool = False
    checkpointer: Checkpointer | None = None
    placement: Placement = Placement()
    trainer_class: type[Trainer] = Trainer

    def with_callbacks(self, *callbacks: Callback) -> "FitOptions":
        """These options with further callbacks."""
        joined = [*self.trainer.get("callbacks", []), *callbacks]
        return self._replace(trainer={**self.trainer, "callbacks": joined})


def fit_stepwise(model: StepwiseModule, options: FitOptions) -> Fit:
    """Train `model` in place by its own steps. Raises a FloatingPointError if it diverges."""
    checkpointer, seeds = options.checkpointer or Checkpointer(), StepSeeds(model)
    history: list[dict[str, float]] = []
    if saved := checkpointer.begin(options.logger):
        with restoring():
            model.restore(saved["model"])
            history = saved["history"]
    seeds.reseed(len(history))
    for values in model.steps():
        step = len(history) + 1
        require_finite_values(values, f"at step {step}")
        history.append({"step": step, **plain_numbers(values)})
        if isinstance(options.logger, Logger):
            for logger in (options.logger, checkpointer.logged):
                logger.log_metrics(values, step)
        checkpointer.save_if_due(step, lambda: {"model": model.progress(), "history": history})
        seeds.reseed(step)
    return Fit({}, history, checkpointer.seconds)


def fit_with_trainer(model: LightningModule, data: LightningDataModule | None, options: FitOptions) -> Fit:
    """Train `model` in place with Lightning. Raises a FloatingPointError if it diverges.

    Without `data`, the model supplies its own loaders.
    """
    if any(weight.numel() for weight in model.parameters()) and not is_trainable(model):
        log.warning("No weight of this model is trainable, so it is tested as it was initialised.")
        idle = {"limit_train_batches": 0, "val_check_interval": 1.0, "check_val_every_n_epoch": 1}
        options = options._replace(trainer={**options.trainer, **idle})
    checkpointer, history, guard = options.checkpointer or Checkpointer(), History(), DivergenceGuard()
    resume = ExactResume(checkpointer, checkpointer.begin(options.logger))
    logger = [options.logger, checkpointer.logged] if isinstance(options.logger, Logger) else options.logger
    _keep_freed_memory()
    with _plain_errors():
        trainer = _trainer(options, logger, [resume, SeededSteps(), history, guard, RunTimeEstimate()])
        try:
            trainer.fit(model, datamodule=data)
            seconds = checkpointer.seconds
            if trainer.enable_validation and not history.is_current(trainer):
                trainer.validate(model, datamodule=data, verbose=False)
        except NotFiniteError:
            # QuantumLayer refuses NaN before it reaches the loss. The data is finite, so training made it.
            if trainer.global_step > 0:
                guard.check_final(trainer, math.nan)
            raise
    latest = history.epochs[-1] if history.epochs else {}
    validation = {name: value for name, value in latest.items() if name.startswith(("val/", "val_"))}
    if "val/loss" in validation:
        guard.check_final(trainer, validation["val/loss"])
    return Fit(validation, history.epochs, seconds, trainer.strategy.root_device)


def fit_in_turn(models: Sequence[LightningModule], fit: Callable[[int], Fit], options: FitOptions) -> Fit:
    """Train each of the `models` by calling `fit` with its number. A resumed run skips the finished ones.

    The result has the means of their validation scores, and their epochs one after another.
    """
    checkpointer, seed, fits = options.checkpointer or Checkpointer(), torch.initial_seed(), []
    for number, model in enumerate(models):
        # Only the first process has the saved progress.
        if (kept := gathered([checkpointer.recall(options.logger)])[0]) is None:
            with seeded(seed):
                result = fit(number)
            kept = {"fit": [*result[:3], str(result.device)], "weights": model.state_dict(), "extras": {}}
            model.on_save_checkpoint(kept["extras"])
            checkpointer.keep(kept)
        else:
            with restoring():
                model.load_state_dict(kept["weights"])
                model.on_load_checkpoint(kept["extras"])
        validation, epochs, seconds, device = kept["fit"]
        fits.append(Fit(validation, epochs, seconds, torch.device(device)))
    StepSeeds(torch.nn.ModuleList(models)).reseed(0)  # So that the test's shots are the same after a stop.
    means = {name: sum(each.validation[name] for each in fits) / len(fits) for name in fits[0].validation}
    epochs = [epoch for each in fits for epoch in each.epochs]
    return Fit(means, epochs, sum(each.seconds for each in fits), fits[-1].device)


def evaluate(model: LightningModule, data: LightningDataModule, device: torch.device) -> dict[str, float]:
    """What `model` logs in Lightning's test loop, in this process alone."""
    trainer = Trainer(
        accelerator=device.type,
        devices=1 if device.index is None else [device.index],
        precision="64-true" if model.dtype == torch.float64 else None,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        plugins=[KnownPlacement(Placement())],
    )
    with _plain_errors():
        results = trainer.test(model, datamodule=data, verbose=False)
    return {name: value for result in results for name, value in result.items()}


def require_finite_values(values: Mapping[str, float], when: str) -> None:
    """Fail as diverged if any of the values is NaN or infinite."""
    for name, value in values.items():
        if not math.isfinite(value):
            raise FloatingPointError(f"Training diverged: {name} is {value} {when}.")


def _keep_freed_memory() -> None:
    """Stop glibc from returning each step's memory to the system, only to fault it in again at the next.

    It keeps up to twice the largest block that has been freed, and counts blocks of up to 32 MiB.
    """
    torch.empty(31 << 20, dtype=torch.uint8, device="cpu")


def _trainer(options: FitOptions, logger: list[Logger] | bool, ours: Sequence[Callback]) -> Trainer:
    arguments = dict(options.trainer)
    callbacks = [*ours, CoreSharing(), *copy.deepcopy(arguments.get("callbacks", []))]

    def has(kind: type) -> bool:
        return any(isinstance(callback, kind) for callback in callbacks)

    # Lightning refuses a callback whose switch is off, and ours are off by default.
    for kind, switch in ((Checkpoint, "enable_checkpointing"), (ModelSummary, "enable_model_summary")):
        if has(kind):
            arguments[switch] = True
    if arguments.get("enable_progress_bar", True) and not has(ProgressBar):
        callbacks.append(RunProgressBar())
    if isinstance(interval := arguments.get("val_check_interval"), int) and (
        arguments.get("accumulate_grad_batches", 1) > 1
    ):
        callbacks.append(ValidationInSteps(interval))
    if options.placement.world > 1:
        callbacks.append(ReproducibleDDP())
    plugins = [KnownPlacement(options.placement), *arguments.get("plugins", [])]
    arguments.update(callbacks=callbacks, logger=logger, plugins=plugins)
    return options.trainer_class(**arguments)


@contextmanager
def _plain_errors() -> Iterator[None]:
    """Turn Lightning's ways of stopping into a ValueError or a KeyboardInterrupt."""
    on_interrupt = signal.getsignal(signal.SIGINT)
    try:
        yield
    except MisconfigurationException as error:
        raise ValueError(str(error)) from error
    except SystemExit as stop:  # Lightning's answer to Ctrl-C, and to SIGTERM, where its status is 0.
        if isinstance(stop, SIGTERMException) or isinstance(stop.__context__, KeyboardInterrupt):
            signal.signal(signal.SIGINT, on_interrupt)  # Lightning expects to exit, and ignores further ones.
            raise KeyboardInterrupt from None
        raise
