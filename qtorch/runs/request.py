"""What a caller asks of training, whether from the command line or from Python."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hydra.core.config_store import ConfigStore
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf, read_write
from omegaconf.errors import OmegaConfBaseException

from qtorch.runs.composition import Folder, composed, explain, without_hydra
from qtorch.runs.overrides import as_typed, group_of, key_of

_OBJECT_OPTION = "object"


class Request(NamedTuple):
    """A composed config, and what a run needs to know of how it came about."""

    config: DictConfig
    folder: Path
    overrides: Sequence[str]
    choices: Mapping[str, str | None]
    """The option taken in each config group"""
    directory: Path
    """Where relative paths lead from, and where the user's own modules may lie"""
    folder_is_named: bool = False
    job_cores: int | None = None
    """The run's share of the machine, if it is one of a sweep's parallel jobs"""
    objects: Mapping[str, Any] = {}
    """Those given in place of a config group, by its name"""
    examples: Any = None
    """Data that was given in memory"""


def python_request(
    overrides: Sequence[str], folder: Folder, config_dir: Folder, model: Any, data: Any
) -> Request:
    """The request that the arguments of `qtorch.train` make."""
    named = [f"{group}={name}" for group, name in (("model", model), ("data", data)) if isinstance(name, str)]
    overrides = [as_typed(override) for override in (*named, *overrides)]
    model, data = (None if isinstance(part, str) else part for part in (model, data))
    objects, examples, implied = ({}, None, []) if model is data is None else _given(model, data, overrides)
    # The user's own choices win, as with data=jets for a DataFrame of jets.
    implied = [override for override in implied if key_of(override) not in map(key_of, overrides)]
    try:
        config = composed([*implied, *overrides], config_dir)
        for group, instance in objects.items():
            with read_write(config.hydra):
                config.hydra.runtime.choices[group] = type(getattr(instance, "network", instance)).__name__
        run_dir = str(config.hydra.run.dir) if folder is None else folder
    except (HydraException, OmegaConfBaseException) as error:
        raise ValueError(explain(error, [*implied, *overrides], config_dir)) from None
    choices: Any = OmegaConf.to_container(config.hydra.runtime.choices)
    settings = without_hydra(config)
    if "model" in objects:  # It has its own optimiser and backend.
        settings.optimizer = choices["optimizer"] = None
        if "backend" not in (settings.get("data") or {}):
            settings.backend, choices["backend"] = {}, None
    is_named = folder is not None or "hydra.run.dir" in map(key_of, overrides)
    place = Path(run_dir).expanduser().absolute()
    return Request(settings, place, overrides, choices, Path.cwd(), is_named, None, objects, examples)


def _given(model: Any, data: Any, overrides: Sequence[str]) -> tuple[dict[str, Any], Any, list[str]]:
    """The objects by config group, any examples in memory, and the overrides that stand for them."""
    from torch.utils.data import DataLoader, Dataset

    from qtorch.physics.system import System
    from qtorch.runs import given

    objects = {} if model is None else {"model": model}
    examples, implied = None, list[str]()
    if isinstance(data, os.PathLike):
        raise ValueError(f"Name a file as a setting: 'data=table', 'data.path={data}'.")
    if any(isinstance(part, DataLoader | Dataset) for part in (data if isinstance(data, tuple) else [data])):
        raise ValueError(
            "A run needs a data module. Wrap your datasets in one with "
            "lightning.LightningDataModule.from_datasets(training, validation, test, batch_size=N)."
        )
    if given.is_in_memory(data):
        examples, implied = given.training_examples(data)
        if "data.path" in map(key_of, overrides):
            raise ValueError("Give either data.path or data in memory, not both.")
    elif data is not None:
        objects["system" if isinstance(data, System) else "data"] = data
    elif "data" not in map(key_of, overrides):
        raise ValueError("Give the model its data or system too, as data=OBJECT or as 'data=NAME'.")
    fixed = [*objects, *(("optimizer", "backend") if "model" in objects else ())]
    if idle := [override for override in overrides if group_of(override) in fixed]:
        raise ValueError(f"{idle[0]} cannot change an object that is already built. Build it that way.")
    for group, instance in objects.items():
        ConfigStore.instance().store(_OBJECT_OPTION, given.placeholder(instance), group=group)
        implied.append(f"{group}={_OBJECT_OPTION}")
    if objects.keys() == {"model", "system"}:
        implied.append("~data")
    return objects, examples, implied
