"""Finding run folders and reading them as plain data. No checkpoint is opened, and no config is resolved."""

import hashlib
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import torch
import yaml

from qtorch.cli import run_folder
from qtorch.cli.trust import walk
from qtorch.data.readers.limits import require_content
from qtorch.metrics import BinaryScores
from qtorch.report.compare_groups import Run, is_number
from qtorch.report.compare_plots import false_positive_rates

T = TypeVar("T")

_FIELDS: dict[str, Any] = {
    "model": str,
    "data": str,
    "data_description": str,
    "generated": bool,
    "parameters": int,
    "train_seconds": int | float,
}
_MODEL_OUTPUTS = r"prediction|(score|probability|vqe)(_.*)?"


def find_runs(paths: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """The finished and the unfinished run folders at or below `paths`, each once."""
    folders: dict[Path, Path] = {}
    for path in paths:
        if not path.is_dir():
            raise FileNotFoundError(f"{path} is not a folder. Name run folders, or a folder that holds them.")
        found = [
            file.parent for file in sorted(path.rglob(run_folder.CONFIG)) if file.parent.name != ".hydra"
        ]
        if not found:
            raise ValueError(f"{path} holds no run: there is no {run_folder.CONFIG} in or below it.")
        folders |= {folder.resolve(): folder for folder in found}
    needed = (run_folder.METRICS, run_folder.FACTS)
    finished = [folder for folder in folders.values() if all((folder / name).exists() for name in needed)]
    if not finished:
        raise ValueError(f"None of these runs has finished: each lacks {' or '.join(needed)}.")
    return finished, [folder for folder in folders.values() if folder not in finished]


def read_run(folder: Path) -> Run:
    """One finished run. Of its predictions, only a digest and the ROC curve are kept."""
    predictions = folder / run_folder.PREDICTIONS
    test_set, curve = _read(predictions, _test_results) if predictions.exists() else (None, None)
    return Run(
        folder=str(folder),
        **_read(folder / run_folder.FACTS, _facts),
        settings=_read(folder / run_folder.CONFIG, _settings),
        metrics=_read(folder / run_folder.METRICS, _metrics),
        test_set=test_set,
        false_positive_rates=curve,
    )


def _read(path: Path, reader: Callable[[Path], T]) -> T:
    try:
        require_content(path, path.stat().st_size)
        return reader(path)
    except (ValueError, OverflowError, RecursionError, yaml.YAMLError) as error:
        raise ValueError(f"Cannot read {path}: {error}") from error


def _mapping(path: Path, parse: Callable[[str], Any]) -> dict[Any, Any]:
    content = parse(path.read_text(encoding="utf-8"))
    if not isinstance(content, dict):
        raise ValueError("it does not hold names with values.")
    return content


def _settings(path: Path) -> dict[str, object]:
    config = _mapping(path, yaml.safe_load)
    list(walk(config, path.name))  # It refuses one that YAML's references make huge.
    return _flat(config)


def _flat(config: dict[Any, Any], prefix: str = "") -> dict[str, object]:
    settings: dict[str, object] = {}
    for key, value in config.items():
        settings |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return settings


def _facts(path: Path) -> dict[str, Any]:
    facts = _mapping(path, json.loads)
    if wrong := [name for name, kind in _FIELDS.items() if not isinstance(facts.get(name), kind)]:
        raise ValueError(f"it lacks a valid {', '.join(wrong)}.")
    if facts.get("backend") not in (None, "native"):
        facts["model"] += f" ({facts['backend']})"
    return {name: facts[name] for name in _FIELDS}


def _metrics(path: Path) -> dict[str, float]:
    values = _mapping(path, json.loads).items()
    if not (metrics := {name: value for name, value in values if is_number(value) and np.isfinite(value)}):
        raise ValueError("it holds no number.")
    return metrics


def _test_results(path: Path) -> tuple[str, np.ndarray | None]:
    table = pd.read_csv(path, dtype=str, na_filter=False)
    if missing := {"label", "prediction"} - set(table.columns):
        raise ValueError(f"it has no column {min(missing)!r}.")
    examples = table.loc[:, ~table.columns.str.fullmatch(_MODEL_OUTPUTS)]
    digest = hashlib.sha256(pd.util.hash_pandas_object(examples, index=False).to_numpy()).hexdigest()
    if "score" not in table or table["label"].nunique() != 2:
        return digest, None
    numbers = table.filter(["score", "weight"]).astype(float)
    if not np.isfinite(numbers).all(axis=None):
        raise ValueError("a score or weight is not a finite number.")
    # Labels are the user's own names in the user's own order, so the predictions say which one is scored.
    top = numbers["score"].idxmax()
    signal = (table["label"] == table["prediction"][top]) == (numbers["score"][top] > 0.5)
    columns = {name: torch.tensor(column.to_numpy()) for name, column in numbers.items()}
    result = BinaryScores(columns["score"], torch.tensor(signal.to_numpy()).long(), columns.get("weight"))
    return digest, false_positive_rates(result)
