"""Comparing runs. They are read as plain data: no checkpoint is opened, and no config is resolved."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any, TypeVar

import numpy as np
import pandas as pd
import yaml
from pydantic import BaseModel, Field, ValidationError

import qtorch.report.compare as report
from qtorch.data.readers.limits import require_content
from qtorch.report.compare_groups import RunSummary, is_number
from qtorch.report.style import Style, write_pdf
from qtorch.runs import run_folder
from qtorch.runs.config import by_key
from qtorch.runs.format1 import migrated
from qtorch.runs.tables import write_table
from qtorch.tasks import Task
from qtorch.tasks.earlier import earlier_task

T = TypeVar("T")

_OWN_TASK = re.compile(r"qtorch\.tasks\.[a-z]\w*\.\w+")


class _Facts(BaseModel, strict=True):
    """What a comparison reads of run.json. Release 0.2.0 wrote none of the fields on the task."""

    model: str
    data: str
    data_description: str
    generated: bool
    parameters: int
    train_seconds: float
    backend: str | None = None
    task: str | None = None
    headline: dict[str, str] | None = None
    digits: dict[str, Annotated[int, Field(ge=1, le=17)]] | None = None
    output_columns: list[str] = []


def compare(
    *runs: Any,
    output: str | Path | None = None,
    metrics: Sequence[str] = (),
    against: Sequence[str] = (),
    labels: Mapping[str, str] | None = None,
) -> report.Comparison:
    """Set runs side by side, with errors over seeds and the test set. This is what `qtorch compare` does.

    The result has the printed `table`, the `numbers` in full, the paired `differences`, the `notes` and
    the `figures`, which follow the first run's `report` settings.

    Args:
        runs: Each is a `Run`, a run folder, or a folder of them such as a sweep's.
        output: A new or empty folder for the page, tables and figures. Without it, nothing is written.
        metrics: The columns, by their names in metrics.json. By default, the headline metrics of the tasks.
        against: The settings to plot the first metric against. By default, each number that was swept.
        labels: What to write in place of a row's label, a column's title or an axis label.
    """
    folder = None if output is None else Path(output)
    if folder and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise FileExistsError(
            f"The output {folder} is not a new or empty folder. Choose another, or delete it."
        )
    finished, unfinished = find_runs([Path(getattr(run, "folder", run)) for run in runs])
    summaries, tasks = zip(*map(read_run, finished), strict=True)
    saved = _read(
        finished[0] / run_folder.CONFIG, lambda path: Style.read(_mapping(path, yaml.safe_load).get("report"))
    )
    style = Style.read(saved.model_dump() | {"labels": {**(saved.labels or {}), **(labels or {})}})
    with style.applied():
        additions = dict.fromkeys(task.compare for task in tasks)
        comparison = report.compare(summaries, metrics, against, additions, style)
        comparison.notes.extend(f"Left out {path}: it has not finished." for path in unfinished)
        if folder:
            _write(comparison, folder)
    return comparison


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


def read_run(folder: Path) -> tuple[RunSummary, Task]:
    """One finished run, and the nearest to its task among qtorch's own."""
    facts, metrics = _read(folder / run_folder.FACTS, _facts), _read(folder / run_folder.METRICS, _metrics)
    task = earlier_task(metrics) if facts.task is None else _own_task(facts.task)
    tested = {}
    if (predictions := folder / run_folder.PREDICTIONS).exists():
        tested = _read(predictions, partial(_test_results, task, facts.output_columns, metrics))
    tables = [name for name in task.compared_tables if (folder / name).exists()]
    summary = RunSummary(
        folder=str(folder),
        model=facts.model if facts.backend in (None, "native") else f"{facts.model} ({facts.backend})",
        **facts.model_dump(include={"data", "data_description", "generated", "parameters", "train_seconds"}),
        settings=_read(folder / run_folder.CONFIG, _settings),
        metrics=metrics,
        **tested,
        tables={name: _read(folder / name, pd.read_csv) for name in tables},
        headline=task.headline if facts.headline is None else facts.headline,
        digits=task.digits if facts.digits is None else facts.digits,
    )
    return summary, task


def _own_task(name: str) -> Task:
    """The task of that name, or the plain one if this release has none."""
    try:
        task = resolve_name(name) if _OWN_TASK.fullmatch(name) else Task
    except (ImportError, AttributeError):
        task = Task
    return task() if isinstance(task, type) and issubclass(task, Task) else Task()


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
    nodes = by_key(migrated(_mapping(path, yaml.safe_load), path.name), path.name)
    return {key: node for key, node in nodes.items() if not isinstance(node, dict)}


def _facts(path: Path) -> _Facts:
    try:
        return _Facts.model_validate(_mapping(path, json.loads))
    except ValidationError as error:
        wrong = dict.fromkeys(str(fault["loc"][0]) for fault in error.errors())
        raise ValueError(f"it lacks a valid {', '.join(wrong)}.") from None


def _metrics(path: Path) -> dict[str, float]:
    values = _mapping(path, json.loads).items()
    if not (metrics := {name: value for name, value in values if is_number(value) and np.isfinite(value)}):
        raise ValueError("it holds no number.")
    return metrics


def _test_results(
    task: Task, outputs: Sequence[str], metrics: Mapping[str, float], path: Path
) -> dict[str, Any]:
    """A digest of the columns that identify the test set, and what the task keeps of the others."""
    table = pd.read_csv(path, dtype=str, na_filter=False)
    results = task.compared_results(table)
    is_output = [
        name in outputs or any(fnmatchcase(name, mask) for mask in task.output_columns) for name in table
    ]
    examples = table.loc[:, ~np.array(is_output)]
    rows = pd.util.hash_pandas_object(examples, index=examples.columns.empty)
    digest = hashlib.sha256(rows.to_numpy()).hexdigest()
    return {"test_set": digest, "results": results, "replicas": task.resampled_metrics(table, metrics)}


def _write(comparison: report.Comparison, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    run_folder.write_text(folder / "report.html", report.render_html(comparison))
    run_folder.write_text(folder / "table.tex", report.render_latex(comparison, comparison.table))
    write_table(folder / "table.csv", comparison.numbers)
    if not comparison.differences.empty:
        write_table(folder / "differences.csv", comparison.differences)
        run_folder.write_text(
            folder / "differences.tex", report.render_latex(comparison, comparison.difference_table)
        )
    for stem, section in comparison.figures.items():
        write_pdf(section.figure, folder / f"{stem}.pdf")
