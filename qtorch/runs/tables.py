"""Writing tables, in the format that a file's name asks for."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from qtorch.files import atomic_write

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_TREE = "scores"
_BASKET_ROWS = 100_000


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Write `table` atomically and without its index, as CSV, Parquet or a ROOT tree."""
    writer_for(path)(path, table)


def writer_for(path: Path) -> Callable[[Path, pd.DataFrame], None]:
    """The writer of the format that the name of `path` promises. Raises a ValueError if there is none."""
    name = path.name.lower()
    writer = _WRITERS.get(Path(name.removesuffix(".gz")).suffix)
    if writer is None or (name.endswith(".gz") and writer is not _write_csv):
        raise ValueError(f"Cannot write {path}. Name a new file that ends in .csv, .parquet or .root.")
    return writer


def _write_root(path: Path, table: pd.DataFrame) -> None:
    """A TTree, which every release of ROOT can take as a friend."""
    import awkward as ak
    import uproot

    branches: dict[str, ak.Array] = {}
    for column, cells in table.items():
        name = re.sub(r"\W+", "_", str(column), flags=re.ASCII)  # ROOT would read tau2/tau1 as a formula.
        while name in branches or (name != column and name in table):
            name += "_"
        branches[name] = ak.drop_none(ak.from_arrow(_without_gaps(cells)))
    with atomic_write(path) as temporary, temporary.open("w+b") as stream, uproot.recreate(stream) as file:
        tree = file.mktree(_TREE, {name: branch.type.content for name, branch in branches.items()})
        for start in range(0, len(table), _BASKET_ROWS):
            tree.extend({name: branch[start : start + _BASKET_ROWS] for name, branch in branches.items()})


def _without_gaps(cells: pd.Series) -> pa.Array:
    """A branch has a value in every entry, so a gap becomes NaN, or empty text."""
    if cells.dtype.kind not in "iufb":
        return pa.array(cells.astype("string").fillna("").to_numpy(object), pa.string())
    # By its type and not its content, so that the files of a chain agree.
    return pa.array(
        cells.to_numpy() if isinstance(cells.dtype, np.dtype) else cells.to_numpy(float, na_value=np.nan)
    )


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
    compression = "gzip" if path.suffix.lower() == ".gz" else None
    with atomic_write(path) as temporary, pa.output_stream(temporary, compression) as stream:
        stream.write(header.encode())
        csv.write_csv(pa.table(columns, names=list(map(str, table.columns))), stream, options)


def _as_text(cells: pd.Series) -> pd.Series:
    cells = cells.astype(str)
    is_number = cells.str.fullmatch(r"[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
    return cells.mask(cells.str.startswith(_FORMULA_STARTS) & ~is_number, "'" + cells)


_WRITERS: dict[str, Callable[[Path, pd.DataFrame], None]] = {
    **dict.fromkeys((".csv", ".txt", ".dat", ""), _write_csv),
    ".root": _write_root,
    ".parquet": _write_parquet,
    ".pq": _write_parquet,
}
