"""What a saved config may ask for, when its author may be a stranger.

The functions take plain values, with interpolations unresolved, and `source`, the file to name in a message.
"""

import os
import re
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from qtorch.backends.device import EXACT_SIMULATORS
from qtorch.runs.config import OBJECT, Place, walk

Config = Mapping[str, Any]

REMEDY = "add --trust (trust=True in Python)"

_OWN_PACKAGES = re.compile(r"qtorch\.(backends|data|models|nn|optim|physics)(\.[a-z]\w*)?")
_FOLDER_NAME = re.compile(r"(\w[\w.-]*)?")

# Lightning's classes are allowed only at the head of their group, where their arguments are checked.
_GROUP_HEADS = {
    "trainer": {"lightning.Trainer"},
    "logger": {f"lightning.pytorch.loggers.{name}Logger" for name in ("CSV", "TensorBoard", "Wandb")},
}
# Those that name no path, account or other machine, and start no processes unchecked.
_HARMLESS_ARGUMENTS = {
    "trainer": re.compile(
        r"_target_|accelerator|strategy|devices|num_nodes|precision|callbacks|deterministic|benchmark|detect_anomaly"
        r"|(min|max)_\w+|limit_\w+|enable_\w+|gradient_clip_\w+|\w+_every_n_\w+|\w+_batches|profiler"
        r"|val_check_interval|num_sanity_val_steps|inference_mode|sync_batchnorm|use_distributed_sampler"
    ),
    "logger": re.compile(
        r"_target_|name|version|prefix|default_hp_metric|\w+_every_n_steps|project|offline|group|tags|notes"
    ),
}
_HARMLESS_DEVICE_OPTIONS = {"readout_prob", "batch_obs", "seed", "mcmc", "kernel_name", "num_burnin"}


def require_trusted(config: Config, source: Path | str, remedy: str = REMEDY) -> None:
    """Raise a ValueError unless it is safe to train with a whole saved `config`.

    Leave out the groups that the user has replaced. `remedy` says how to waive the check.
    """
    require_own_code(config, source, remedy)
    require_local_backends(config, source)
    if request := next(_reaches_outside(config), None):
        raise ValueError(
            f"{source} sets {request}, which can reach outside the run. If you trust its author, {remedy}."
        )


def require_own_code(config: Config, source: Path | str, remedy: str = REMEDY) -> None:
    """Raise a ValueError if building `config` could call code other than qtorch's."""
    for place, node in walk(config, source):
        if foreign := _foreign_code(place, node):
            raise ValueError(
                f"{source} would run {foreign:.200}, which is not part of qtorch. "
                f"If you trust its author, {remedy}."
            )


def require_local_backends(config: Config, source: Path | str) -> None:
    """Raise a ValueError if `config` would run circuits on anything but a simulator on this machine."""
    if any(_is_remote(place, node) for place, node in walk(config, source)):
        raise ValueError(
            f"{source} names a backend that may cost money. Choose one yourself, such as backend=native."
        )


def _foreign_code(place: Place, node: Any) -> str | None:
    if isinstance(node, str) and "${" in node:
        return f"the interpolation {node!r}"  # It could expand to a target.
    if place in (("hydra",), ("defaults",)):
        return f"Hydra's {place[0]!r} section"  # It can import packages and load other configs.
    if isinstance(node, dict) and OBJECT in node:
        return "a pickled Python object"
    if place[-1:] == ("_target_",):
        allowed = isinstance(node, str) and (
            _is_own(node)
            or _is_optimizer(node)
            or (len(place) == 2 and node in _GROUP_HEADS.get(place[0], ()))
        )
        return None if allowed else repr(node) if isinstance(node, str) else "a computed target"
    return None


def _is_own(target: str) -> bool:
    """Whether `target` is a class that one of our packages exports, or a function that our configs name.

    A prefix is not enough: our modules import others, and some of our functions write files.
    """
    package, _, name = target.rpartition(".")
    if not _OWN_PACKAGES.fullmatch(package) or find_spec(package) is None:
        return False
    module = import_module(package)
    return name in getattr(module, "__all__", ()) and (
        isinstance(getattr(module, name), type) or target in _shipped_targets()
    )


@cache
def _shipped_targets() -> set[str]:
    files = (Path(__file__).parents[1] / "conf").rglob("*.yaml")
    return {name for file in files for name in re.findall(r"_target_: ([\w.]+)", file.read_text("utf-8"))}


def _is_optimizer(target: str) -> bool:
    package, _, name = target.rpartition(".")
    return package == "torch.optim" and isinstance(getattr(import_module(package), name, None), type)


def _is_remote(place: Place, node: Any) -> bool:
    if isinstance(node, str) and place[-1:] == ("backend",):
        return node not in ("native", *EXACT_SIMULATORS)
    if place[-1:] == ("_args_",):
        return True  # A positional argument could be a device's name.
    if not isinstance(node, dict):
        return False
    target = str(node.get("_target_"))
    if not target.startswith("qtorch.backends."):
        # Any other object here could stand for the name of a device.
        return place[-1:] == ("backend",) and "_target_" in node
    if node.get("_partial_") or node.get("_recursive_") is False:
        return True  # Its caller could then change the arguments.
    match target.rpartition(".")[2]:
        case "IBMBackend":
            return node.get("fake") is not True
        case "calibrated_noise":
            return not (isinstance(node.get("name"), str) and node["name"].startswith("fake_"))
        case "PennyLaneBackend":
            options = node.get("options") or {}
            harmless = isinstance(options, dict) and options.keys() <= _HARMLESS_DEVICE_OPTIONS
            return node.get("name") not in EXACT_SIMULATORS or not harmless
    return False


def _reaches_outside(config: Config) -> Iterator[str]:
    """The settings with which training would write elsewhere, contact a server, or start many processes."""
    groups = {name: group for name, group in config.items() if isinstance(group, dict)}
    trainer, logger, data = (groups.get(name, {}) for name in ("trainer", "logger", "data"))
    for group, arguments in (("trainer", trainer), ("logger", logger)):
        harmless = _HARMLESS_ARGUMENTS[group]
        yield from (f"{group}.{key}" for key in arguments if not harmless.fullmatch(str(key)))
    if trainer.get("num_nodes", 1) not in (1, "auto"):
        yield "trainer.num_nodes"
    devices = trainer.get("devices", 1)
    if str(devices).strip().isdigit() and int(devices) > (os.cpu_count() or 1):
        yield "trainer.devices"
    if not str(logger.get("_target_")).endswith("WandbLogger"):  # The others make folders of these two.
        yield from (
            f"logger.{key}" for key in ("name", "version") if not _FOLDER_NAME.fullmatch(str(logger.get(key)))
        )
    if data.get("download"):
        if data.get("url") is not None:
            yield "data.url"
        if data.get("path") is not None and not Path(str(data["path"])).expanduser().is_dir():
            yield "data.download with a new folder"
