"""Reading a CSV file, a Parquet file or a ROOT tree as columns of checked values."""

import csv
import logging
from collections import Counter
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from qtorch.checks import suggestion
from qtorch.data.labels import TRUTH_VALUES, tidy_labels
from qtorch.data.readers.limits import require_content, require_table
from qtorch.data.readers.text import column_key, read_csv

log = logging.getLogger(__name__)

# Such as 1 234,5 or (1.5) or 1.5- or 5%. Taking these for text would drop a feature.
_FORMATTED_NUMBER = "[-+(]?[0-9 \u00a0\u202f.,']*[0-9] ?[-)%]?"
_DATE = r"\d{1,4}\.\d\d?\.\d{2,4}"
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
        self._numbers: dict[str, np.ndarray] = {}
        try:
            if path.is_dir():
                raise ValueError("it is a folder. Name one file.")
            match path.suffix.lower():
                case ".parquet" | ".pq":
                    frame = _read_parquet(path)
                case ".root":
                    frame = _read_tree(path, tree)
                case ".xlsx" | ".xls" | ".ods" | ".zip" | ".h5" | ".hdf5" | ".npz" | ".npy" | ".pkl":
                    raise ValueError("a table must be a CSV, Parquet or ROOT file.")
                case _:
                    frame = read_csv(path, expected, encoding, decimal_comma)
        except (ValueError, OSError, csv.Error) as error:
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
            listed = ", ".join(self.frame)[:400]
            raise ValueError(
                f"{self.path} has no column {name!r}.{suggestion(name, list(self.frame))} It has: {listed}."
            )
        return self.frame[self._names[column_key(name)]]

    def is_numeric(self, name: str) -> bool:
        """Whether most of the filled cells of the column are truth values or numbers, readable or not."""
        filled = self[name].head(1000)
        if _is_missing(filled).any():
            filled = self[name][~_is_missing(self[name])].head(1000)
        text = filled.astype(str)
        meant = _as_numbers(filled).notna() | text.str.fullmatch(_FORMATTED_NUMBER) & ~text.str.fullmatch(
            _DATE
        )
        return bool(len(filled) and meant.mean() > 0.5)

    def numbers(self, name: str) -> np.ndarray:
        """The column (rows,) in float64. Every value must be finite, also in float32."""
        if name not in self._numbers:
            values = _as_numbers(self[name])
            self._refuse(name, ~(values.abs() <= np.finfo(np.float32).max), "missing or not a finite number")
            self._numbers[name] = values.to_numpy()
        return self._numbers[name]

    def labels(self, name: str) -> np.ndarray:
        """The column (rows,) as class labels."""
        column = self[name]
        self._refuse(name, _is_missing(column, ("", "nan", "#n/a")), "missing")
        # "None" and "NA" can be the names of classes, but not among numbers.
        if (doubtful := _is_missing(column, (*_MISSING, "?", "-", "<na>"))).any():
            if _as_numbers(column[~doubtful]).notna().all():
                self._refuse(name, doubtful, "missing")
            log.warning("The label %r counts as a class. Is it a missing value?", column[doubtful].iloc[0])
        try:
            return tidy_labels(self[name])
        except ValueError as error:
            raise ValueError(f"Column {name!r} of {self.path} does not hold classes. {error}") from error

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
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    layout, fields = pq.read_metadata(path), pq.read_schema(path)
    require_table(path, layout.num_rows, layout.num_columns)
    require_content(
        path, sum(layout.row_group(each).total_byte_size for each in range(layout.num_row_groups))
    )
    flat = [field.name for field in fields if not pa.types.is_nested(field.type)]
    _warn_of_nested("columns", [name for name in fields.names if name not in flat])
    # A text that repeats is stored once, so its full size is known only from the dictionary.
    table = pq.ParquetFile(path, read_dictionary=flat).read(flat)
    coded = [
        part for column in table.columns if pa.types.is_dictionary(column.type) for part in column.chunks
    ]
    lengths = (pc.binary_length(part.dictionary).take(part.indices) for part in coded)
    require_content(path, sum(pc.sum(each).as_py() or 0 for each in lengths))
    plain = [(field.name, getattr(field.type, "value_type", field.type)) for field in table.schema]
    # Without pandas' metadata, a saved index is an ordinary column.
    return table.cast(pa.schema(plain)).to_pandas(ignore_metadata=True)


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
        branches = {key: tree[key] for key in flat if not tree[key].keys()}
        require_table(path, tree.num_entries, len(branches))
        require_content(path, sum(getattr(each, "uncompressed_bytes", 0) for each in branches.values()))
        _warn_of_nested("branches", [key for key in tree.typenames() if key not in flat])
        return pd.DataFrame({key: branch.array(library="np") for key, branch in branches.items()})


def _warn_of_nested(kind: str, names: list[str]) -> None:
    if names:
        log.warning("These %s hold several values for each entry, and are left out: %s", kind, names)
