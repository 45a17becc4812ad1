"""Opening a table, whatever its format."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from qtorch.data.readers.arrays import ArrayFile, array_columns, open_npy, open_npz
from qtorch.data.readers.limits import require_table
from qtorch.data.readers.numbered import NumberedLists
from qtorch.data.readers.table import Table
from qtorch.data.readers.table_file import FrameFile, TableFile
from qtorch.data.readers.text import read_csv
from qtorch.files import GIVEN_DATA

Origin: TypeAlias = Path | pd.DataFrame | Mapping[str, Any]
"""A file, a DataFrame, or arrays by name"""


class Format(NamedTuple):
    """`tree` picks a tree of a ROOT file or a key of an HDF5 file. The next three apply to text files.

    With `numbered_lists`, columns such as pt_0 and pt_1 also form a list, pt.
    """

    tree: str | None = None
    encoding: str = "utf-8"
    decimal_comma: bool = False
    header: bool = True
    numbered_lists: bool = False


@contextmanager
def open_table(origin: Origin, expected: Collection[str], format: Format) -> Iterator[TableFile]:
    """The table at `origin`. The names of some `expected` columns reveal its header or its tree."""
    with ExitStack() as stack:
        with reading(origin):
            file = stack.enter_context(_opener(origin, expected, format))
        file.title = title_of(origin)
        yield NumberedLists(file) if format.numbered_lists else file


@contextmanager
def reading(origin: Origin) -> Iterator[None]:
    """Turn whatever a damaged file makes a library raise into a ValueError that names the file."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        reason = str(error).strip().partition("\n\n")[0] or type(error).__name__
        raise ValueError(f"Cannot read {title_of(origin)}: {reason}") from error


def read_table(path: Path, expected: Collection[str]) -> Table:
    """All the flat columns of a file that fits in memory."""
    with open_table(path, expected, Format()) as file, reading(path):
        require_table(path, file.rows, len(file.flat))
        frames = [chunk.frame for chunk in file.chunks(file.flat)]
    if not file.rows:
        raise ValueError(f"{file.title} has no rows.")
    return Table(file.title, pd.concat(frames))


def title_of(origin: Origin) -> str:
    """What messages call it."""
    if isinstance(origin, Path) and origin.stem != GIVEN_DATA:
        return str(origin)
    is_frame = origin.suffix == ".parquet" if isinstance(origin, Path) else isinstance(origin, pd.DataFrame)
    return "the DataFrame" if is_frame else "the arrays"


def _is_root(path: Path) -> bool:
    """The grid adds a number to a file's name, as in DAOD.pool.root.1, so the content decides."""
    with path.open("rb") as stream:
        return stream.read(5) == b"root\0"


def _opener(origin: Origin, expected: Collection[str], format: Format) -> AbstractContextManager[TableFile]:
    if isinstance(origin, pd.DataFrame):
        levels = [name for name in origin.index.names if name is not None and name not in origin]
        frame = origin.reset_index(levels) if levels else origin
        return nullcontext(FrameFile(title_of(origin), frame.reset_index(drop=True)))
    if not isinstance(origin, Path):
        arrays = {str(name): np.asarray(values) for name, values in origin.items()}
        arrays = {name: each.astype(str) if each.dtype.hasobject else each for name, each in arrays.items()}
        if len({each.shape[:1] for each in arrays.values()}) > 1:
            raise ValueError("they differ in length.")
        return nullcontext(ArrayFile(title_of(origin), array_columns(arrays)))
    if origin.is_dir():
        raise ValueError(f"it is a folder. Name a file, or several as in '{origin}/*.root'.")
    # Each library loads only when a file needs it.
    match ".root" if _is_root(origin) else origin.suffix.lower():
        case ".root":
            from qtorch.data.readers.root import open_tree

            return open_tree(origin, format.tree, expected)
        case ".parquet" | ".pq":
            from qtorch.data.readers.parquet import open_parquet

            return open_parquet(origin)
        case ".h5" | ".hdf5" | ".hdf":
            from qtorch.data.readers.hdf5 import open_hdf5

            return open_hdf5(origin, format.tree)
        case ".npz":
            return open_npz(origin)
        case ".npy":
            return open_npy(origin)
        case ".xlsx" | ".xls" | ".ods" | ".zip" | ".pkl" | ".pickle":
            raise ValueError("a table must be a text, Parquet, ROOT, HDF5 or NumPy file.")
    expected = () if format.numbered_lists else expected  # A header does not name its lists.
    frame = read_csv(origin, expected, format.encoding, format.decimal_comma, format.header)
    return nullcontext(FrameFile(str(origin), frame))
