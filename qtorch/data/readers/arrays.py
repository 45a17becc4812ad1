"""Tables made of named arrays: NumPy's files, HDF5 datasets, and dictionaries."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qtorch.data.readers.limits import MAX_COLUMNS, require_archive
from qtorch.data.readers.table import Table
from qtorch.data.readers.table_file import TableFile, rows_per_chunk


class Stored(NamedTuple):
    """Where a column lies: in the rows of an `array`, perhaps as one `field` or at one `place` of each."""

    array: Any
    field: str | None = None
    place: int | None = None
    categories: np.ndarray | None = None
    """The values that the stored codes stand for"""

    @property
    def row_shape(self) -> tuple[int, ...]:
        """The shape of the column's value in one row."""
        whole = self.array.shape[1:] + (() if self.field is None else self.array.dtype[self.field].shape)
        return tuple(whole if self.place is None else whole[1:])


class ArrayFile(TableFile):
    """Columns that lie in arrays of one length, in memory or on disk."""

    def __init__(self, title: str, columns: Mapping[str, Stored]) -> None:
        if not columns:
            raise ValueError("it holds no array with a value for each row.")
        self._columns = columns
        flat = [name for name, column in columns.items() if not column.row_shape]
        jagged = [name for name, column in columns.items() if column.row_shape]
        super().__init__(title, len(next(iter(columns.values())).array), flat, jagged)

    def chunks(self, names: Sequence[str]) -> Iterator[Table]:
        arrays = {id(column.array): column.array for column in map(self._columns.__getitem__, names)}
        row_bytes = sum(array.dtype.itemsize * math.prod(array.shape[1:]) for array in arrays.values())
        step = rows_per_chunk(row_bytes // 8)
        for start in range(0, self.rows, step):
            stop = min(start + step, self.rows)
            rows = {key: array[start:stop] for key, array in arrays.items()}
            columns = {name: _cut(rows[id(self._columns[name].array)], self._columns[name]) for name in names}
            yield self.chunk(start, stop, columns)


def array_columns(arrays: Mapping[str, Any]) -> dict[str, Stored]:
    """The columns of those `arrays` that have the most common length, or the longest of several such.

    An array (N, d) named X gives the columns `X[0]` to `X[d-1]`, and X itself as lists. The fields of a
    structured array are columns of their own. An array named "" has the columns 0, 1, ….
    """
    usable = {name: each for name, each in arrays.items() if each.shape and not each.dtype.hasobject}
    lengths = Counter(len(each) for each in usable.values())
    rows = max(lengths, key=lambda length: (lengths[length], length), default=0)
    usable = {name: each for name, each in usable.items() if len(each) == rows}
    columns: dict[str, Stored] = {}
    for name, array in usable.items():
        if array.dtype.names:
            prefix = f"{name}." if sum(bool(each.dtype.names) for each in usable.values()) > 1 else ""
            columns |= {f"{prefix}{field}": Stored(array, field) for field in array.dtype.names}
        elif array.shape[1:] == (1,):
            columns[name or "0"] = Stored(array, place=0)
        else:
            if len(array.shape) == 2 and array.shape[1] <= MAX_COLUMNS:
                for place in range(array.shape[1]):
                    columns[f"{name}[{place}]" if name else str(place)] = Stored(array, place=place)
            columns[name or "array"] = Stored(array)
    return columns


@contextmanager
def open_npz(path: Path) -> Iterator[TableFile]:
    """The arrays of an .npz file. Pickled objects are never loaded."""
    require_archive(path)
    with path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as file:
        arrays = {name: file[name] for name in file if not _is_pickled(file, name)}
    yield ArrayFile(str(path), array_columns(arrays))


@contextmanager
def open_npy(path: Path) -> Iterator[TableFile]:
    """The array of an .npy file."""
    yield ArrayFile(str(path), array_columns({"": np.lib.format.open_memmap(path, "r")}))


def _is_pickled(file: np.lib.npyio.NpzFile, name: str) -> bool:
    assert file.zip is not None
    with file.zip.open(f"{name}.npy") as member:
        is_first_version = np.lib.format.read_magic(member) == (1, 0)
        header = (
            np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
        )
        return bool(header(member)[2].hasobject)


def _cut(rows: np.ndarray, column: Stored) -> np.ndarray:
    values = rows if column.field is None else rows[column.field]
    values = values if column.place is None else values[:, column.place]
    if column.categories is not None:
        return np.array([*column.categories.tolist(), None])[values]  # The code −1 means missing.
    if values.dtype.kind == "S":
        return np.strings.decode(values, "utf-8")
    # A copy, so that one column does not keep the whole array in memory.
    return np.array(values, np.float32 if values.dtype == np.float16 else values.dtype.newbyteorder("="))
