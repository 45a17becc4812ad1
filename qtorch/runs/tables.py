"""Writing tables, in the format that a file's name asks for."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from qtorch.files import atomic_write

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Write `table` atomically and without its index: as Parquet if the name says so, or else as CSV."""
    _WRITERS.get(path.suffix.lower(), _write_csv)(path, table)


def _write_parquet(path: Path, table: pd.DataFrame) -> None:
    with atomic_write(path) as temporary:
        table.to_parquet(temporary, index=False)


def _write_csv(path: Path, table: pd.DataFrame) -> None:
    """An apostrophe goes before text that a spreadsheet would run."""
    columns, quoted = [], False
    for _, cells in table.items():
        if cells.dtype.kind not in "iuf":
            cells = cells.astype("category")
            text = _as_text(cells.cat.categories.to_series())
            quoted |= text.str.contains('[,"\r\n]').any()
            cells = pa.array(text, pa.string()).take(pa.array(cells.cat.codes, mask=cells.isna().to_numpy()))
        columns.append(pa.array(cells, from_pandas=True))
    header = table[:0].to_csv(
        index=False, header=list(_as_text(table.columns.to_series())), lineterminator="\n"
    )
    # Arrow is ten times as fast as pandas, but quotes either all text or none.
    options = csv.WriteOptions(include_header=False, quoting_style="needed" if quoted else "none")
    compression = "gzip" if path.suffix == ".gz" else None
    with atomic_write(path) as temporary, pa.output_stream(temporary, compression) as stream:
        stream.write(header.encode())
        csv.write_csv(pa.table(columns, names=list(map(str, table.columns))), stream, options)


def _as_text(cells: pd.Series) -> pd.Series:
    cells = cells.astype(str)
    is_number = cells.str.fullmatch(r"[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
    return cells.mask(cells.str.startswith(_FORMULA_STARTS) & ~is_number, "'" + cells)


_WRITERS: dict[str, Callable[[Path, pd.DataFrame], None]] = {
    ".parquet": _write_parquet,
    ".pq": _write_parquet,
}
