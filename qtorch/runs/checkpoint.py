"""model.ckpt: the weights and the config. Loading one runs none of its author's code."""

import pickle
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, cast

import lightning
import torch
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from torch import nn

from qtorch.data.readers.limits import require_archive
from qtorch.files import atomic_write
from qtorch.runs.building import (
    build_data,
    build_model,
    configured_task,
    construct,
    given_model,
    import_targets,
)
from qtorch.runs.composition import composed, explain
from qtorch.runs.config import Settings, object_groups, subject, walk, with_backend
from qtorch.runs.format1 import migrated
from qtorch.runs.memory_limit import TensorMemoryLimit
from qtorch.runs.overrides import group_of, key_of
from qtorch.runs.planning import backends_in
from qtorch.runs.trust import require_local_backends, require_own_code
from qtorch.tasks.task import Task

FORMAT_VERSION = 1

_SAVED_BACKEND = "saved"
_SPARE_BYTES = 2**28  # For tensors that a model computes and does not save.


class Trained(NamedTuple):
    """A trained model, the data module or system that it goes with, and their task."""

    task: Task
    model: Any
    data: Any


class ConfigInCheckpoints(lightning.Callback):
    """Makes the checkpoints that Lightning writes during a run open as the run's own does."""

    def __init__(self, config: Settings) -> None:
        self._config = config

    def on_save_checkpoint(self, trainer: Any, _: Any, checkpoint: dict[str, Any]) -> None:
        if trainer.datamodule is not None:
            state = trainer.datamodule.state_dict()
            checkpoint.update(format_version=FORMAT_VERSION, config=self._config, data_state=state)


def save_checkpoint(path: Path, model: nn.Module, data: Any, config: Settings, objects: bytes | None) -> None:
    """Write the checkpoint atomically. `objects` are those that stand in for config groups, pickled."""
    checkpoint = {
        "format_version": FORMAT_VERSION,
        "pytorch-lightning_version": lightning.__version__,  # With it, Lightning loads the weights too.
        "config": config,
        "state_dict": model.state_dict(),
        "data_state": data.state_dict(),
    }
    if arguments := _plain_arguments(model):  # `load_from_checkpoint` builds the model from these.
        checkpoint["hyper_parameters"] = arguments
    if objects is not None:  # As a tensor, which only trust turns back into objects.
        checkpoint["objects"] = torch.frombuffer(bytearray(objects), dtype=torch.uint8)
    with atomic_write(path) as temporary, temporary.open("wb") as stream:
        torch.save(checkpoint, stream)


def load_checkpoint(path: Path, trust: bool = False, overrides: Sequence[str] = ()) -> Trained:
    """What the checkpoint at `path` holds. `overrides` change the backend and the format of new input."""
    checkpoint = _read(path)
    config = migrated(checkpoint["config"], path)
    group = subject(config)
    settings = {
        key: value
        for key, value in config.items()
        if key in ("model", group, "backend") or not isinstance(value, dict | list)
    }
    if not trust:
        require_own_code(settings, path)
        # The model's and the data's `backend` keys are always replaced, and the saved group on request.
        used = settings | {key: with_backend(settings[key], "native") for key in ("model", group)}
        if any(override.startswith("backend=") for override in overrides):
            del used["backend"]
        require_local_backends(used, path)
    settings = _with_backend_overrides(settings, [line for line in overrides if group_of(line) == "backend"])
    import_targets(settings, Path.cwd())
    if overrides and not trust and not any(override.startswith("backend=") for override in overrides):
        _require_unbilled(settings, path)
    objects = _objects(checkpoint, path) if object_groups(settings) else {}
    task = configured_task(settings, objects)
    settings = _with_input_overrides(
        settings, task, [line for line in overrides if group_of(line) != "backend"]
    )

    too_large = f"The config in {path} asks for a model far larger than the weights that it holds."
    try:
        data = objects[group] if group in objects else build_data(settings)
        data.load_state_dict(checkpoint.get("data_state", {}))
        with TensorMemoryLimit(_SPARE_BYTES + 4 * path.stat().st_size, too_large):
            if "model" in objects:
                model = given_model(task, settings, data, objects["model"])
            else:
                model = build_model(task, settings, data)
    except (ValueError, RuntimeError, KeyError, TypeError) as error:
        raise ValueError(f"Cannot build the model in {path}: {error}") from error
    try:
        _require_stored(checkpoint["state_dict"], _SPARE_BYTES + path.stat().st_size)
        model.load_state_dict(checkpoint["state_dict"])
    except (RuntimeError, KeyError, TypeError) as error:
        raise ValueError(f"The weights in {path} do not fit the model that it describes.") from error
    return Trained(task, model.eval(), data)


