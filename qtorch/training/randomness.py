"""Random numbers that depend on the seed, the step and the process alone, so that none need be saved."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from lightning import LightningModule, Trainer, seed_everything
from lightning.pytorch.utilities.seed import isolate_rng
from torch import nn

from qtorch.training.internals import LeanCallback, batches_so_far
from qtorch.training.placement import environment


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the global generators for the length of a block. The caller's own streams then go on as before."""
    # Lightning keeps the seed in these variables, and would apply it again in the caller's own trainers.
    with isolate_rng(torch.cuda.is_initialized()), environment(PL_GLOBAL_SEED=str(seed), PL_SEED_WORKERS="0"):
        seed_everything(seed, verbose=False)
        yield


class StepSeeds:
    """Seeds the global generators, and the shots of `model`'s backends, from torch's present seed."""

    def __init__(self, model: nn.Module, rank: int = 0) -> None:
        self._seed, self._rank = torch.initial_seed(), rank
        found = (getattr(module, "backend", None) for module in model.modules())
        self._backends: list[Any] = list(
            {id(backend): backend for backend in found if hasattr(backend, "reseed")}.values()
        )

    def reseed(self, step: int) -> None:
        """Call this before each step."""
        first, second, third = (
            np.random.SeedSequence([self._seed, self._rank, step]).generate_state(3).tolist()
        )
        random.seed(first)
        np.random.seed(second)  # noqa: NPY002
        torch.default_generator.manual_seed(third)  # torch.manual_seed takes as long as a small step.
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed(third)
        for index, backend in enumerate(self._backends):
            backend.reseed(self._seed, [1 + index, self._rank, step])


class SeededSteps(LeanCallback):
    """Applies `StepSeeds` before each of Lightning's training batches."""

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._seeds = StepSeeds(pl_module, trainer.global_rank)

    def on_train_batch_start(self, trainer: Trainer, *_: Any) -> None:
        self._seeds.reseed(batches_so_far(trainer))
