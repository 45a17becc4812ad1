"""Writing predictions without losing anything that the user may have written.

No header shows whether someone has edited a cell. So the user's cache keeps a receipt for each output, with
its checksum, and only a file that still matches its receipt is replaced.
"""

import glob
import hashlib
import json
import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from qtorch.runs import run_folder
from qtorch.runs.tables import write_table, writer_for
from qtorch.tasks import Predictions

log = logging.getLogger(__name__)

_REMEDY = "Name a new file, or add --overwrite (overwrite=True in Python)."


def write_predictions(output: Path, predictions: Predictions, source: object, overwrite: bool) -> None:
    """Write the table to `output` and the further ones beside it, or else none of them."""
    further = {_beside(output, name): table for name, table in predictions.further.items()}
    tables = {output: predictions.table} | further
    for path, table in tables.items():
        require_replaceable(path, source, overwrite, list(map(str, table.columns)))
    output.parent.mkdir(parents=True, exist_ok=True)
    for path, table in tables.items():
        write_table(path, table)
        with suppress(OSError):  # Without a receipt, the file is merely never replaced.
            _receipt(path).parent.mkdir(parents=True, exist_ok=True)
            run_folder.write_json(
                _receipt(path), {"sha256": _checksum(path), "columns": list(map(str, table.columns))}
            )
        log.info("Wrote %s rows to %s", f"{len(table):,}", path)


def require_replaceable(
    output: Path, source: object, overwrite: bool, columns: Sequence[str] | None = None
) -> None:
    """Raise a ValueError if writing a table with these `columns` to `output` could lose something."""
    if output.exists() and (not output.is_file() or _is_input(output, source)):
        raise ValueError(f"The output {output} is a folder or the input itself. Name a new file.")
    writer_for(output)
    if not output.exists():
        return
    if overwrite or not output.stat().st_size:
        return
    receipt = {}
    with suppress(OSError, ValueError):
        receipt = json.loads(_receipt(output).read_bytes())
    if not receipt or receipt["sha256"] != _checksum(output):
        raise ValueError(f"{output} is not an unchanged output of qtorch predict, so it is kept. {_REMEDY}")
    if columns is not None and (lost := [name for name in receipt["columns"] if name not in columns]):
        raise ValueError(f"Replacing {output} would lose its column {lost[0]!r}. {_REMEDY}")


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


def _receipt(output: Path) -> Path:
    name = hashlib.sha256(os.fsencode(output.resolve())).hexdigest()[:32]
    return run_folder.receipts_folder() / f"{name}.json"


def _checksum(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
