"""Writing predictions without losing anything that the user may have written.

No header shows whether someone has edited a cell. So the user's cache keeps a receipt for each output, with
its checksum, and a file that no longer matches its receipt is never replaced. Predictions without a receipt,
such as those from another machine, are replaced and a copy of them is kept.
"""

import filecmp
import glob
import hashlib
import json
import logging
import os
import shutil
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from qtorch.runs import run_folder
from qtorch.runs.tables import write_table, writer_for
from qtorch.tasks import Predictions, Task

log = logging.getLogger(__name__)

_INSPECTED_ROWS = 100_000
_REMEDY = "Name a new file, or add --overwrite (overwrite=True in Python)."


def write_predictions(output: Path, predictions: Predictions, source: object, overwrite: bool) -> None:
    """Write the table to `output` and the further ones beside it, or else none of them."""
    further = {_beside(output, name): table for name, table in predictions.further.items()}
    tables = {output: predictions.table} | further
    for path, table in tables.items():
        require_replaceable(path, source, overwrite, table)
    output.parent.mkdir(parents=True, exist_ok=True)
    for path, table in tables.items():
        is_unknown = not overwrite and path.exists() and path.stat().st_size and not _read_receipt(path)
        (_write_keeping_copy if is_unknown else write_table)(path, table)
        with suppress(OSError):  # Without a receipt, replacing the file merely leaves a copy.
            _receipt(path).parent.mkdir(parents=True, exist_ok=True)
            run_folder.write_json(
                _receipt(path), {"sha256": _checksum(path), "columns": list(map(str, table.columns))}
            )
        log.info("Wrote %s rows to %s", f"{len(table):,}", path)


def require_replaceable(
    output: Path, source: object, overwrite: bool, table: pd.DataFrame | None = None
) -> None:
    """Raise a ValueError if writing the `table` to `output` could lose something."""
    if output.exists() and (not output.is_file() or _is_input(output, source)):
        raise ValueError(f"The output {output} is a folder or the input itself. Name a new file.")
    writer_for(output)
    if not output.exists():
        return
    if overwrite or not output.stat().st_size:
        return
    if receipt := _read_receipt(output):
        columns, is_ours = receipt["columns"], receipt["sha256"] == _checksum(output)
    else:
        earlier = _first_rows(output)
        columns = [str(name).removeprefix("'") for name in earlier]
        is_ours = bool(columns) and (table is None or _resembles(earlier, table))
    if not is_ours:
        raise ValueError(f"{output} is not an unchanged output of qtorch predict, so it is kept. {_REMEDY}")
    if table is not None and (lost := [name for name in columns if name not in map(str, table)]):
        raise ValueError(f"Replacing {output} would lose its column {lost[0]!r}. {_REMEDY}")


def require_own_or_new(output: Path, overwrite: bool) -> None:
    """The same for generated events, which only a receipt tells from the user's own data."""
    has_content = output.is_file() and output.stat().st_size
    if has_content and not overwrite and _read_receipt(output).get("sha256") != _checksum(output):
        raise ValueError(f"{output} is not an unchanged output of qtorch, so it is kept. {_REMEDY}")
    require_replaceable(output, None, overwrite)


def _is_input(output: Path, source: object) -> bool:
    """Whether `source` names the file `output`, be it with a tree or by a pattern."""
    if not isinstance(source, str | os.PathLike):
        return False
    text = str(Path(source).expanduser())
    typed = [text, text.rpartition(":")[0]]
    names = typed + [name for each in typed for name in glob.glob(each, recursive=True)]  # noqa: PTH207
    return any(Path(name).is_file() and output.samefile(name) for name in names)


def _beside(output: Path, name: str) -> Path:
    plain = output.with_name(output.name.removesuffix(".gz"))
    return output.with_name(f"{plain.stem}_{name}{output.name.removeprefix(plain.stem)}")


def _first_rows(output: Path) -> pd.DataFrame:
    """Empty if the file is no table, or holds a run's own predictions."""
    if output.name == run_folder.PREDICTIONS and output.with_name(run_folder.CHECKPOINT).exists():
        return pd.DataFrame()
    try:
        is_parquet = output.suffix.lower() in (".parquet", ".pq")
        return pd.read_parquet(output) if is_parquet else pd.read_csv(output, nrows=_INSPECTED_ROWS)
    except (ValueError, OSError, EOFError):
        return pd.DataFrame()


def _resembles(earlier: pd.DataFrame, table: pd.DataFrame) -> bool:
    """Whether `earlier` has a model's columns, and nobody has typed words where the `table` has none."""
    if list(earlier) != list(table) and not any(
        fnmatchcase(str(name), pattern) for name in earlier for pattern in Task.output_columns
    ):
        return False
    is_number = pd.api.types.is_numeric_dtype
    worded = [name for name in earlier if name in table and not is_number(earlier[name])]
    if any(is_number(table[name]) for name in worded):
        return False
    if "label" not in worded:
        return True
    classes = table.filter(["label", "prediction"]).to_numpy().ravel()
    return bool(earlier["label"].dropna().str.removeprefix("'").isin(classes).all())


def _write_keeping_copy(path: Path, table: pd.DataFrame) -> None:
    names = (path.with_name(f"{path.name}.~{number}~") for number in count(1))
    copy = shutil.copy2(path, next(name for name in names if not name.exists()))
    write_table(path, table)
    if filecmp.cmp(path, copy, shallow=False):
        Path(copy).unlink()
    else:
        log.info("Kept the earlier %s as %s, since someone may have edited it.", path.name, copy)


def _read_receipt(output: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        return json.loads(_receipt(output).read_bytes())
    return {}


def _receipt(output: Path) -> Path:
    name = hashlib.sha256(os.fsencode(output.resolve())).hexdigest()[:32]
    return run_folder.receipts_folder() / f"{name}.json"


def _checksum(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
