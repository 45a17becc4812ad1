"""What every reader offers: the names of a table's columns, and some of those columns, a chunk at a time."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd

from qtorch.data.readers.table import NamedColumns, Table

CHUNK_VALUES = 2**22
"""About this many values are read at once, unless the file stores larger pieces"""


class TableFile(NamedColumns, ABC):
    """An open table of `rows` rows. `flat` columns have one value in each row, and `jagged` ones a list."""

    is_ntuple = False
    """Whether files of this kind hold far more columns than an analysis uses"""
    members: Mapping[str, Sequence[str]] = MappingProxyType({})
    """The flat columns of each list that is made of such"""

    def __init__(
        self,
        title: str,
        rows: int,
        flat: Sequence[str],
        jagged: Sequence[str] = (),
        aliases: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(title, [*flat, *jagged], aliases)
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise ValueError(f"it has more than one column named {repeated[0]!r}.")
        self.rows, self.flat, self.jagged = rows, list(flat), list(jagged)

    @abstractmethod
    def chunks(self, names: Sequence[str]) -> Iterator[Table]:
        """The columns of these exact `names`, as consecutive runs of rows."""

    def chunk(self, start: int, stop: int, columns: Mapping[str, Any]) -> Table:
        """The table of the rows from `start` to `stop`, from an array for each of its columns."""
        is_jagged = set(self.jagged).__contains__
        flat = {name: values for name, values in columns.items() if not is_jagged(name)}
        jagged = {name: values for name, values in columns.items() if is_jagged(name)}
        frame = pd.DataFrame(flat, index=pd.RangeIndex(stop - start), copy=False)
        return Table(self.title, frame.set_axis(pd.RangeIndex(start, stop)), jagged)


class FrameFile(TableFile):
    """A table that is in memory already. A column of lists or arrays is jagged."""

    def __init__(self, title: str, frame: pd.DataFrame) -> None:
        self._frame = frame.rename(columns=lambda name: str(name).strip())
        is_jagged = [
            column.dtype == object and len(column) > 0 and isinstance(column.iloc[0], list | np.ndarray)
            for _, column in self._frame.items()
        ]
        jagged = np.array(is_jagged, bool)
        super().__init__(
            title, len(frame), list(self._frame.columns[~jagged]), list(self._frame.columns[jagged])
        )

    def chunks(self, names: Sequence[str]) -> Iterator[Table]:
        jagged = {name: _as_lists(self._frame[name]) for name in names if name in self.jagged}
        yield Table(self.title, self._frame[[name for name in names if name not in jagged]], jagged)


def rows_per_chunk(values_per_row: int) -> int:
    """How many rows to read at once."""
    return max(1, CHUNK_VALUES // max(1, values_per_row))


def leaf_depths(
    form: Any, path: tuple[str, ...] = (), depth: int = 0
) -> Iterator[tuple[tuple[str, ...], int]]:
    """For each number or text in an awkward `form`, the fields that lead to it and how many lists hold it."""
    if form.parameter("__array__") in ("string", "bytestring"):
        yield path, depth
    elif form.is_numpy:
        yield path, depth + len(form.inner_shape)
    elif form.is_record:
        for field in form.fields:
            yield from leaf_depths(form.content(field), (*path, field), depth)
    elif form.is_list:
        yield from leaf_depths(form.content, path, depth + 1)
    elif form.is_option or form.is_indexed:
        yield from leaf_depths(form.content, path, depth)


def flat_values(array: Any) -> Any:
    """An awkward array of numbers or text (rows,), as a column for pandas."""
    import awkward as ak

    return ak.to_arrow(array, extensionarray=False).to_pandas()


def _as_lists(column: pd.Series) -> Any:
    import awkward as ak
    import pyarrow as pa

    return ak.from_arrow(pa.array(column))
