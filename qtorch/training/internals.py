"""The parts of Lightning and DDP that we use although their manuals do not show them.

Lightning's own checkpoints cannot resume a run exactly, so we save its counters ourselves. The tests of
resuming cover all of this, and the dependency on Lightning is capped at the release that passes them.
"""

from operator import attrgetter
from typing import Any

from lightning import Callback, Trainer

_COUNTERS = attrgetter(
    "epoch_progress",
    "epoch_loop.batch_progress",
    "epoch_loop.automatic_optimization.optim_progress",
    "epoch_loop.manual_optimization.optim_step_progress",
    "epoch_loop.val_loop.batch_progress",
)
_HOOKS_OF_A_STEP = (
    "on_train_batch_start",
    "on_before_zero_grad",
    "on_before_backward",
    "on_after_backward",
    "on_before_optimizer_step",
    "on_train_batch_end",
    "on_validation_batch_start",
    "on_validation_batch_end",
)


def counters(trainer: Trainer) -> tuple[Any, ...]:
    """The counts of epochs, batches and optimiser steps. Each has a `state_dict`."""
    return _COUNTERS(trainer.fit_loop)


def loop_state(trainer: Trainer) -> dict[str, Any]:
    """What the training loop keeps beside its counters, such as the step that loggers are given."""
    return trainer.fit_loop.epoch_loop.on_save_checkpoint()


def restore_loop(trainer: Trainer, state: dict[str, Any]) -> None:
    """Put back a `loop_state`."""
    trainer.fit_loop.epoch_loop.on_load_checkpoint(state)


class LeanCallback(Callback):
    """A callback that Lightning passes over at each hook of a step that it does not define.

    Lightning times every hook that is callable, and so the empty ones cost as much as a small circuit does.
    """

    def __init_subclass__(cls) -> None:
        for hook in _HOOKS_OF_A_STEP:
            if getattr(cls, hook) is getattr(Callback, hook):
                setattr(cls, hook, None)


def batches_so_far(trainer: Trainer) -> int:
    """The number of training batches that have finished, over all epochs."""
    return trainer.fit_loop.total_batch_idx


def validate_after_batch(trainer: Trainer, wanted: bool) -> None:
    """Decide whether the training batch that is ending is followed by a validation."""
    trainer.val_check_batch = 1 if wanted else 2**62


def skip_buffer_broadcast(trainer: Trainer) -> None:
    """Keep DDP from sharing the model's buffers before the next forward pass."""
    trainer.strategy.model.require_forward_param_sync = False  # type: ignore[union-attr]


def callbacks(trainer: Trainer) -> list[Callback]:
    """All the trainer's callbacks, with those that Lightning and the model have added."""
    return trainer.callbacks  # type: ignore[attr-defined]
