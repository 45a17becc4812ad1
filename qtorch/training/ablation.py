"""Completing an ablation before the optimiser is built, with what a trial step shows of the circuits."""

import inspect
import logging
import warnings

import torch
from lightning import LightningDataModule, LightningModule
from torch import Tensor, nn

from qtorch.nn.ablation import Ablation, complete, record_inputs, trial_copy
from qtorch.training.randomness import seeded

log = logging.getLogger(__name__)


def complete_ablation(model: nn.Module, ablation: Ablation, data: object) -> None:
    """Size the linear maps, and freeze the weights that circuits take from elsewhere in the model."""
    if isinstance(model, LightningModule):
        complete(model, ablation, {} if ablation == "separable" else _inputs_of_a_step(model, data))
    else:
        for part in model.children():  # Such as the models of a cross-validation.
            complete_ablation(part, ablation, data)


def _inputs_of_a_step(model: LightningModule, data: object) -> dict[str, Tensor]:
    """What each circuit receives in a training step, or else in a validation step, of a copy."""
    twin = trial_copy(model)
    seen = record_inputs(twin)
    for step in (twin.training_step, twin.validation_step):
        try:
            with seeded(torch.initial_seed()), torch.no_grad(), warnings.catch_warnings(action="ignore"):
                batch = next(
                    iter((data if isinstance(data, LightningDataModule) else twin).train_dataloader())
                )
                step(*(batch, 0)[: len(inspect.signature(step).parameters)])
        except Exception as error:  # A step may need its trainer. Training will show any real fault.
            log.debug("The trial step of the ablation stopped at %r.", error)
        if seen:
            break
    return seen
