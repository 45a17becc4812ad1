"""Letting a backend with limits rehearse a run, so that it can refuse one that would not finish."""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.plugins import CheckpointIO, TorchCheckpointIO
from torch import nn

from qtorch.backends import Backend
from qtorch.training.fit import FitOptions

_DEPTH = 3  # A module may keep its backends in a dictionary of one of its helpers.


def backends_in(*parts: Any) -> list[Backend]:
    """One of each kind of backend that these models, data modules or backends hold."""
    level: list[Any] = [
        each for part in parts for each in (part.modules() if isinstance(part, nn.Module) else [part])
    ]
    found: list[Backend] = []
    for _ in range(_DEPTH + 1):
        found += [each for each in level if Backend in type(each).__mro__]
        held = (each if type(each) is dict else getattr(each, "__dict__", {}) for each in level)
        level = list({id(value): value for values in held for value in values.values()}.values())
    return list({backend.describe(): backend for backend in found}.values())


@contextmanager
def planned(backends: list[Backend], work: Callable[[], object]) -> Iterator[None]:
    """`Backend.planned` for each of the `backends`."""
    with ExitStack() as stack:
        for backend in backends:
            stack.enter_context(backend.planned(work))
        yield


def understudies(objects: Mapping[str, Any]) -> dict[str, Any]:
    """Copies of a caller's objects to rehearse with. Data that runs no circuit keeps sharing its examples."""
    try:
        return {
            name: copy.deepcopy(each) if name == "model" or backends_in(each) else copy.copy(each)
            for name, each in objects.items()
        }
    except (TypeError, RuntimeError) as error:
        raise ValueError(
            f"The run's cost cannot be foreseen, as its objects cannot be copied: {error}"
        ) from error


def without_output(options: FitOptions) -> FitOptions:
    """The `options` for a fit that shows no progress, and saves no checkpoint or profile."""
    trainer = options.trainer
    silent = {
        "callbacks": [each for each in trainer["callbacks"] if not isinstance(each, ProgressBar)],
        "plugins": [*(each for each in trainer["plugins"] if not isinstance(each, CheckpointIO)), _NoFiles()],
        "enable_progress_bar": False,
        "profiler": None,
    }
    return options._replace(trainer={**trainer, **silent})


class _NoFiles(TorchCheckpointIO):
    """The checkpoint callbacks stay, since saved progress holds their state."""

    def save_checkpoint(self, *_: Any, **__: Any) -> None:
        """Nothing is written."""

    def remove_checkpoint(self, *_: Any, **__: Any) -> None:
        """Nothing is removed."""
