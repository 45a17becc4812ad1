"""Driving any `torch.optim` optimiser from Lightning, whether or not it uses gradients."""

import inspect
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Self, TypeVar

import torch
from lightning import LightningModule
from lightning.pytorch.utilities import move_data_to_device
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, distributed, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import OneCycleLR

from qtorch.data.batches import rank_and_world

T = TypeVar("T")
OptimizerFactory = Callable[[Iterable[nn.Parameter]], Optimizer]

DEFAULT_LR = 0.01
ADAM = partial(torch.optim.Adam, lr=DEFAULT_LR)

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


def is_trainable(model: nn.Module) -> bool:
    """Whether `model` has a weight to train. It may have none once its circuits are frozen."""
    return any(weight.requires_grad and weight.numel() for weight in model.parameters())


def optimizer_needs_fixed_objective(model: nn.Module) -> bool:
    """Whether `model` will build an optimiser that must see the same loss function at every step."""
    if not isinstance(model, MinimisedModule) or not is_trainable(model):
        return False
    return needs_fixed_objective(model.trial_optimizer())


def require_distributable(optimizer: object) -> None:
    """Raise a ValueError unless an optimiser, or its class, takes its step from the joined gradient alone."""
    if not getattr(optimizer, "runs_distributed", getattr(optimizer, "uses_gradients", True)):
        name = (optimizer if isinstance(optimizer, type) else type(optimizer)).__name__
        raise ValueError(
            f"The optimiser {name} cannot run distributed, since processes share only gradients. "
            "Use adam, sgd or lbfgs, or leave out trainer=ddp."
        )


def gathered(items: list[T]) -> list[T]:
    """The `items` of all processes, in order of rank. All must call it, with any tensors on the CPU."""
    if (world := rank_and_world()[1]) == 1:
        return items
    lists: list[list[T]] = [[]] * world
    distributed.all_gather_object(lists, items)
    return [item for share in lists for item in share]


class MinimisedModule(LightningModule):
    """A module whose `optimizer` is built from its parameters, and given what it asks for.

    An optimiser may declare `uses_gradients = False` or `needs_fixed_objective = True`, and is handed the
    module if it has a method `attach`. For those with momentum, `lr` is the peak of a one-cycle schedule.

    A subclass whose data comes in `qtorch.data.batches.Batches` trains on several processes, and resumes
    exactly, if its steps record their values in place of logging them:

        def training_step(self, batch):
            ...
            return self.record_training(len(labels), loss=loss, error=error)

        def validation_step(self, batch):
            if batch is not None:  # This process may have no share of the last batch.
                ...
                self.record_validation(len(labels), loss=loss, error=error)

    Each validation then logs `val/NAME` and `train/NAME`. To act on them, override `on_validation_epoch_end`
    and call `joined_metrics` there once. Whatever else later steps need, such as the best weights so far,
    goes through `on_save_checkpoint` and `on_load_checkpoint` as tensors and plain values.
    """

    def __init__(self, optimizer: OptimizerFactory = ADAM) -> None:
        super().__init__()
        self.make_optimizer = optimizer
        self.uses_gradients, self.fixed_objective = True, False
        # Counts and means since the last validation. Lightning's logging takes longer than a small step.
        self._trained: list[tuple[float | Tensor, dict[str, Tensor]]] = []
        self._validated_means: list[tuple[float | Tensor, dict[str, Tensor]]] = []

    def trial_optimizer(self) -> Optimizer:
        """An optimiser like the one that training will use. Building it draws no random number."""
        with torch.random.fork_rng(devices=[]):
            return self.make_optimizer(self.parameters())

    def record_training(self, count: float, loss: Tensor, **means: Tensor) -> Tensor:
        """The loss for `training_step` to return, from means () over this process's `count` rows or edges.

        Its value, and its gradient once DDP has averaged it, are those of the mean over the joined batch.
        """
        means = {name: mean.detach() for name, mean in {"loss": loss, **means}.items()}
        joined_count: float | Tensor = count
        if (world := rank_and_world()[1]) > 1:
            sums = count * torch.stack([loss.new_ones(()), *means.values()]).double()
            distributed.all_reduce(sums)
            joined_count, means = sums[0], dict(zip(means, (sums[1:] / sums[0]).to(loss.dtype), strict=True))
            loss = means["loss"] + (loss - loss.detach()) * (count * world / sums[0]).to(loss.dtype)
        self._trained.append((joined_count, means))
        return loss

    def record_validation(self, count: float, **means: Tensor) -> None:
        """Note the means () over this process's `count` rows or edges of a validation batch."""
        self._validated_means.append((count, {name: mean.detach().cpu() for name, mean in means.items()}))

    def joined_metrics(self) -> dict[str, float]:
        """`val/NAME` and `train/NAME` over all that any process has recorded since the last call."""
        trained, self._trained = self._trained, []
        validated, self._validated_means = gathered(self._validated_means), []
        if trained and self.fixed_objective:  # A search also tries bad points, and moves to the best.
            trained = [trained[int(torch.stack([means["loss"] for _, means in trained]).argmin())]]
        return _weighted_means("val", validated) | _weighted_means("train", trained)

    def on_validation_epoch_end(self) -> None:
        self.log_dict(self.joined_metrics())

    def test_step(self, batch: Any, index: int = 0) -> None:
        """By default a validation step, whose recorded means are logged as `test/NAME`."""
        takes_index = len(inspect.signature(self.validation_step).parameters) > 1
        self.validation_step(*((batch, index) if takes_index else (batch,)))

    def on_test_epoch_end(self) -> None:
        tested, self._validated_means = gathered(self._validated_means), []
        self.log_dict(_weighted_means("test", tested))

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: Any, *args: Any, **kwargs: Any) -> Self:
        """Lightning's way to load a checkpoint, which needs the constructor's arguments again."""
        try:
            return super().load_from_checkpoint(checkpoint_path, *args, **kwargs)
        except (KeyError, TypeError) as error:
            raise ValueError(
                f"Lightning cannot build {cls.__name__} from {checkpoint_path} ({error}). For a run's "
                "checkpoint, use qtorch.Run(path).model or qtorch.cli.checkpoint.load_run. For Lightning's "
                "own, add the constructor's arguments, as in load_from_checkpoint(path, network=network)."
            ) from error

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["trained"] = self._trained

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._trained = move_data_to_device(checkpoint.get("trained", []), self.device)

    def fix_objective(self) -> None:
        """Arrange that every step sees the same loss function."""
        raise ValueError(
            f"This optimizer needs the whole training set in one batch, which {type(self).__name__} "
            "cannot give it. Use adam, sgd or spsa."
        )

    def configure_optimizers(self) -> OptimizerLRScheduler:
        if not is_trainable(self):
            return None
        optimizer = self.make_optimizer(self.parameters())
        if self.trainer.world_size > 1:
            require_distributable(optimizer)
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


def _weighted_means(stage: str, records: list[tuple[float | Tensor, dict[str, Tensor]]]) -> dict[str, float]:
    if not records:
        return {}
    counts = torch.tensor([count for count, _ in records], dtype=torch.float64)
    columns = {name: torch.stack([means[name] for _, means in records]) for name in records[0][1]}
    return {
        f"{stage}/{name}": float(column.cpu().double() @ counts / counts.sum())
        for name, column in columns.items()
    }
