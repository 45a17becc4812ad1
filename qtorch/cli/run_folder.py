"""Writing results so that none is lost, overwritten or left half-written."""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # The command line imports this module before it prints its help.
    import pandas as pd

CONFIG = "config.yaml"
CHECKPOINT = "model.ckpt"
METRICS = "metrics.json"
PREDICTIONS = "predictions.csv"
REPORT = "report.html"
FACTS = "run.json"
RESULTS = (CHECKPOINT, METRICS, PREDICTIONS, REPORT, FACTS)

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Reserve `folder` for one run. A run that fails before it has any result frees the folder again."""
    taken = FileExistsError(f"{folder} already holds a run. Choose another hydra.run.dir, or delete it.")
    if _has_results(folder):
        raise taken
    folder.mkdir(parents=True, exist_ok=True)
    try:
        # Exclusive creation, so that only one of two simultaneous runs gets the folder.
        (folder / CONFIG).touch(exist_ok=False)
    except FileExistsError:
        raise taken from None
    try:
        yield
    finally:
        if not _has_results(folder):
            (folder / CONFIG).unlink()


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which replaces `path` once it has been written whole."""
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_write(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(path: Path, values: dict[str, Any]) -> None:
    """Write JSON atomically. NaN is refused."""
    write_text(path, json.dumps(values, indent=2, allow_nan=False) + "\n")


def write_table(path: Path, table: "pd.DataFrame") -> None:
    """Write a CSV file atomically. An apostrophe goes before text that a spreadsheet would run."""
    text = {name: _as_text(column) for name, column in table.items() if column.dtype.kind not in "biufmM"}
    with atomic_write(path) as temporary:
        table.assign(**text).to_csv(temporary, index=False, header=list(_as_text(table.columns.to_series())))


def _as_text(cells: "pd.Series") -> "pd.Series":
    cells = cells.astype(str)
    is_number = cells.str.fullmatch(r"[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
    return cells.mask(cells.str.startswith(_FORMULA_STARTS) & ~is_number, "'" + cells)


def belongs_to_run(path: Path) -> bool:
    """Whether `path` is one of the files of an existing run folder."""
    return path.name in (CONFIG, *RESULTS) and path.exists() and path.with_name(CHECKPOINT).exists()


def _has_results(folder: Path) -> bool:
    return any((folder / name).exists() for name in RESULTS)
