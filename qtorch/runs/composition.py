"""Composing a config from the groups' options and the overrides, and saying why that fails."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from hydra import compose, initialize_config_module
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from qtorch.checks import suggestion
from qtorch.runs.config import by_key
from qtorch.runs.overrides import quoted

CONF = Path(__file__).parents[1] / "conf"
MAIN_GROUPS = ("model", "data", "system", "backend", "optimizer", "experiment")

Folder = str | Path | None

_OPEN_GROUPS = ("trainer", "optimizer", "logger")  # Their classes take more arguments than the files list.
_LAUNCHERS = ("joblib", "submitit_slurm", "submitit_local")


class ConfigFile(NamedTuple):
    """A file such as the one of the `name` model/dnn, whose settings go under the dotted key `package`."""

    name: str
    path: Path
    package: str


def options(config_dir: Folder = None) -> dict[str, list[str]]:
    """The options of each group, with those in the user's `config_dir`. It needs no heavy import."""
    found: dict[str, list[str]] = {group: [] for group in MAIN_GROUPS}
    for root in _roots(config_dir):
        for file in sorted(root.glob("*/**/*.yaml"), key=lambda file: (len(file.parts), file)):
            group, *parts = file.relative_to(root).with_suffix("").parts
            if group != "hydra" and "shared" not in parts:
                found.setdefault(group, []).append("/".join(parts))
    return {group: list(dict.fromkeys(names)) for group, names in found.items() if names}


def composed(overrides: Sequence[str], config_dir: Folder = None) -> DictConfig:
    """The training config after the `overrides`, with Hydra's own section."""
    with _own_hydra():
        return compose("train", _searching(config_dir, overrides), return_hydra_config=True)


def config_files(overrides: Sequence[str], config_dir: Folder = None) -> list[ConfigFile]:
    """The files of qtorch and of the user that make up the `composed` config, in the order of merging."""
    with _own_hydra():
        loader = GlobalHydra.instance().config_loader()
        merged = loader.compute_defaults_list("train", _searching(config_dir, overrides), RunMode.RUN)
    return [
        ConfigFile(each.config_path, path, each.package)
        for each in merged.defaults
        for path in [root / f"{each.config_path}.yaml" for root in _roots(config_dir)]
        if path.is_file()
    ]


def _roots(config_dir: Folder) -> list[Path]:
    return [CONF, Path(config_dir)] if config_dir else [CONF]


def _searching(config_dir: Folder, overrides: Sequence[str]) -> list[str]:
    if config_dir is not None:
        if not Path(config_dir).is_dir():
            raise FileNotFoundError(f"The config folder {config_dir} does not exist.")
        overrides = [*overrides, f"hydra.searchpath=[{quoted(f'file://{Path(config_dir).resolve()}')}]"]
    return list(overrides)


@contextmanager
def _own_hydra() -> Iterator[None]:
    callers = GlobalHydra.instance().hydra  # The caller may be a Hydra program too.
    GlobalHydra.instance().clear()
    try:
        with initialize_config_module("qtorch.conf", version_base="1.3"):
            yield
    finally:
        GlobalHydra.instance().hydra = callers


def without_hydra(config: DictConfig) -> DictConfig:
    """The settings of a `composed` config."""
    settings = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    OmegaConf.set_struct(settings, True)
    return settings


def chosen_configs(overrides: Sequence[str], config_dir: Folder = None) -> Iterator[DictConfig]:
    """The config after those `overrides` that choose a group's option: one for each choice of a sweep."""
    return (composed(choices, config_dir) for choices in choice_overrides(overrides, config_dir))


def choice_overrides(overrides: Sequence[str], config_dir: Folder = None) -> Iterator[Sequence[str]]:
    """Those `overrides` that choose a group's option, once for each choice of a sweep."""
    groups = options(config_dir)
    columns = [
        [f"{override.input_line.partition('=')[0]}={value}" for value in _values(override)]  # type: ignore[union-attr]
        for override in OverridesParser.create().parse_overrides(list(overrides))
        if override.key_or_group in groups and not override.is_delete()
    ]
    return itertools.product(*columns)


