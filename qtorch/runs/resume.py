"""The settings of a stopped run, checked against the command that resumes it and against misuse."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf

from qtorch.runs import run_folder
from qtorch.runs.config import Settings, by_key, subject, walk, with_backend
from qtorch.runs.format1 import migrated
from qtorch.runs.overrides import key_of
from qtorch.runs.start import Start
from qtorch.runs.trust import require_trusted

_REMEDY = "add trust=true"
_MAX_CONFIG_BYTES = 2**20
_FREE_KEYS = (
    "trainer.enable_progress_bar",
    "backend.budget",
    "backend.max_seconds",
)  # They change no result.
_ABSENT = object()


def saved_settings(folder: Path, start: Start, config: DictConfig, overrides: Sequence[str]) -> Settings:
    """The config in `folder`. The `overrides` that made `config` may repeat it, but not change it."""
    source = folder / run_folder.CONFIG
    settings = _read(source)
    keys = list(map(key_of, overrides))
    for override, key in zip(overrides, keys, strict=True):
        if key in _FREE_KEYS:
            group, _, name = key.partition(".")
            settings[group][name] = config[group][name]
        elif not _agrees(override, key, config, settings, start.choices):
            raise ValueError(
                f"{override} conflicts with the run in {folder}. A run resumes with its own settings, "
                "so give only resume=RUN, or start a new run."
            )
    if not config.trust:
        _require_trusted(folder, settings, config if "backend" in keys else None)
    return settings


def require_unchanged(folder: Path, config: DictConfig, overrides: Sequence[str]) -> None:
    """Refuse to give a finished run other values. Its choices of whole groups are no longer known."""
    keys = {override: key_of(override) for override in overrides}
    values = {
        override: key
        for override, key in keys.items()
        if ("." in key or key == "seed") and key not in _FREE_KEYS
    }
    settings = _read(folder / run_folder.CONFIG) if values else {}
    for override, key in values.items():
        if not _agrees(override, key, config, settings, {}):
            raise ValueError(f"The run in {folder} has finished, and without {override}. Start a new run.")


def _read(source: Path) -> Settings:
    if source.stat().st_size > _MAX_CONFIG_BYTES:
        raise ValueError(f"{source} is larger than any config, at over {_MAX_CONFIG_BYTES:,} bytes.")
    try:
        settings = yaml.safe_load(source.read_bytes())
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"{source} is damaged.") from error
    match settings:
        case {
            "seed": int(),
            "model": {"_target_": str()},
            "optimizer": {"_target_": str()} | None,
            "trainer": {"_target_": str(), "accelerator": _, "devices": _, "max_steps": _, "max_epochs": _},
            "backend": dict(),
            "tuned": {"steps": int() | float()},
            "logger": dict() | None,
        } if isinstance(settings[subject(settings)], dict):
            list(walk(settings, source))  # It limits the size.
            return migrated(settings, source)
    raise ValueError(f"{source} is not the config of a qtorch run.")


def _agrees(
    override: str, key: str, config: DictConfig, settings: Settings, choices: Mapping[str, Any]
) -> bool:
    if key.startswith(("hydra.", "hydra/")) or key in ("resume", "trust", "threads"):
        return True
    if key in choices:
        return override.partition("=")[2] == (choices[key] or "null")
    saved = by_key(settings).get(key, _ABSENT)
    given = OmegaConf.select(config, key, default=_ABSENT)
    return saved == (OmegaConf.to_container(given, resolve=True) if OmegaConf.is_config(given) else given)


def _require_trusted(folder: Path, settings: Settings, named: DictConfig | None) -> None:
    """`named` is the user's own config, if they have named the backend again."""
    checked = settings | {
        "model": with_backend(settings["model"], "native"),
        "trainer": dict(settings["trainer"]),
    }
    checked["trainer"].pop("num_nodes", None)  # It must match the nodes that the user has started.
    if named is not None:
        named.seed = settings["seed"]
        own, saved = OmegaConf.to_container(named.backend, resolve=True), checked.pop("backend")
        if own not in (saved, {"max_seconds": named.backend.get("max_seconds")} | saved):  # 0.2.0 saved none.
            raise ValueError(
                f"Give the backend all the settings that it has in {folder / run_folder.CONFIG}."
            )
    require_trusted(checked, folder / run_folder.CONFIG, _REMEDY)
    logger = settings["logger"] or {}
    logs = folder / str(logger.get("name"))
    written = [*folder.iterdir(), logs / str(logger.get("version"))]
    if link := next((path for path in written if path.is_symlink()), None):
        raise ValueError(
            f"{link} is a link, which can reach outside the run. If you trust its author, {_REMEDY}."
        )
