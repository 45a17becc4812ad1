"""Building the task, data, model and trainer that a run's settings describe."""

import copy
import inspect
import sys
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate
from torch import nn

from qtorch.arguments import check
from qtorch.checks import suggestion
from qtorch.engine.memory import memory_limit
from qtorch.nn.ablation import Ablation
from qtorch.runs.config import Settings, object_groups, subject, walk, with_backend
from qtorch.runs.format1 import BEGUN_WITH
from qtorch.runs.memory_limit import TensorMemoryLimit
from qtorch.runs.planning import backends_in
from qtorch.tasks.task import Task, find_task

# The values with which a config leaves a trainer's setting to the task. Release 0.2.0 saved "from_model".
_LEFT_TO_TASK = {
    "max_steps": (None, "auto", "from_model"),
    "val_check_interval": (None, "auto", "from_model"),
    "check_val_every_n_epoch": (None, "auto", "from_model"),
    "gradient_clip_val": ("auto", "from_model"),
}


def construct(node: Mapping[str, Any], /, *positional: Any, **arguments: Any) -> Any:
    """Hydra's `instantiate`, which here raises a constructor's own error in place of a wrapper."""
    try:
        return instantiate(node, *positional, **arguments, _convert_="all")
    except InstantiationException as wrapper:
        error: BaseException = wrapper
        while isinstance(error, InstantiationException) and error.__cause__ is not None:
            error = error.__cause__
    if "_target_" in node:
        error.add_note(f"{node['_target_'].rpartition('.')[2]} cannot be built from these settings")
    raise error


def import_targets(settings: Settings, directory: Path) -> None:
    """Import every `_target_` of a trusted config. The user's own modules may lie in `directory`."""
    given = object_groups(settings)
    for place, target in walk(settings):
        if place[-1:] != ("_target_",):
            continue
        package, _, name = str(target).rpartition(".")
        try:
            # Only when needed, and last: the folder may be a colleague's, with files named like libraries.
            top = package.partition(".")[0] or name
            if top not in sys.modules and find_spec(top) is None and str(directory) not in sys.path:
                sys.path.append(str(directory))
            if place[0] not in given:
                resolve_name(str(target))
        except (ImportError, AttributeError, ValueError) as error:
            module = sys.modules.get(package)
            near = suggestion(name, dir(module)) if module else " Run in its folder, or set PYTHONPATH."
            key = ".".join(map(str, place))
            raise ValueError(f"Cannot import {key}={target}: {error}.{near}") from error


def configured_task(settings: Settings, objects: Mapping[str, Any]) -> Task:
    """The task of the model and the data or system, whose targets have been imported."""
    classes = (
        type(objects[group]) if group in objects else resolve_name(settings[group]["_target_"])
        for group in ("model", subject(settings))
    )
    return find_task(*classes)


def build_data(settings: Settings) -> Any:
    """The config's data module or system, not yet set up."""
    data = construct(with_backend(settings[subject(settings)], settings["backend"]))
    if BEGUN_WITH in settings and hasattr(data, "follow_format1"):
        data.follow_format1()
    return data


def with_input_sizes(settings: Settings, data: Any) -> Settings:
    """`settings` with the data's `input_sizes` among the arguments of the network, or else of the model."""
    sizes, model = getattr(data, "input_sizes", {}), settings["model"]
    if isinstance(model.get("network"), dict):
        return settings | {"model": model | {"network": model["network"] | sizes}}
    parameters = inspect.signature(resolve_name(model["_target_"])).parameters
    return settings | {"model": model | {name: size for name, size in sizes.items() if name in parameters}}


def build_model(
    task: Task, settings: Settings, data: Any, optimizer: Callable[..., Any] | None = None
) -> Any:
    """The config's model for `data`. Every `backend` key in it receives the config's `backend` group."""
    node = with_backend(settings["model"], settings["backend"])
    arguments = {"system": data} if subject(settings) == "system" else {}
    if optimizer is not None and _accepts(resolve_name(node["_target_"]), "optimizer"):
        arguments["optimizer"] = optimizer

    def new_model() -> nn.Module:
        return construct(node, **arguments)

    size = memory_limit() // 4  # Training also holds the gradients and the optimiser's two averages.
    refusal = f"The model's weights exceed {size / 2**30:.1f} GiB, a quarter of the memory."
    with TensorMemoryLimit(size, refusal):
        return _ablated(task, task.build(new_model, data, settings), settings)


def given_model(task: Task, settings: Settings, data: Any, model: nn.Module) -> Any:
    """What the task builds around a caller's `model`. If it needs several, the further ones are copies.

    An ablation changes a copy, so that the caller's model can serve for the next one.
    """
    if ablation_of(settings):
        model = copy.deepcopy(model, {id(backend): backend for backend in backends_in(model)})
    unused = [model]
    built = task.build(lambda: unused.pop() if unused else copy.deepcopy(model), data, settings)
    return _ablated(task, built, settings)


def ablation_of(settings: Settings) -> Ablation | None:
    """The config's `ablation`, if it has one."""
    chosen = settings.get("ablation")
    return None if chosen in (None, "none") else check("ablation", chosen, Ablation)


def complete_trainer(task: Task, model: nn.Module, settings: Settings) -> Settings:
    """The trainer's config, with the task's defaults for what it leaves open."""
    chosen = {
        key: value for key, value in settings["trainer"].items() if value not in _LEFT_TO_TASK.get(key, ())
    }
    defaults = task.trainer_defaults(model, chosen, settings["tuned"]["steps"])
    return dict.fromkeys(settings["trainer"]) | defaults | chosen


def trainer_arguments(trainer: Settings) -> dict[str, Any]:
    """The arguments of Lightning's trainer, built. Callbacks may be given as a list, or by name."""
    arguments = construct({key: value for key, value in trainer.items() if key != "_target_"})
    for key in ("callbacks", "plugins"):
        listed = arguments.get(key) or []
        listed = (
            listed.values() if isinstance(listed, dict) else listed if isinstance(listed, list) else [listed]
        )
        arguments[key] = [part for part in listed if part is not None]
        if any(isinstance(part, dict | str | int | float) for part in arguments[key]):
            raise ValueError(f"Each of trainer.{key} needs a _target_: +trainer.{key}.NAME._target_=CLASS.")
    return arguments


def _ablated(task: Task, model: nn.Module, settings: Settings) -> nn.Module:
    if ablation := ablation_of(settings):
        task.ablate(model, ablation)
    return model


def _accepts(target: Callable[..., Any], name: str) -> bool:
    parameters = inspect.signature(target).parameters
    return name in parameters or any(
        parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()
    )
