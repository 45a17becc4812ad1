"""HDF5 files: plain datasets, and DataFrames in both of pandas' layouts.

pandas' own reader unpickles parts of the file, which runs its author's code, so h5py reads them here.
"""

import logging
import math
import pickletools
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from qtorch.data.readers.arrays import ArrayFile, Stored, array_columns
from qtorch.data.readers.limits import require_content
from qtorch.data.readers.table_file import TableFile

log = logging.getLogger(__name__)


@contextmanager
def open_hdf5(path: Path, key: str | None) -> Iterator[TableFile]:
    """The DataFrame or the group of datasets at `key`. By default the only DataFrame, or the top group."""
    with suppress(ImportError):
        import hdf5plugin  # noqa: F401  It adds Blosc and other filters to h5py.
    with h5py.File(path, "r") as file:
        frames: list[str] = []
        file.visititems(
            lambda name, node: frames.append(name) if _layout(node) and "/meta/" not in name else None
        )
        if (key is None and len(frames) > 1) or (key is not None and key not in file):
            raise ValueError(f"it holds {frames or list(file)}. Name one with FILE:KEY or data.tree=KEY.")
        node = file[key or next(iter(frames), "/")]
        if isinstance(node, h5py.Dataset):
            columns = array_columns({"": node})
        elif layout := _layout(node):
            columns = _fixed_columns(node) if layout == "frame" else _table_columns(node)
        else:
            columns = array_columns(
                {name: each for name, each in node.items() if isinstance(each, h5py.Dataset)}
            )
        for array in {id(column.array): column.array for column in columns.values()}.values():
            _require_readable(path, array.dataset if isinstance(array, _Verbatim) else array)
        yield ArrayFile(str(path), columns)


class _Verbatim:
    """A dataset's rows, unconverted, since HDF5 cannot convert the bit fields of pandas' truth values."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self.dataset, self.shape, self.dtype = dataset, dataset.shape, dataset.dtype
        if self.dtype.hasobject or self.dtype.itemsize != dataset.id.get_type().get_size():
            raise ValueError(f"{dataset.name} does not hold plain values.")

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> np.ndarray:
        values = np.empty((rows.stop - rows.start, *self.shape[1:]), self.dtype)
        stored = self.dataset.id.get_space()
        stored.select_hyperslab((rows.start, *[0] * (values.ndim - 1)), values.shape)
        self.dataset.id.read(h5py.h5s.create_simple(values.shape), stored, values, self.dataset.id.get_type())
        return values


def _layout(node: Any) -> str | None:
    (kind,) = _texts([node.attrs.get("pandas_type")])
    return kind if kind in ("frame", "frame_table") else None


def _fixed_columns(group: h5py.Group) -> dict[str, Stored]:
    """Each block is an array (rows, columns) of one type. Blocks of text are pickled."""
    columns: dict[str, Stored] = {}
    pickled = []
    for block in range(int(group.attrs["nblocks"])):
        if f"block{block}_items" not in group:
            raise ValueError("its columns have several levels of names. Flatten them before saving.")
        names, values = _texts(group[f"block{block}_items"][:]), group[f"block{block}_values"]
        if values.dtype.hasobject:
            pickled += names
        elif "value_type" not in values.attrs:  # Dates and empty blocks have one.
            rows = _Verbatim(values)
            columns |= {name: Stored(rows, place=place) for place, name in enumerate(names)}
    if pickled:
        log.warning(
            "The columns %s of %s are pickled, and not read. to_hdf(format='table') saves text plainly.",
            pickled,
            group.file.filename,
        )
    index = group.get("axis1")
    if index is not None and index.dtype.kind in "iu" and (name := index.attrs.get("name", b"N.")) != b"N.":
        columns.setdefault(_texts([name])[0], Stored(index))
    return columns


def _table_columns(group: h5py.Group) -> dict[str, Stored]:
    """One structured dataset, whose fields are single columns or blocks of them."""
    table, rows, columns = group["table"], _Verbatim(group["table"]), {}
    for field in table.dtype.names[1:]:  # The first is the index.
        codes = group.get(f"meta/{field}/meta/table")
        categories = None if codes is None else np.array(_texts(codes["values"]))
        if b"datetime" in bytes(table.attrs.get(f"{field}_dtype", b"")):
            continue
        for place, name in enumerate(_pickled_names(table.attrs[f"{field}_kind"])):
            columns[name] = Stored(rows, field, place if table.dtype[field].shape else None, categories)
    return columns


def _pickled_names(pickled: bytes) -> list[str]:
    """The items of a pickled list of names or numbers, from its opcodes. Nothing is run."""
    literals = ("UNICODE", "STRING", "INT", "LONG")
    return [str(value) for opcode, value, _ in pickletools.genops(bytes(pickled)) if opcode.name in literals]


def _texts(values: Any) -> list[str]:
    return [each.decode() if isinstance(each, bytes) else str(each) for each in values]


def _require_readable(path: Path, dataset: h5py.Dataset) -> None:
    require_content(path, math.prod(dataset.chunks or (1, *dataset.shape[1:])) * dataset.dtype.itemsize)
    properties = dataset.id.get_create_plist()
    for code, _, _, name in map(properties.get_filter, range(properties.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            raise ValueError(f"it is compressed with {name.decode()}. To read that, pip install hdf5plugin.")
