"""Reading a CSV file, a Parquet file or a ROOT tree as columns of checked values."""

import csv
import logging
import lzma
import zlib
from collections import Counter
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from qtorch.data.csv_files import column_key, read_csv
from qtorch.data.labels import TRUTH_VALUES, tidy_labels

log = logging.getLogger(__name__)

# Such as 1 234,5 or (1.5) or 1.5- or 5%. Taking these for text would drop a feature.
_FORMATTED_NUMBER = "[-+(]?[0-9 \u00a0\u202f.,']*[0-9] ?[-)%]?"
_MISSING = ("", "nan", "na", "n/a", "#n/a", "null", "none")


class Table:
    """The columns of the file at `path`, found by name whatever their letter case.

    `expected` names some columns that it should have. `tree` picks one of several in a ROOT file.
    `encoding` and `decimal_comma` apply to text files.
    """

    def __init__(
        self,
        path: Path,
        expected: Collection[str],
        tree: str | None = None,
        encoding: str = "utf-8",
        decimal_comma: bool = False,
    ) -> None:
        self.path = path
        try:
            match path.suffix.lower():
                case ".parquet" | ".pq":
                    frame = _read_parquet(path)
                case ".root":
                    frame = _read_tree(path, tree)
                case ".xlsx" | ".xls" | ".ods" | ".h5" | ".hdf5" | ".npz" | ".npy" | ".pkl":
                    raise ValueError("a table must be a CSV, Parquet or ROOT file.")
                case _:
                    frame = read_csv(path, expected, encoding, decimal_comma)
        except (ValueError, OSError, EOFError, zlib.error, lzma.LZMAError, csv.Error) as error:
            raise ValueError(f"Cannot read {path}: {str(error).strip()}") from error
        self.frame = frame.rename(columns=lambda name: str(name).strip())
        self._names = {column_key(name): name for name in self.frame}
        if repeated := [key for key, count in Counter(map(column_key, self.frame)).items() if count > 1]:
            raise ValueError(f"{path} has more than one column named {repeated[0]!r}.")
        if self.frame.empty:
            raise ValueError(f"{path} has no rows.")

    def __contains__(self, name: object) -> bool:
        return column_key(name) in self._names

    def __getitem__(self, name: str) -> pd.Series:
        if name not in self:
            raise ValueError(f"{self.path} has no column {name!r}. It has: {', '.join(self.frame)[:400]}.")
        return self.frame[self._names[column_key(name)]]

    def is_numeric(self, name: str) -> bool:
        """Whether most of the filled cells of the column are truth values or numbers, readable or not."""
        filled = self[name][~_is_missing(self[name])].head(1000)
        meant = _as_numbers(filled).notna() | filled.astype(str).str.fullmatch(_FORMATTED_NUMBER)
        return bool(len(filled) and meant.mean() > 0.5)

    def numbers(self, name: str) -> np.ndarray:
        """The column (rows,) in float64. Every value must be finite, also in float32."""
        values = _as_numbers(self[name])
        self._refuse(name, ~(values.abs() <= np.finfo(np.float32).max), "missing or not a finite number")
        return values.to_numpy()

    def labels(self, name: str) -> np.ndarray:
        """The column (rows,) as class labels."""
        # "None" and "NA" can be the names of classes.
        self._refuse(name, _is_missing(self[name], ("", "nan", "#n/a")), "missing")
        return tidy_labels(self[name])

    def _refuse(self, name: str, bad: pd.Series, fault: str) -> None:
        if bad.any():
            place = bad.idxmax()
            raise ValueError(
                f"Column {name!r} of {self.path} has {bad.sum():,} value(s) {fault}, first "
                f"{str(self[name][place])[:40]!r} in {bad.index.name or 'row'} {place}. Fill or remove them."
            )


def _is_missing(column: pd.Series, spellings: Collection[str] = _MISSING) -> pd.Series:
    if pd.api.types.is_numeric_dtype(column):
        return column.isna()
    return column.isna() | column.astype(str).str.strip().str.lower().isin(spellings)


def _as_numbers(column: pd.Series) -> pd.Series:
    """Floats, with NaN for what is not a number."""
    if pd.api.types.is_numeric_dtype(column):
        return column.astype(float)
    text = column.astype(str)
    try:
        return text.astype("float64[pyarrow]").astype(float)  # Exact, and far quicker than what follows.
    except ValueError:
        text = text.str.replace("−", "-").str.lower().replace(TRUTH_VALUES)
        return text.where(pd.to_numeric(text, errors="coerce").notna()).astype(float)


def _read_parquet(path: Path) -> pd.DataFrame:
    import pyarrow.parquet

    # Without pandas' metadata, a saved index is an ordinary column.
    return pyarrow.parquet.read_table(path).to_pandas(ignore_metadata=True)


def _read_tree(path: Path, name: str | None) -> pd.DataFrame:
    """The branches that hold one number or text for each entry."""
    import uproot

    # An open stream, so that uproot takes no part of the name for a URL or an object.
    with path.open("rb") as stream, uproot.open(stream) as file:
        trees = file.keys(filter_classname=["TTree", "TNtuple*", "*RNTuple"], cycle=False)
        if name not in trees and (name is not None or len(trees) != 1):
            raise ValueError(f"it has the trees {trees}. Name one with data.tree=NAME.")
        tree = file[name or trees[0]]
        flat = [key for key, kind in tree.typenames().items() if not set(kind) & set("[<")]
        arrays = {key: tree[key].array(library="np") for key in flat if not tree[key].keys()}
        if nested := [key for key in tree.typenames() if key not in flat]:
            log.warning("These branches hold several values for each entry, and are left out: %s", nested)
    return pd.DataFrame(arrays)
