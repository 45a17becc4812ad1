"""Driving any `torch.optim` optimiser from Lightning, whether or not it uses gradients."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from lightning import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import OneCycleLR

OptimizerFactory = Callable[[Iterable[nn.Parameter]], Optimizer]

_WARM_UP_FRACTION = 0.15
_LEAST_SCHEDULED_STEPS = 10  # A shorter cycle would spend its few steps at a rate of nearly zero.


def require_finite(scores: Tensor) -> Tensor:
    """`scores`, unless some are NaN or infinite."""
    if not scores.isfinite().all():
        raise FloatingPointError("The model gives NaN scores, so its weights have diverged or are damaged.")
    return scores


def needs_fixed_objective(optimizer: object) -> bool:
    """Whether an optimiser, or its class, must see the same loss function at every step."""
    kind = optimizer if isinstance(optimizer, type) else type(optimizer)
    return getattr(optimizer, "needs_fixed_objective", issubclass(kind, torch.optim.LBFGS))


class MinimisedModule(LightningModule):
    """A module whose `optimizer` is built from its parameters, and given what it asks for.

    An optimiser may declare `uses_gradients = False` or `needs_fixed_objective = True`, and is handed the
    module if it has a method `attach`. For those with momentum, `lr` is the peak of a one-cycle schedule.
    """

    def __init__(self, optimizer: OptimizerFactory = torch.optim.Adam) -> None:
        super().__init__()
        self.make_optimizer = optimizer
        self.uses_gradients, self.fixed_objective = True, False

    def fix_objective(self) -> None:
        """Arrange that every step sees the same loss function."""
        raise ValueError(
            f"This optimizer needs the whole training set in one batch, which {type(self).__name__} "
            "cannot give it. Use adam, sgd or spsa."
        )

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = self.make_optimizer(self.parameters())
        self.uses_gradients = getattr(optimizer, "uses_gradients", True)
        self.fixed_objective = needs_fixed_objective(optimizer)
        if self.fixed_objective:
            self.fix_objective()
        if hasattr(optimizer, "attach"):
            optimizer.attach(self)
        steps = self.trainer.estimated_stepping_batches
        if not 1 <= steps < float("inf"):
            raise ValueError("Set trainer.max_steps or trainer.max_epochs to a positive number.")
        if steps < _LEAST_SCHEDULED_STEPS or not optimizer.defaults.keys() & {"betas", "momentum"}:
            return optimizer
        # The schedule would overwrite a momentum that the user has set.
        adaptive = "betas" in optimizer.defaults
        schedule = OneCycleLR(
            optimizer,
            optimizer.defaults["lr"],
            int(steps),
            pct_start=_WARM_UP_FRACTION,
            cycle_momentum=adaptive,
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_train_start(self) -> None:
        if self.fixed_objective or not self.uses_gradients:
            self.eval()  # These optimisers compare losses, which dropout would make random.

    def backward(self, loss: Tensor, *args: Any, **kwargs: Any) -> None:
        if self.uses_gradients:
            super().backward(loss, *args, **kwargs)
