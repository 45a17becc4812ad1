"""The rows that a selection keeps, with where each came from."""

import logging
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from qtorch.data.labels import tidy_labels
from qtorch.data.readers.table import NamedColumns, Table
from qtorch.data.selection.missing import blanked
from qtorch.data.selection.samples import Sample

if TYPE_CHECKING:
    import awkward as ak

log = logging.getLogger(__name__)

_BLOCK_VALUES = 2**14  # Columns are interleaved in blocks that stay in the processor's cache.
_MOST_LISTED = 10


class FileRows(NamedTuple):
    """What one file gave."""

    sample: Sample
    title: str
    rows: int
    """Before the cuts"""
    selected: int
    lines: pd.Index | None
    """For a text file, the line of each of its rows"""


class Events(Table):
    """The selected rows of some samples. A column is named by the expression that it was read for.

    The frame's index is each row's position among all the rows of the `files`, before the cuts.

    Attributes:
        weights: The physical weights (rows,), normalised and with their signs. None if there are none.
        stored: The names of all the columns of the first file.
        others: The columns that were read though no expression named them.
        unread: The other columns of the first file, by the reason why they are not here.
        rejected: On request, the `others` and the copied columns of the rows that fail the cuts.
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        jagged: Mapping[str, "ak.Array"],
        files: Sequence[FileRows],
        stored: NamedColumns,
        missing: Sequence[float] = (),
    ) -> None:
        title = files[0].title if len(files) == 1 else f"{files[0].title} and {len(files) - 1} more"
        super().__init__(title, frame, jagged)
        self.files, self.stored, self.missing = files, stored, missing
        self.weights: np.ndarray | None = None
        self.others: list[str] = []
        self.unread: dict[str, list[str]] = {}
        self.rejected: pd.DataFrame | None = None
        self._starts = np.cumsum([0, *(file.rows for file in files)])

    def place(self, position: int) -> str:
        number = int(np.searchsorted(self._starts, self.frame.index[position], side="right")) - 1
        file, entry = self.files[number], self.frame.index[position] - self._starts[number]
        return f"{f'row {entry}' if file.lines is None else f'line {file.lines[entry]}'} of {file.title}"

    def sample_labels(self) -> np.ndarray:
        """The class (rows,) of each row's sample."""
        labels = [file.sample.name if file.sample.label is None else file.sample.label for file in self.files]
        return np.repeat(tidy_labels(np.array(labels, object)), [file.selected for file in self.files])

    def provenance(self, rows: pd.Index) -> pd.DataFrame:
        """The `sample`, `file` and `entry` of these `rows` of the index. One file needs no such columns."""
        if len(self.files) == 1:
            return pd.DataFrame(index=rows)
        numbers = np.searchsorted(self._starts, rows, side="right") - 1
        columns = {
            "sample": pd.Categorical([file.sample.name for file in self.files])[numbers],
            "file": pd.Categorical([file.title for file in self.files])[numbers],
            "entry": rows - self._starts[numbers],
        }
        if len(columns["sample"].categories) == 1:
            del columns["sample"]
        return pd.DataFrame(columns, index=rows)

    def measured(self, name: str) -> np.ndarray:
        """The column (rows,), with NaN for an empty cell and for a value that was declared missing."""
        return blanked(self.values(name), self.missing)

    def matrix(self, names: Sequence[str]) -> np.ndarray:
        """The columns as (rows, names) in float32. Missing and infinite values become NaN, and are logged."""
        columns = [self.measured(name) for name in names]
        matrix = np.empty((len(self), len(names)), np.float32)
        counts, step = np.zeros(len(names), int), max(1024, _BLOCK_VALUES // len(names))
        for start in range(0, len(self), step):
            block = matrix[start : start + step]
            with np.errstate(over="ignore"):
                for place, column in enumerate(columns):
                    block[:, place] = column[start : start + step]
            if not (is_finite := np.isfinite(block)).all():
                block[~is_finite] = np.nan
                counts += (~is_finite).sum(axis=0)
        for place in np.flatnonzero(counts).tolist():
            is_too_large = np.isnan(matrix[:, place]) & np.isfinite(columns[place])
            self.refuse(names[place], is_too_large, "not a finite number in single precision")
        _log_missing(dict(zip(names, counts, strict=True)), self)
        return matrix

    def summary(self) -> list[str]:
        """A line for each sample: its files, its rows before and after the cuts, and its yield."""
        lines, start = [], 0
        for name in dict.fromkeys(file.sample.name for file in self.files):
            files = [file for file in self.files if file.sample.name == name]
            selected, rows = sum(file.selected for file in files), sum(file.rows for file in files)
            line = f"{name}: {selected:,} of {rows:,} rows selected from {len(files):,} file(s)"
            weights = None if self.weights is None else self.weights[start : start + selected]
            lines.append(line if weights is None else f"{line}, with a yield of {weights.sum():,.6g}")
            start += selected
        return lines


def _log_missing(counts: Mapping[str, int], events: Events) -> None:
    most_first = sorted((name for name in counts if counts[name]), key=counts.__getitem__, reverse=True)
    if most_first:
        listed = [f"{name} {counts[name]:,}" for name in most_first[:_MOST_LISTED]]
        if rest := most_first[_MOST_LISTED:]:
            listed.append(f"{sum(map(counts.__getitem__, rest)):,} in {len(rest)} more features")
        log.warning(
            "Missing values in the %s rows of %s: %s.", f"{len(events):,}", events.title, ", ".join(listed)
        )
