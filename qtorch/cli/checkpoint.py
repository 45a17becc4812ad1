"""model.ckpt: the weights and the config. Loading one runs none of its author's code."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from torch import nn

from qtorch.cli.allowance import Allowance
from qtorch.cli.assembly import Settings, build_model, import_targets, override_backend, subject, with_backend
from qtorch.cli.format1 import migrated
from qtorch.cli.run_folder import CHECKPOINT, atomic_write
from qtorch.cli.trust import require_local_backends, require_own_code
from qtorch.data.readers.limits import require_archive

FORMAT_VERSION = 1

_INPUT_FORMAT = ("data.encoding", "data.decimal_comma", "data.tree")
_SPARE_BYTES = 2**28  # For tensors that a model computes and does not save.


def save_checkpoint(path: Path, model: nn.Module, data: Any, config: dict[str, Any]) -> None:
    """Write the checkpoint atomically. `config` is resolved, and holds only plain Python values."""
    checkpoint = {
        "format_version": FORMAT_VERSION,
        "config": config,
        "state_dict": model.state_dict(),
        "data_state": data.state_dict(),
    }
    with atomic_write(path) as temporary, temporary.open("wb") as stream:
        torch.save(checkpoint, stream)


def load_run(run: str | Path, trust: bool = False, overrides: Sequence[str] = ()) -> tuple[Any, Any]:
    """The trained model in a run folder or checkpoint file, and the data module that prepares its input.

    The saved config may name only qtorch's own classes, unless `trust` is set. `overrides` change the saved
    backend and the format of input tables, as on Hydra's command line.
    """
    path = Path(run) / CHECKPOINT if Path(run).is_dir() else Path(run)
    checkpoint = _read(path)
    config = migrated(checkpoint["config"], path)
    group = subject(config)
    settings = {key: config[key] for key in ("model", group, "backend", "seed")}
    if not trust:
        require_own_code(settings, path)
        # The model's and the data's `backend` keys are always replaced, and the saved group on request.
        used = settings | {key: with_backend(settings[key], "native") for key in ("model", group)}
        if any(each.startswith("backend=") for each in overrides):
            del used["backend"]
        require_local_backends(used, path)
    settings = _overridden(settings, overrides)
    import_targets(settings)
    too_large = f"The config in {path} asks for a model far larger than the weights that it holds."
    try:
        data = instantiate(with_backend(settings[group], settings["backend"]), _convert_="all")
        data.load_state_dict(checkpoint.get("data_state", {}))
        with Allowance(_SPARE_BYTES + 4 * path.stat().st_size, too_large):
            model = build_model(settings, data)
        _require_stored(checkpoint["state_dict"], _SPARE_BYTES + path.stat().st_size)
        model.load_state_dict(checkpoint["state_dict"])
    except InstantiationException as error:
        raise ValueError(f"Cannot build the model in {path}: {error.__cause__ or error}") from error
    except (RuntimeError, KeyError, TypeError) as error:
        raise ValueError(f"The weights in {path} do not fit the model that it describes.") from error
    return model.eval(), data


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
            return torch.load(stream, map_location="cpu", weights_only=True)
        except Exception as error:  # Its reader passes on whatever a damaged stream makes it raise.
            raise damaged from error


def _overridden(settings: Settings, overrides: Sequence[str]) -> Settings:
    formats = [each for each in overrides if each.partition("=")[0] in _INPUT_FORMAT]
    for override in OverridesParser.create().parse_overrides(formats):
        key = override.key_or_group.removeprefix("data.")
        if key not in settings.get("data", {}):
            raise ValueError(f"data.{key} applies only to a model that was trained on a table.")
        settings = settings | {"data": settings["data"] | {key: override.value()}}
    others = [each for each in overrides if each not in formats]
    return override_backend(settings, others) if others else settings


def _require_stored(state: dict[str, Any], size: int) -> None:
    """A tensor can repeat one stored number to any shape, and some models take their shapes from it."""
    if sum(each.nbytes for each in state.values() if isinstance(each, torch.Tensor)) > size:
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
    raise ValueError(f"{path} is not a qtorch checkpoint.")
