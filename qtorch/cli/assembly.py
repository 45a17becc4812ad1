"""Building a model from a resolved config, and finding the task that it belongs to."""

from collections.abc import Sequence
from typing import Any, cast

from hydra import compose, initialize_config_module
from hydra.core.config_store import ConfigStore
from hydra.utils import get_class, instantiate
from omegaconf import OmegaConf

from qtorch.cli.classification import CLASSIFICATION
from qtorch.cli.task import Task
from qtorch.cli.tracking import TRACKING

Settings = dict[str, Any]

TASKS = (TRACKING, CLASSIFICATION)
_SAVED = "saved"


def find_task(settings: Settings) -> Task:
    """The task whose kinds of model and data the config names."""
    model, data = (get_class(settings[group]["_target_"]) for group in ("model", "data"))
    for task in TASKS:
        if issubclass(model, task.model) and issubclass(data, task.data):
            return task
    raise ValueError(
        f"A {model.__name__} cannot learn from {data.__name__}. "
        "Hit graphs (data=trackml) go with model=qgnn or model=gnn, and all other data with the other models."
    )


def build_model(settings: Settings, **arguments: Any) -> Any:
    """The config's model. Every `backend` key in it receives the config's `backend` group."""
    model = with_backend(settings["model"], settings["backend"])
    return instantiate(model, **arguments, _convert_="all")


def override_backend(settings: Settings, overrides: Sequence[str]) -> Settings:
    """`settings` after Hydra overrides of its backend, such as `backend=NAME` and `backend.shots=2000`."""
    for override in overrides:
        if override.lstrip("+~").partition("=")[0].partition(".")[0] != "backend":
            raise ValueError(
                f"Only the backend of a trained model can be changed, and {override!r} is not that."
            )
    ConfigStore.instance().store(_SAVED, settings["backend"], group="backend")
    with initialize_config_module("qtorch.conf", version_base="1.3"):
        config = compose("train", [f"backend={_SAVED}", *overrides])
    config.seed = settings["seed"]
    backend = OmegaConf.to_container(config.backend, resolve=True, throw_on_missing=True)
    return settings | {"backend": cast(Settings, backend)}


def with_backend(node: Any, backend: Any) -> Any:
    """A config with every `backend` key set to `backend`."""
    if isinstance(node, dict):
        return {
            key: backend if key == "backend" else with_backend(each, backend) for key, each in node.items()
        }
    return [with_backend(each, backend) for each in node] if isinstance(node, list) else node
