"""progress.ckpt: the state of training between two steps, from which a stopped run continues exactly."""

import io
import logging
import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.loggers import Logger
from torch import Tensor

from qtorch.data.batches import Batches
from qtorch.files import atomic_write
from qtorch.training import internals
from qtorch.training.internals import LeanCallback

log = logging.getLogger(__name__)

State = dict[str, Any]

SAVE_SECONDS = 2.0
SAVING_SHARE = 0.01
"""The largest share of the time that saving may take, so a large state is saved less often"""

_FORMAT_VERSION = 1
START_AGAIN = "Delete the run's progress.ckpt to resume from the beginning."
_CHANGED = "The data has changed since the run stopped."


class LoggedRows(Logger):
    """Keeps what is logged, so that a resumed run can write its log again without a gap or a repeat."""

    name = version = ""

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[tuple[dict[str, float], int | None]] = []

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self.rows.append((plain_numbers(metrics), step))

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """They are in the config."""


class Checkpointer:
    """Saves a run's progress to `path` now and then, and hands back what was `saved` before it stopped.

    Without a `path`, nothing is saved. `inputs` are the digests of the files that the run reads.
    """

    def __init__(
        self, path: Path | None = None, saved: State | None = None, inputs: State | None = None
    ) -> None:
        is_ours = (
            isinstance(saved, dict) and saved.get("format_version") == _FORMAT_VERSION and "fit" in saved
        )
        if saved is not None and not is_ours:
            raise ValueError("The saved progress was not written by this version of qtorch.")
        if saved is not None and saved.get("inputs") != inputs:
            raise ValueError(_CHANGED)
        self._path, self._inputs = path, inputs
        self._saved = saved if saved and "state" in saved else None
        self._fits, self._warned = 0, False
        self._finished: list[State] = (saved or {}).get("finished", [])
        self._recalled = 0

    def keep(self, result: State) -> None:
        """Save the `result` of a fit that has finished, which `recall` gives back in a resumed run."""
        rows = self.logged.rows if self._fits else []
        self._finished.append({"result": result, "fits": self._fits, "logged": rows})
        self._recalled += 1
        if self._path is not None:
            self._write({})

    def recall(self, logger: Logger | bool) -> State | None:
        """The next result that was kept before the stop, if any. Its fit is logged again, and skipped."""
        if self._recalled == len(self._finished):
            return None
        with restoring():
            kept = self._finished[self._recalled]
            self._fits, self._recalled = kept["fits"], self._recalled + 1
            if isinstance(logger, Logger):
                for metrics, step in kept["logged"]:
                    logger.log_metrics(metrics, step)
            return kept["result"]

    def begin(self, logger: Logger | bool) -> State | None:
        """Start a fit. If it is the one that was stopped, log its rows again and return its state."""
        self._fits += 1
        self.logged = LoggedRows()
        self._start = time.perf_counter()
        self._due = self._start + SAVE_SECONDS
        if self._saved is None or self._saved["fit"] != self._fits:
            return None
        saved, self._saved = self._saved, None
        with restoring():
            self._start -= saved["seconds"]
            self.logged.rows = saved["logged"]
            if isinstance(logger, Logger):
                for metrics, step in self.logged.rows:
                    logger.log_metrics(metrics, step)
            log.info("Resuming after step %d.", saved["step"])
            return saved["state"]

    @property
    def seconds(self) -> float:
        """How long the fit has trained, before and after any stop."""
        return time.perf_counter() - self._start

    def save_if_due(self, step: int, state: Callable[[], State]) -> None:
        """Save the state after `step`, if enough time has passed. A full disk keeps the earlier one."""
        # A task may fit several times. While it repeats an earlier fit, the later one's progress must stay.
        if self._path is None or self._saved is not None or (start := time.perf_counter()) < self._due:
            return
        self._write({"step": step, "seconds": self.seconds, "logged": self.logged.rows, "state": state()})
        end = time.perf_counter()
        self._due = end + max(SAVE_SECONDS, (end - start) / SAVING_SHARE)

    def _write(self, progress: State) -> None:
        assert self._path is not None
        facts = {"format_version": _FORMAT_VERSION, "fit": self._fits, "inputs": self._inputs}
        torch.save(facts | {"finished": self._finished} | progress, content := io.BytesIO())
        try:
            with atomic_write(self._path) as temporary:
                temporary.write_bytes(content.getbuffer())
        except OSError as error:
            if not self._warned:
                log.warning("Training goes on, but its progress could not be saved: %s", error)
            self._warned = True


