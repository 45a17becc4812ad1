"""Running Lightning's trainer on any model and data module."""

import logging
import math
import time
import warnings
from typing import Any, NamedTuple

from hydra.utils import instantiate
from lightning import Callback, LightningDataModule, LightningModule
from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities.exceptions import MisconfigurationException, SIGTERMException
from lightning.pytorch.utilities.warnings import PossibleUserWarning

from qtorch.models.callbacks import DivergenceGuard, History, RunProgressBar, RunTimeEstimate


class Fit(NamedTuple):
    """How training went."""

    validation: dict[str, float]
    """The validation scores after the last step"""
    epochs: list[dict[str, float]]
    """What was logged up to each validation"""
    seconds: float


def fit(
    model: LightningModule,
    data: LightningDataModule,
    trainer_config: dict[str, Any],
    logger: Logger | bool = False,
) -> Fit:
    """Train `model` in place. Raises a FloatingPointError if it diverges."""
    _quieten_lightning()
    history, guard = History(), DivergenceGuard()
    callbacks: list[Callback | dict[str, Any]] = [
        history,
        guard,
        RunTimeEstimate(),
        *trainer_config.get("callbacks", []),
    ]
    if trainer_config.get("enable_progress_bar", True):
        callbacks.append(RunProgressBar())
    trainer = instantiate(trainer_config, callbacks=callbacks, logger=logger, _convert_="all")
    start = time.perf_counter()
    try:
        trainer.fit(model, datamodule=data)
        seconds = time.perf_counter() - start
        if not history.is_current(trainer):
            trainer.validate(model, datamodule=data, verbose=False)
    except MisconfigurationException as error:
        raise ValueError(str(error)) from error
    except ValueError as error:
        # QuantumLayer refuses NaN before it reaches the loss. The data is finite, so training made it.
        if "NaN" in str(error) and trainer.global_step > 0:
            guard.check_final(trainer, math.nan)
        raise
    except SIGTERMException:
        raise KeyboardInterrupt from None  # Lightning would exit with status 0.
    validation = {name: value for name, value in history.epochs[-1].items() if name.startswith("val/")}
    guard.check_final(trainer, validation["val/loss"])
    return Fit(validation, history.epochs, seconds)


def _quieten_lightning() -> None:
    """Hide its adverts, its advice on loader workers (our data is in memory) and its own deprecations."""
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    warnings.filterwarnings("ignore", message=".*LeafSpec")