def read_plain(path: Path) -> Any:
    """The tensors and plain values that `torch.save` wrote to `path`, within the limit on file size."""
    damaged = ValueError(f"{path} is damaged, or holds more than tensors and plain values.")
    try:
        require_archive(path)
    except (zipfile.BadZipFile, NotImplementedError) as error:
        raise damaged from error
    except ValueError as error:
        raise ValueError(f"Cannot read {path}: {error}") from error
    with path.open("rb") as stream:
        try:
            failing = zipfile.ZipFile(stream).testzip()  # torch.load does not verify the checksums.
            stream.seek(0)
            content = None if failing else torch.load(stream, map_location="cpu", weights_only=True)
        except Exception as error:  # The readers pass on whatever a damaged stream makes them raise.
            raise damaged from error
    if failing:
        raise ValueError(f"{path} is damaged: its content does not match its checksum.")
    return content


def _plain_arguments(model: nn.Module) -> dict[str, Any]:
    """Those that the model saved with `save_hyperparameters`, unless one would need trust to load."""
    arguments = dict(getattr(model, "hparams", {}))
    with suppress(ValueError):
        if all(type(value).__module__ == "builtins" for _, value in walk(arguments)):
            return arguments
    return {}


def _objects(checkpoint: Mapping[str, Any], path: Path) -> dict[str, Any]:
    if "objects" not in checkpoint:
        raise ValueError(
            f"{path} has only the weights of objects. Build the model again, and give its load_state_dict "
            "the file's state_dict."
        )
    return pickle.loads(checkpoint["objects"].numpy().tobytes())


def _with_backend_overrides(settings: Settings, overrides: Sequence[str]) -> Settings:
    if not overrides:
        return settings
    if "model" in object_groups(settings):
        raise ValueError("The model was given as an object, so its backend cannot be changed by a setting.")
    ConfigStore.instance().store(_SAVED_BACKEND, settings["backend"], group="backend")
    try:
        config = composed([f"backend={_SAVED_BACKEND}", *overrides])
        config.seed = settings["seed"]
        backend = OmegaConf.to_container(config.backend, resolve=True, throw_on_missing=True)
    except (HydraException, OmegaConfBaseException) as error:
        raise ValueError(explain(error, [f"backend={_SAVED_BACKEND}", *overrides])) from None
    return settings | {"backend": cast(Settings, backend)}


def _require_unbilled(settings: Settings, path: Path) -> None:
    """A change such as backend.fake=false would take saved limits, which nobody has seen, to hardware."""
    if any(each.capabilities.cost == "billed" for each in backends_in(construct(settings["backend"]))):
        raise ValueError(
            f"That would spend money with the settings in {path}. Name the whole backend: backend=ibm."
        )


def _with_input_overrides(settings: Settings, task: Task, overrides: Sequence[str]) -> Settings:
    allowed = [f"data.{name}" for name in task.input_settings if name in (settings.get("data") or {})]
    for override in overrides:
        if (key := key_of(override)) not in allowed:
            formats = f" and {', '.join(allowed)}" if allowed else ""
            raise ValueError(f"Of this trained model, only the backend{formats} can be changed, not {key}.")
        value = OverridesParser.create().parse_overrides([override])[0].value()
        settings = settings | {"data": settings["data"] | {key.removeprefix("data."): value}}
    return settings


def _require_stored(state: dict[str, Any], size: int) -> None:
    """A tensor can repeat one stored number to any shape, and some models take their shapes from it."""
    if sum(value.nbytes for value in state.values() if isinstance(value, torch.Tensor)) > size:
        raise RuntimeError("The tensors are larger than the file.")


def _read(path: Path) -> dict[str, Any]:
    if not path.exists():
        raise FileNotFoundError(f"There is no trained model at {path}.")
    checkpoint = read_plain(path)
    match checkpoint:
        case {"format_version": version} if version != FORMAT_VERSION:
            raise ValueError(f"{path} has format {version}, but this qtorch reads format {FORMAT_VERSION}.")
        case {
            "format_version": _,
            "config": {"model": {"_target_": _}, "backend": dict(), "seed": int()} as config,
            "state_dict": dict(),
        } if any(
            isinstance(config.get(group), dict) and "_target_" in config[group]
            for group in ("data", "system")
        ):
            return checkpoint
        case {"pytorch-lightning_version": _} if "config" not in checkpoint:
            raise ValueError(
                f"{path} is a Lightning checkpoint, which has no config to build the model from. Call your "
                "module's load_from_checkpoint, as in Classifier.load_from_checkpoint(path, network=network)."
            )
    raise ValueError(f"{path} is not a qtorch checkpoint.")