class ExactResume(LeanCallback):
    """Saves a trainer's state as a batch starts, and puts a `saved` one back at that same point.

    Lightning's own checkpoints are taken within a step, and restart with a validation or a log row missing.
    """

    def __init__(self, checkpointer: Checkpointer, saved: State | None) -> None:
        self._checkpointer, self._saved = checkpointer, saved

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        loader = trainer.train_dataloader
        # With any other loader, only starting again gives the same batches.
        has_no_data = trainer.datamodule is None and trainer.num_training_batches == 1  # type: ignore[attr-defined]
        self._can_save = isinstance(loader, Batches) or has_no_data
        self._saved = trainer.strategy.broadcast(self._saved)
        if self._saved is not None and isinstance(loader, Batches):
            with restoring():
                loader.seek(*self._saved["position"])

    def on_train_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, index: int
    ) -> None:
        if self._saved is not None:
            saved, self._saved = self._saved, None
            with restoring():
                if trainer.is_global_zero and not _is_close(saved["data"], _fingerprint(trainer, batch)):
                    raise ValueError(f"{_CHANGED} {START_AGAIN}")
                _restore(trainer, pl_module, saved)
        elif self._can_save and index % trainer.accumulate_grad_batches == 0:
            self._checkpointer.save_if_due(
                trainer.global_step, lambda: _state(trainer, pl_module, batch, index)
            )


def plain_numbers(values: Mapping[str, Any]) -> dict[str, float]:
    """`values` without NumPy's types, which could not be loaded safely."""
    return {name: value if isinstance(value, int) else float(value) for name, value in values.items()}


@contextmanager
def restoring() -> Iterator[None]:
    """Turns the failure to use a saved state into one message."""
    try:
        yield
    except (RuntimeError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"The saved progress does not fit this run. {START_AGAIN}") from error


def _parts(trainer: Trainer, model: LightningModule) -> dict[str, Any]:
    """Everything that has a `state_dict`, by name."""
    schedules = [config.scheduler for config in trainer.lr_scheduler_configs]
    parts = [model, *trainer.optimizers, *schedules, trainer.precision_plugin, *internals.counters(trainer)]
    callbacks = {callback.state_key: callback for callback in internals.callbacks(trainer)}
    return {f"{index} {type(part).__name__}": part for index, part in enumerate(parts)} | callbacks


def _state(trainer: Trainer, model: LightningModule, batch: Any, index: int) -> State:
    extras: State = {}
    model.on_save_checkpoint(extras)
    return {
        # Leaving out empty states lets a resumed run show or hide its progress bar.
        "parts": {key: state for key, part in _parts(trainer, model).items() if (state := part.state_dict())},
        "extras": extras,
        "loop": internals.loop_state(trainer),
        "metrics": dict(trainer.callback_metrics),
        "position": (trainer.current_epoch, index),
        "data": _fingerprint(trainer, batch),
    }


def _restore(trainer: Trainer, model: LightningModule, saved: State) -> None:
    model.on_load_checkpoint(saved["extras"])
    parts = _parts(trainer, model)
    for key, state in saved["parts"].items():
        parts[key].load_state_dict(state)
    internals.restore_loop(trainer, saved["loop"])
    trainer.callback_metrics.update(saved["metrics"])


def _fingerprint(trainer: Trainer, batch: Any) -> list[float]:
    """The length of an epoch, and sums over a batch. Another processor may round those differently."""
    sums = [float(tensor.cpu().abs().double().sum()) for tensor in _tensors(batch)]
    return [trainer.num_training_batches, *sums]


def _tensors(batch: Any) -> Iterator[Tensor]:
    if isinstance(batch, Tensor):
        yield batch
    elif isinstance(batch, dict | list | tuple):
        for part in batch.values() if isinstance(batch, dict) else batch:
            yield from _tensors(part)


def _is_close(saved: list[float], present: list[float]) -> bool:
    return len(saved) == len(present) and all(
        math.isclose(one, other, rel_tol=1e-6) for one, other in zip(saved, present, strict=True)
    )