def explain(
    error: HydraException | OmegaConfBaseException,
    overrides: Sequence[str] = (),
    config_dir: Folder = None,
    multirun: bool = False,
) -> str:
    """One message for a failure to compose or resolve a config, naming the override that causes it."""
    if isinstance(error, MissingMandatoryValue):
        return f"{error.full_key} needs a value. Add {error.full_key}=VALUE."
    if isinstance(error, MissingConfigException):
        return _unknown_option(error)
    if isinstance(error, OmegaConfBaseException):
        first_line = str(error).partition("\n")[0]
        return f"{error.full_key}: {first_line}" if error.full_key else first_line
    parsed = OverridesParser.create().parse_overrides(list(overrides))
    if not multirun and (swept := next(filter(Override.is_sweep_override, parsed), None)):
        key, _, values = str(swept.input_line).partition("=")
        return f"{key}={values} has several values. Add -m to run each, or write {key}=[{values}]."
    try:
        return _unknown_setting(parsed, config_dir) or str(error).strip()
    except HydraException:
        return str(error).strip()


def _values(override: Override) -> list[str]:
    return (
        list(override.sweep_string_iterator())
        if override.is_discrete_sweep()
        else [override.get_value_string()]
    )


def _unknown_option(error: MissingConfigException) -> str:
    group, _, name = str(error.missing_cfg_file).rpartition("/")
    if not error.options:
        return f"There is no config file {error.missing_cfg_file}."
    if group == "hydra/launcher" and name in _LAUNCHERS:
        return f"This needs {name.partition('_')[0]}. Install it with the extra qtorch-hep[launchers]."
    near = suggestion(name, error.options)
    return f"There is no {group} named {name!r}.{near} The choices are {', '.join(error.options)}."


def _unknown_setting(parsed: Sequence[Override], config_dir: Folder) -> str | None:
    groups = options(config_dir)
    named = [
        override.key_or_group for override in parsed if not (override.is_add() or override.is_force_add())
    ]
    lines = [str(override.input_line) for override in parsed]
    main = [line for line in lines if line.partition("=")[0] in MAIN_GROUPS]
    for config in chosen_configs(main, config_dir):
        if absent := [key for key in named if key in groups and key not in config.hydra.runtime.choices]:
            return f"This model has no {absent[0]} to choose."
    is_swept = any(override.is_sweep_override() and override.key_or_group in groups for override in parsed)
    for config in chosen_configs(lines, config_dir):
        settings: Any = OmegaConf.to_container(without_hydra(config))
        keys = [*by_key(settings), "hydra.run.dir", "hydra.sweep.dir"]
        for key in named:
            if key not in (*keys, *groups) and not key.startswith(("hydra.", "hydra/")) and not _is_item(key):
                near = _nearest_setting(key, keys, list(groups))
                if is_swept:
                    return f"Not every run of this sweep has the setting {key}.{near}"
                added = (
                    f" To pass a new argument, write +{key}=VALUE." if key.startswith(_OPEN_GROUPS) else ""
                )
                return f"There is no setting {key}.{near} --help lists the settings.{added}"
    return None


def _is_item(key: str) -> bool:
    return any(part.isdigit() for part in key.split("."))


def _nearest_setting(key: str, keys: Sequence[str], groups: Sequence[str]) -> str:
    group, name = key.partition(".")[0], key.rpartition(".")[2]
    # Of settings with the same last name, the user's own group wins, and then the later in the config.
    ranked = sorted(keys, key=lambda other: other.startswith(group))
    by_name = {other.rpartition(".")[2]: other for other in ranked}
    near = "" if name in by_name else suggestion(key, [*keys, *groups], cutoff=0.8)
    return near or suggestion(name, by_name, cutoff=0.7)
